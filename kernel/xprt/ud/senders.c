// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The peers that have looked a UD QP up. A datagram may be all payload, so its
 * sender's name can only be learnt from the sender's earlier lookup. The table
 * is bounded, and forgets the peer that has been silent longest.
 */
#include <linux/slab.h>

#include "compat.h"
#include "core/addr.h"
#include "limits.h"
#include "xprt/rdma/private_data.h"
#include "xprt/ud/senders.h"

struct fidfd_sender {
	struct rb_node node;
	struct list_head lru_node;
	struct list_head unreported_node;
	struct fidfd_origin origin;
	u32 qkey;
	struct fidfd_addr name;
};

static int fidfd_sender_cmp(const void *key, const struct rb_node *node)
{
	const struct fidfd_origin *a = key;
	const struct fidfd_origin *b =
		&rb_entry(node, struct fidfd_sender, node)->origin;

	if (a->qpn != b->qpn)
		return a->qpn < b->qpn ? -1 : 1;
	return memcmp(&a->port, &b->port, sizeof(a->port));
}

static bool fidfd_sender_less(struct rb_node *a, const struct rb_node *b)
{
	const struct fidfd_sender *sender =
		rb_entry(a, struct fidfd_sender, node);

	return fidfd_sender_cmp(&sender->origin, b) < 0;
}

static struct fidfd_sender *fidfd_sender_find(struct fidfd_senders *senders,
					      const struct fidfd_origin *origin)
{
	return rb_entry_safe(rb_find(origin, &senders->tree, fidfd_sender_cmp),
			     struct fidfd_sender, node);
}

static void fidfd_sender_free(struct fidfd_senders *senders,
			      struct fidfd_sender *sender)
{
	rb_erase(&sender->node, &senders->tree);
	list_del(&sender->lru_node);
	list_del(&sender->unreported_node);
	senders->count--;
	kfree(sender);
}

/*
 * Adds @new, replacing any entry of its origin. Returns the QP to answer with.
 */
static struct fidfd_ud_id fidfd_senders_add(struct fidfd_senders *senders,
					    struct fidfd_sender *new)
{
	struct fidfd_sender *old;
	struct fidfd_ud_id self;

	spin_lock(&senders->lock);
	self = senders->self;
	old = fidfd_sender_find(senders, &new->origin);
	if (!old && senders->count == FIDFD_MAX_SENDERS)
		old = list_first_entry(&senders->lru, struct fidfd_sender,
				       lru_node);
	if (old)
		fidfd_sender_free(senders, old);
	rb_add(&new->node, &senders->tree, fidfd_sender_less);
	list_add_tail(&new->lru_node, &senders->lru);
	list_add_tail(&new->unreported_node, &senders->unreported);
	senders->count++;
	spin_unlock(&senders->lock);
	return self;
}

static struct fidfd_sender *
fidfd_sender_create(struct rdma_cm_id *id,
		    const struct fidfd_private_data *pdata)
{
	const struct fidfd_ud_private_data *claim = (const void *)pdata->data;
	struct fidfd_sender *sender;

	sender = kmalloc(sizeof(*sender), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!sender)
		return NULL;

	fidfd_addr_from_sockaddr(&sender->name, &id->route.addr.dst_addr);
	sender->name.port = pdata->port;
	sender->qkey = le32_to_cpu(claim->qkey);
	sender->origin.qpn = le32_to_cpu(claim->qpn);
	/*
	 * On RoCE, trust the cm's address and not the claim, so that no host
	 * can pose as another's QP.
	 */
	memcpy(&sender->origin.port,
	       rdma_protocol_roce(id->device, id->port_num) ? sender->name.ip :
							      claim->origin,
	       sizeof(sender->origin.port));
	return sender;
}

