// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Connection data that does not fit into rdma_cm's private data. A listener has no
 * QP, so each part crosses in a request of its own, which the listener rejects. The
 * connecting side (msg.c) brings the parts of its request, and fetches those of a
 * rejection. The listener (pep.c) keeps both here meanwhile, under a random id.
 */
#include <linux/random.h>
#include <linux/slab.h>

#include "ep/cm_data.h"
#include "limits.h"

/* How long closing a listener waits for its rejections to be fetched. */
#define FIDFD_FETCH_WAIT (2 * HZ)

#define FIDFD_PART_HEAD offsetof(struct fidfd_wire_part, data)

static_assert(FIDFD_MAX_PARTS * FIDFD_PART_SIZE == FIDFD_MAX_LONG_CM_DATA);
static_assert(sizeof(struct fidfd_wire_part) == FIDFD_MAX_CM_DATA);

/**
 * struct fidfd_cm_entry - the data of one request or rejection
 * @node: in the store's tree
 * @by_age: and in its list
 * @id: that of its first part
 * @rejection: peers fetch it; otherwise they bring it
 * @unfetched: it counts in the store's @unfetched
 * @data: all of a rejection, or what has come of a request
 */
struct fidfd_cm_entry {
	struct rb_node node;
	struct list_head by_age;
	u64 id;
	bool rejection;
	bool unfetched;
	struct fidfd_cm_data data;
};

/**
 * fidfd_cm_data_import() - copy the data of a connect, accept or reject
 * @data: gets it
 * @cmd: the ioctl's struct
 *
 * Context: An ioctl. May take page faults.
 * Return: 0, -EINVAL if it is too long, or -EFAULT.
 */
int fidfd_cm_data_import(struct fidfd_cm_data *data, const struct fidfd_cm *cmd)
{
	if (cmd->len > sizeof(data->bytes))
		return -EINVAL;
	data->len = cmd->len;
	if (cmd->len <= sizeof(cmd->data))
		memcpy(data->bytes, cmd->data, sizeof(cmd->data));
	else if (copy_from_user(data->bytes, u64_to_user_ptr(cmd->long_data),
				cmd->len))
		return -EFAULT;
	return 0;
}

/**
 * fidfd_cm_new_id() - choose the id of a first part, which strangers cannot guess
 *
 * Context: Any context.
 * Return: the id. Those of the other parts follow it.
 */
u64 fidfd_cm_new_id(void)
{
	return get_random_u64() * FIDFD_MAX_PARTS;
}

/**
 * fidfd_cm_part_write() - put a part into private data
 * @pdata: gets it, and its length
 * @id: that of the part, which begins within @data
 * @data: the whole
 *
 * Context: Any context.
 * Return: true if it is the last.
 */
bool fidfd_cm_part_write(struct fidfd_private_data *pdata, u64 id,
			 const struct fidfd_cm_data *data)
{
	struct fidfd_wire_part *part = fidfd_cm_part(pdata);
	u32 offset = fidfd_cm_part_offset(id);
	u32 len = min_t(u32, data->len - offset, FIDFD_PART_SIZE);

	part->id = cpu_to_le64(id);
	memcpy(part->data, data->bytes + offset, len);
	pdata->len = FIDFD_PART_HEAD + len;
	return offset + len == data->len;
}

static int fidfd_cm_entry_cmp(const void *key, const struct rb_node *node)
{
	u64 id = round_down(*(const u64 *)key, FIDFD_MAX_PARTS);
	u64 other = rb_entry(node, struct fidfd_cm_entry, node)->id;

	return (id > other) - (id < other);
}

static bool fidfd_cm_entry_less(struct rb_node *a, const struct rb_node *b)
{
	return fidfd_cm_entry_cmp(&rb_entry(a, struct fidfd_cm_entry, node)->id,
				  b) < 0;
}

