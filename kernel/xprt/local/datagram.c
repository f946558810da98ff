// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The local transport for datagrams. Each context has a mailbox. A sender puts a
 * copy of its datagram there, and schedules the receiver's work. The copy is
 * charged to the sender, which waits once it has too many unread.
 */
#include <linux/slab.h>

#include "xprt/datagram.h"
#include "xprt/name.h"

#define FIDFD_MAX_UNREAD 256
/* Datagrams that one run of the work delivers. */
#define FIDFD_MAIL_BATCH 64

/**
 * struct fidfd_mailbox - a local datagram context, which peers may keep alive
 * @dx: the public part. Peers read only @dx.tagged and @dx.max_payload.
 * @refs: its endpoint's, and one for each destination and unread datagram
 * @name: its endpoint's
 * @payload: where the next datagram is put together; under the progress lock
 * @unread: datagrams that it has sent, and that are still in a mailbox
 * @work: delivers @mail, and tells when @unread has fallen
 * @lock: guards the rest
 * @progress: runs @work; NULL unless it takes datagrams
 * @mail: that has come, oldest first
 */
struct fidfd_mailbox {
	struct fidfd_datagram_xprt dx;
	refcount_t refs;
	struct fidfd_addr name;
	void *payload;
	atomic_t unread;
	struct fidfd_work work;
	spinlock_t lock; /* see above */
	struct fidfd_progress *progress;
	struct list_head mail;
};

/* A datagram in a mailbox. It holds a reference to its sender. */
struct fidfd_mail {
	struct list_head node;
	struct fidfd_mailbox *from;
	struct fidfd_datagram dg;
	u8 payload[];
};

/**
 * struct fidfd_local_dest - a near peer, under the sender's progress lock
 * @dest: the public part
 * @lookup: likewise; a lookup has its answer from the start
 * @refs: one for each of those that is in use
 * @name: the peer's
 * @mailbox: the one that had the name last, with a reference
 */
struct fidfd_local_dest {
	struct fidfd_dest dest;
	struct fidfd_lookup lookup;
	u32 refs;
	struct fidfd_addr name;
	struct fidfd_mailbox *mailbox;
};

static struct fidfd_mailbox *to_mailbox(const struct fidfd_xprt *xprt)
{
	return container_of(xprt, struct fidfd_mailbox, dx.xprt);
}

static struct fidfd_local_dest *to_local_dest(struct fidfd_dest *dest)
{
	return container_of(dest, struct fidfd_local_dest, dest);
}

static void fidfd_mailbox_put(struct fidfd_mailbox *box)
{
	if (refcount_dec_and_test(&box->refs))
		kfree(box);
}

/* Returns a reference to the running mailbox that has @name, or NULL. */
static struct fidfd_mailbox *fidfd_mailbox_find(struct fidfd_xprt *xprt,
						const struct fidfd_addr *name)
{
	struct fidfd_mailbox *box = NULL;
	struct fidfd_listener *listener;
	struct fidfd_name *held;

	/* Unbinding waits for the hold, and must not wait for our next turn. */
	preempt_disable();
	listener = fidfd_name_hold(fidfd_xprt_net(xprt), name, true, &held);
	if (listener) {
		box = to_mailbox(fidfd_listener_xprt(listener, xprt->ops));
		if (READ_ONCE(box->progress))
			refcount_inc(&box->refs);
		else
			box = NULL;
		fidfd_name_unhold(held);
	}
	preempt_enable();
	return box;
}

/* Adds @mail, unless that is NULL, and runs the work. False if it has stopped. */
static bool fidfd_mailbox_post(struct fidfd_mailbox *box,
			       struct fidfd_mail *mail)
{
	bool running;

	spin_lock(&box->lock);
	running = box->progress;
	if (running && list_empty(&box->mail))
		__fidfd_progress_schedule(box->progress, &box->work, true);
	if (running && mail)
		list_add_tail(&mail->node, &box->mail);
	spin_unlock(&box->lock);
	return running;
}

static void fidfd_mail_free(struct fidfd_mail *mail)
{
	struct fidfd_mailbox *from = mail->from;

	kfree(mail);
	if (atomic_dec_return(&from->unread) == FIDFD_MAX_UNREAD - 1)
		fidfd_mailbox_post(from, NULL);
	fidfd_mailbox_put(from);
}