/**
 * fidfd_senders_admit() - check a peer's lookup, and record the peer
 * @senders: the table
 * @id: the lookup's cm id
 * @request: its parameters
 * @pdata: gets its private data
 * @self: gets the QP to answer with
 *
 * Context: The listener's handler; may sleep.
 * Return: FIDFD_REJECT_NONE, or the reason to refuse the lookup.
 */
enum fidfd_reject_reason
fidfd_senders_admit(struct fidfd_senders *senders, struct rdma_cm_id *id,
		    const struct rdma_conn_param *request,
		    struct fidfd_private_data *pdata, struct fidfd_ud_id *self)
{
	int err = fidfd_private_data_parse(pdata, request);
	struct fidfd_sender *sender;

	if (err == -EPROTONOSUPPORT)
		return FIDFD_REJECT_VERSION;
	if (err || pdata->code != FIDFD_SERVICE_DGRAM || !pdata->port ||
	    pdata->len < sizeof(struct fidfd_ud_private_data))
		return FIDFD_REJECT_SERVICE;
	sender = fidfd_sender_create(id, pdata);
	if (!sender)
		return FIDFD_REJECT_BUSY;
	*self = fidfd_senders_add(senders, sender);
	return self->qpn ? FIDFD_REJECT_NONE : FIDFD_REJECT_REFUSED;
}

/**
 * fidfd_senders_name() - find the name of a datagram's sender
 * @senders: the table
 * @origin: the sender, from the datagram's headers
 * @name: gets the name; left as it is if the sender is unknown
 *
 * Context: Process context. Takes the table's lock.
 */
void fidfd_senders_name(struct fidfd_senders *senders,
			const struct fidfd_origin *origin,
			struct fidfd_addr *name)
{
	struct fidfd_sender *sender;

	spin_lock(&senders->lock);
	sender = fidfd_sender_find(senders, origin);
	if (sender) {
		*name = sender->name;
		list_move_tail(&sender->lru_node, &senders->lru);
	}
	spin_unlock(&senders->lock);
}

/**
 * fidfd_senders_next() - report the next peer that has looked us up
 * @senders: the table
 * @name: gets the peer's name
 * @id: gets the QP that it claims to have
 *
 * Context: Process context. Takes the table's lock.
 * Return: false if every lookup has been reported.
 */
bool fidfd_senders_next(struct fidfd_senders *senders, struct fidfd_addr *name,
			struct fidfd_ud_id *id)
{
	struct fidfd_sender *sender;

	spin_lock(&senders->lock);
	sender = list_first_entry_or_null(&senders->unreported,
					  struct fidfd_sender, unreported_node);
	if (sender) {
		list_del_init(&sender->unreported_node);
		*name = sender->name;
		id->qpn = sender->origin.qpn;
		id->qkey = sender->qkey;
	}
	spin_unlock(&senders->lock);
	return sender;
}

/**
 * fidfd_senders_set_self() - set the QP that lookups are answered with
 * @senders: the table
 * @self: our QP; zero to refuse lookups
 *
 * Context: Needs the progress lock, under which @senders->self may be read.
 */
void fidfd_senders_set_self(struct fidfd_senders *senders,
			    struct fidfd_ud_id self)
{
	spin_lock(&senders->lock);
	senders->self = self;
	spin_unlock(&senders->lock);
}

/**
 * fidfd_senders_init() - initialize a table
 * @senders: a zeroed table
 *
 * Context: Any context.
 */
void fidfd_senders_init(struct fidfd_senders *senders)
{
	spin_lock_init(&senders->lock);
	senders->tree = RB_ROOT;
	INIT_LIST_HEAD(&senders->lru);
	INIT_LIST_HEAD(&senders->unreported);
}

/**
 * fidfd_senders_destroy() - free a table's entries
 * @senders: the table
 *
 * Context: Once the listener is unbound.
 */
void fidfd_senders_destroy(struct fidfd_senders *senders)
{
	struct fidfd_sender *sender, *next;

	list_for_each_entry_safe(sender, next, &senders->lru, lru_node)
		kfree(sender);
}