static struct fidfd_cm_entry *fidfd_cm_find(struct fidfd_cm_store *store,
					    u64 id, bool rejection)
{
	struct fidfd_cm_entry *entry =
		rb_entry_safe(rb_find(&id, &store->tree, fidfd_cm_entry_cmp),
			      struct fidfd_cm_entry, node);

	return entry && entry->rejection == rejection ? entry : NULL;
}

static void fidfd_cm_fetched(struct fidfd_cm_store *store,
			     struct fidfd_cm_entry *entry)
{
	store->unfetched -= entry->unfetched;
	entry->unfetched = false;
	wake_up(&store->wait);
}

static void fidfd_cm_drop(struct fidfd_cm_store *store,
			  struct fidfd_cm_entry *entry)
{
	fidfd_cm_fetched(store, entry);
	rb_erase(&entry->node, &store->tree);
	list_del(&entry->by_age);
	store->count--;
	kfree(entry);
}

/* No timer is needed: what peers have abandoned goes when the store is full. */
static void fidfd_cm_add(struct fidfd_cm_store *store,
			 struct fidfd_cm_entry *entry)
{
	lockdep_assert_held(&store->lock);
	if (store->count == FIDFD_MAX_CM_ENTRIES)
		fidfd_cm_drop(store, list_first_entry(&store->by_age,
						      typeof(*entry), by_age));
	rb_add(&entry->node, &store->tree, fidfd_cm_entry_less);
	list_add_tail(&entry->by_age, &store->by_age);
	store->count++;
	store->unfetched += entry->unfetched;
}

/* A part may come twice, since rdma_cm repeats a request whose rejection is lost. */
static enum fidfd_reject_reason fidfd_cm_put(struct fidfd_cm_store *store,
					     const struct fidfd_wire_part *part)
{
	struct fidfd_cm_entry *entry, *new = NULL;
	u64 id = le64_to_cpu(part->id);
	u32 offset = fidfd_cm_part_offset(id);

	if (!offset)
		new = kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT);
	spin_lock(&store->lock);
	if (new && !rb_find(&id, &store->tree, fidfd_cm_entry_cmp)) {
		new->id = id;
		fidfd_cm_add(store, new);
		new = NULL;
	}
	entry = fidfd_cm_find(store, id, false);
	if (entry && entry->data.len == offset) {
		memcpy(entry->data.bytes + offset, part->data, FIDFD_PART_SIZE);
		entry->data.len += FIDFD_PART_SIZE;
	}
	spin_unlock(&store->lock);
	kfree(new);
	return entry ? FIDFD_REJECT_PART : FIDFD_REJECT_BUSY;
}

/* The entry stays, in case that request is repeated. */
static enum fidfd_reject_reason fidfd_cm_get(struct fidfd_cm_store *store,
					     struct fidfd_path *request)
{
	u64 id = le64_to_cpu(fidfd_cm_part(&request->pdata)->id);
	enum fidfd_reject_reason reason = FIDFD_REJECT_REFUSED;
	u32 offset = fidfd_cm_part_offset(id);
	struct fidfd_cm_entry *entry;

	spin_lock(&store->lock);
	entry = fidfd_cm_find(store, id, true);
	if (entry && offset < entry->data.len) {
		/* The last part goes as a short rejection does. */
		if (fidfd_cm_part_write(&request->pdata, id, &entry->data)) {
			request->pdata.len -= FIDFD_PART_HEAD;
			memcpy(request->pdata.data, entry->data.bytes + offset,
			       request->pdata.len);
			fidfd_cm_fetched(store, entry);
		} else {
			reason = FIDFD_REJECT_PART;
		}
		request->refusal_len = request->pdata.len;
	}
	spin_unlock(&store->lock);
	return reason;
}

/**
 * fidfd_cm_store_serve() - answer a request that brings or fetches a part
 * @store: the listener's
 * @request: one for FIDFD_SERVICE_PART
 *
 * Context: A listener's ->request(). Takes the store's lock.
 * Return: the reason with which to reject it.
 */