static struct fidfd_mail *fidfd_mailbox_take(struct fidfd_mailbox *box)
{
	struct fidfd_mail *mail;

	spin_lock(&box->lock);
	mail = list_first_entry_or_null(&box->mail, struct fidfd_mail, node);
	if (mail)
		list_del(&mail->node);
	spin_unlock(&box->lock);
	return mail;
}

static void fidfd_mailbox_work(struct fidfd_work *work)
{
	struct fidfd_mailbox *box = container_of(work, typeof(*box), work);
	struct fidfd_xprt *xprt = &box->dx.xprt;
	unsigned int budget = FIDFD_MAIL_BATCH;
	struct fidfd_mail *mail;

	while ((mail = fidfd_mailbox_take(box))) {
		box->dx.upcalls->received(xprt, &mail->dg);
		fidfd_mail_free(mail);
		if (!--budget) {
			fidfd_progress_schedule(xprt->progress, work);
			break;
		}
	}
	box->dx.upcalls->writable(xprt);
}

static void *fidfd_mailbox_reserve(struct fidfd_xprt *xprt)
{
	struct fidfd_mailbox *box = to_mailbox(xprt);

	lockdep_assert_held(&xprt->progress->lock);
	if (!box->payload || atomic_read(&box->unread) >= FIDFD_MAX_UNREAD)
		return ERR_PTR(-EAGAIN);
	return box->payload;
}

/* A peer that has stopped may have a successor. */
static void fidfd_local_dest_renew(struct fidfd_local_dest *dest)
{
	struct fidfd_mailbox *box =
		fidfd_mailbox_find(dest->dest.xprt, &dest->name);

	if (!box)
		return;
	fidfd_mailbox_put(dest->mailbox);
	dest->mailbox = box;
}

/* As on a wire, a datagram to a peer that has gone is lost without an error. */
static int fidfd_mailbox_send(struct fidfd_xprt *xprt, struct fidfd_dest *to,
			      const struct fidfd_datagram *dg, void *owner)
{
	struct fidfd_local_dest *dest = to_local_dest(to);
	struct fidfd_mailbox *box = to_mailbox(xprt);
	struct fidfd_mail *mail;

	lockdep_assert_held(&xprt->progress->lock);
	if (unlikely(!READ_ONCE(dest->mailbox->progress)))
		fidfd_local_dest_renew(dest);
	if (dg->len > dest->mailbox->dx.max_payload)
		return -EMSGSIZE;
	if (dg->tagged && !dest->mailbox->dx.tagged)
		return -EOPNOTSUPP;
	mail = kmalloc(struct_size(mail, payload, dg->len),
		       GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!mail)
		return -ENOMEM;

	memcpy(mail->payload, box->payload, dg->len);
	mail->dg = *dg;
	mail->dg.from = box->name;
	mail->dg.payload = mail->payload;
	mail->dg.data = dg->has_data ? dg->data : 0;
	mail->dg.tag = dg->tagged ? dg->tag : 0;
	mail->from = box;
	refcount_inc(&box->refs);
	atomic_inc(&box->unread);
	xprt->counts->local_bytes += sizeof(*dg) + dg->len;
	xprt->counts->copied_bytes += dg->len;
	if (!fidfd_mailbox_post(dest->mailbox, mail))
		fidfd_mail_free(mail);
	return 0;
}

static struct fidfd_lookup *
fidfd_local_lookup_start(struct fidfd_xprt *xprt, const struct fidfd_addr *to,
			 struct fidfd_work *work)
{
	struct fidfd_local_dest *dest =
		kzalloc(sizeof(*dest), GFP_KERNEL_ACCOUNT);

	if (!dest)
		return ERR_PTR(-ENOMEM);
	dest->mailbox = fidfd_mailbox_find(xprt, to);
	if (!dest->mailbox) {
		kfree(dest);
		return ERR_PTR(-ECONNREFUSED);
	}
	dest->dest.xprt = xprt;
	dest->lookup.xprt = xprt;
	dest->refs = 1;
	dest->name = *to;
	fidfd_progress_schedule(xprt->progress, work);
	return &dest->lookup;
}

static struct fidfd_dest *fidfd_local_lookup_result(struct fidfd_lookup *lookup)
{
	struct fidfd_local_dest *dest =
		container_of(lookup, typeof(*dest), lookup);

	dest->refs++;
	return &dest->dest;
}