enum fidfd_reject_reason fidfd_cm_store_serve(struct fidfd_cm_store *store,
					      struct fidfd_path *request)
{
	if (request->pdata.len == sizeof(struct fidfd_wire_part))
		return fidfd_cm_put(store, fidfd_cm_part(&request->pdata));
	if (request->pdata.len == FIDFD_PART_HEAD)
		return fidfd_cm_get(store, request);
	return FIDFD_REJECT_SERVICE;
}

/**
 * fidfd_cm_store_join() - put the data of a request together
 * @store: the listener's, which forgets the earlier parts
 * @last: the request's private data, with the last part
 * @to: room for FIDFD_MAX_LONG_CM_DATA bytes
 *
 * Context: Process context. Takes the store's lock.
 * Return: its length, or -ENOENT if a part is missing.
 */
int fidfd_cm_store_join(struct fidfd_cm_store *store,
			const struct fidfd_private_data *last, u8 *to)
{
	const struct fidfd_wire_part *part = fidfd_cm_part(last);
	u64 id = le64_to_cpu(part->id);
	u32 offset = fidfd_cm_part_offset(id);
	struct fidfd_cm_entry *entry;
	int len = -ENOENT;

	spin_lock(&store->lock);
	entry = fidfd_cm_find(store, id, false);
	if (entry && entry->data.len == offset && last->len > FIDFD_PART_HEAD) {
		len = offset + last->len - FIDFD_PART_HEAD;
		memcpy(to, entry->data.bytes, offset);
		memcpy(to + offset, part->data, len - offset);
		fidfd_cm_drop(store, entry);
	}
	spin_unlock(&store->lock);
	return len;
}

/**
 * fidfd_cm_store_reject() - refuse a request with long data, and free it
 * @store: the listener's
 * @request: one that has FIDFD_WIRE_LONG_DATA
 * @data: more than FIDFD_MAX_CM_DATA bytes. For want of memory, those are all that go.
 *
 * Context: Process context. May sleep.
 */
void fidfd_cm_store_reject(struct fidfd_cm_store *store,
			   struct fidfd_path *request,
			   const struct fidfd_cm_data *data)
{
	struct fidfd_cm_entry *entry =
		kmalloc(sizeof(*entry), GFP_KERNEL_ACCOUNT);
	struct fidfd_private_data first;

	if (!entry) {
		request->ops->reject(request, FIDFD_REJECT_REFUSED, data->bytes,
				     FIDFD_MAX_CM_DATA);
		return;
	}
	entry->id = fidfd_cm_new_id();
	entry->rejection = true;
	entry->unfetched = true;
	entry->data = *data;
	fidfd_cm_part_write(&first, entry->id, data);
	spin_lock(&store->lock);
	fidfd_cm_add(store, entry);
	spin_unlock(&store->lock);
	request->ops->reject(request, FIDFD_REJECT_PART, first.data, first.len);
}

/**
 * fidfd_cm_store_init() - set up an empty store
 * @store: zeroed
 *
 * Context: Any context.
 */
void fidfd_cm_store_init(struct fidfd_cm_store *store)
{
	spin_lock_init(&store->lock);
	INIT_LIST_HEAD(&store->by_age);
	init_waitqueue_head(&store->wait);
}

/**
 * fidfd_cm_store_drain() - give peers time to fetch their rejections
 * @store: that of a listener which is about to close
 *
 * Context: Process context. Sleeps for up to 2 s.
 */
void fidfd_cm_store_drain(struct fidfd_cm_store *store)
{
	wait_event_killable_timeout(store->wait, !READ_ONCE(store->unfetched),
				    FIDFD_FETCH_WAIT);
}

/**
 * fidfd_cm_store_destroy() - free the entries of a store
 * @store: one that nobody uses any more
 *
 * Context: Any context.
 */
void fidfd_cm_store_destroy(struct fidfd_cm_store *store)
{
	struct fidfd_cm_entry *entry, *next;

	list_for_each_entry_safe(entry, next, &store->by_age, by_age)
		kfree(entry);
}