static void fidfd_local_dest_put(struct fidfd_dest *head)
{
	struct fidfd_local_dest *dest = to_local_dest(head);

	if (--dest->refs)
		return;
	fidfd_mailbox_put(dest->mailbox);
	kfree(dest);
}

static void fidfd_local_lookup_end(struct fidfd_lookup *lookup)
{
	fidfd_local_dest_put(
		&container_of(lookup, struct fidfd_local_dest, lookup)->dest);
}

static void fidfd_mailbox_set_progress(struct fidfd_mailbox *box,
				       struct fidfd_progress *progress)
{
	spin_lock(&box->lock);
	WRITE_ONCE(box->progress, progress);
	spin_unlock(&box->lock);
}

static int fidfd_mailbox_start(struct fidfd_xprt *xprt)
{
	struct fidfd_mailbox *box = to_mailbox(xprt);

	box->payload = kmalloc(FIDFD_MAX_DATAGRAM, GFP_KERNEL_ACCOUNT);
	if (!box->payload)
		return -ENOMEM;
	box->dx.state = FIDFD_DATAGRAMS_RUNNING;
	fidfd_mailbox_set_progress(box, xprt->progress);
	return 0;
}

/* What it has sent stays in the peers' mailboxes. */
static void fidfd_mailbox_stop(struct fidfd_xprt *xprt, int err)
{
	struct fidfd_mailbox *box = to_mailbox(xprt);
	struct fidfd_mail *mail;

	fidfd_mailbox_set_progress(box, NULL);
	fidfd_progress_cancel(xprt->progress, &box->work);
	while ((mail = fidfd_mailbox_take(box))) {
		fidfd_mail_free(mail);
		cond_resched();
	}
	kfree(box->payload);
	box->payload = NULL;
	box->dx.state = FIDFD_DATAGRAMS_STOPPED;
}

/* The limit is that of a device with the largest MTU. */
static int fidfd_mailbox_open(struct fidfd_xprt *xprt)
{
	struct fidfd_mailbox *box = to_mailbox(xprt);

	box->name = box->dx.listener->addr;
	box->dx.max_payload =
		FIDFD_MAX_DATAGRAM - (box->dx.tagged ? FIDFD_TAG_PREFIX : 0);
	return 0;
}

static u64 fidfd_mailbox_buffer_bytes(const struct fidfd_xprt *xprt)
{
	return to_mailbox(xprt)->payload ? FIDFD_MAX_DATAGRAM : 0;
}

static bool fidfd_mailbox_reaches(const struct fidfd_xprt *xprt,
				  const struct fidfd_addr *from,
				  const struct fidfd_addr *to)
{
	return fidfd_name_is_near(fidfd_xprt_net(xprt), to, true);
}

static struct fidfd_xprt *fidfd_mailbox_create(void)
{
	struct fidfd_mailbox *box = kzalloc(sizeof(*box), GFP_KERNEL_ACCOUNT);

	if (!box)
		return NULL;
	box->dx.xprt.ops = &fidfd_local_datagram_xprt;
	refcount_set(&box->refs, 1);
	fidfd_work_init(&box->work, fidfd_mailbox_work);
	spin_lock_init(&box->lock);
	INIT_LIST_HEAD(&box->mail);
	return &box->dx.xprt;
}

static void fidfd_mailbox_destroy(struct fidfd_xprt *xprt)
{
	fidfd_mailbox_put(to_mailbox(xprt));
}

static const struct fidfd_datagram_ops fidfd_mailbox_ops = {
	.start = fidfd_mailbox_start,
	.stop = fidfd_mailbox_stop,
	.reserve = fidfd_mailbox_reserve,
	.send = fidfd_mailbox_send,

	.lookup_start = fidfd_local_lookup_start,
	.lookup_result = fidfd_local_lookup_result,
	.lookup_end = fidfd_local_lookup_end,
	.dest_put = fidfd_local_dest_put,
};

const struct fidfd_xprt_ops fidfd_local_datagram_xprt = {
	.transport = FIDFD_TRANSPORT_LOCAL,
	.create = fidfd_mailbox_create,
	.destroy = fidfd_mailbox_destroy,
	.open = fidfd_mailbox_open,
	.buffer_bytes = fidfd_mailbox_buffer_bytes,
	.reaches = fidfd_mailbox_reaches,

	.datagram = &fidfd_mailbox_ops,
};
