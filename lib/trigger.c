// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Triggered operations and deferred work. This file adds the counter and the
 * threshold to an operation; the module keeps it, and starts it when the
 * counter gets there.
 */
#include "post.h"

/* Sets *@fd to the counter's fd, or to -1 for NULL. Fails for any other fid. */
static int cntr_fd(struct fid_cntr *fid, __s32 *fd)
{
	struct fidfd_object *cntr = fidfd_object_of(fid, FI_CLASS_CNTR);

	*fd = cntr ? cntr->fd : -1;
	return fid && !cntr ? -FI_EINVAL : 0;
}

/* The context that @work completes with, which also names it for cancelling. */
static uint64_t work_context(const struct fi_deferred_work *work)
{
	static const size_t offsets[] = {
		[FI_OP_SEND] = offsetof(struct fi_op_msg, msg.context),
		[FI_OP_RECV] = offsetof(struct fi_op_msg, msg.context),
		[FI_OP_TSEND] = offsetof(struct fi_op_tagged, msg.context),
		[FI_OP_TRECV] = offsetof(struct fi_op_tagged, msg.context),
		[FI_OP_READ] = offsetof(struct fi_op_rma, msg.context),
		[FI_OP_WRITE] = offsetof(struct fi_op_rma, msg.context),
		[FI_OP_ATOMIC] = offsetof(struct fi_op_atomic, msg.context),
		/* The three atomic structs begin alike. */
		[FI_OP_FETCH_ATOMIC] =
			offsetof(struct fi_op_atomic, msg.context),
		[FI_OP_COMPARE_ATOMIC] =
			offsetof(struct fi_op_atomic, msg.context),
	};
	void *context = NULL;

	if (work->op_type < ARRAY_SIZE(offsets))
		context = *(void **)((void *)work->op.msg +
				     offsets[work->op_type]);
	return (uintptr_t)(context ?: &work->context);
}

static int set_trigger(struct fidfd_op *op, struct fidfd_op_extra *extra)
{
	const struct fi_triggered_context *context = fidfd_pointer(op->context);

	if (!context)
		return -FI_EINVAL;
	if (context->event_type != FI_TRIGGER_THRESHOLD)
		return -FI_ENOSYS;
	if (!context->trigger.threshold.cntr)
		return -FI_EINVAL;

	extra->cntr_fd = -1;
	extra->threshold = context->trigger.threshold.threshold;
	return cntr_fd(context->trigger.threshold.cntr, &extra->trigger_fd);
}

static int set_deferred_work(struct fidfd_op *op, struct fidfd_op_extra *extra,
			     const struct fi_deferred_work *work)
{
	op->flags = (op->flags & ~FIDFD_OP_TRIGGER) | FIDFD_OP_DEFERRED;
	op->context = work_context(work);
	extra->threshold = work->threshold;
	return cntr_fd(work->triggering_cntr, &extra->trigger_fd) ?:
		       cntr_fd(work->completion_cntr, &extra->cntr_fd);
}

/**
 * fidfd_post_triggered() - post an operation that waits for a counter
 * @ep: the endpoint
 * @given: the operation
 * @work: names the counter; if NULL, the operation's context does
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
ssize_t fidfd_post_triggered(struct fid_ep *ep, const struct fidfd_op *given,
			     const struct fi_deferred_work *work)
{
	struct fidfd_op_extra extra = {};
	struct fidfd_op op = *given;
	int ret;

	if (op.extra)
		memcpy(&extra, fidfd_pointer(op.extra), sizeof(extra));
	op.extra = (uintptr_t)&extra;

	ret = work ? set_deferred_work(&op, &extra, work) :
		     set_trigger(&op, &extra);
	return ret ?: fidfd_post_now(ep, &op);
}

static int queue_cntr_update(const struct fi_deferred_work *work,
			     enum fidfd_cntr_op op)
{
	struct fidfd_object *cntr =
		fidfd_object_of(work->op.cntr->cntr, FI_CLASS_CNTR);

	if (!cntr || work->completion_cntr)
		return -FI_EINVAL;
	return fidfd_cmd(cntr->fd, FIDFD_CNTR_UPDATE, fidfd_cntr_update,
			 .op = op, .value = work->op.cntr->value,
			 .trigger_fd = to_object(work->triggering_cntr)->fd,
			 .threshold = work->threshold,
			 .context = work_context(work));
}

static int queue_transfer(const struct fi_deferred_work *work)
{
	const struct fi_op_compare_atomic *compare = work->op.compare_atomic;
	const struct fi_op_fetch_atomic *fetch = work->op.fetch_atomic;
	const struct fi_op_atomic *atomic = work->op.atomic;
	const struct fi_op_tagged *tagged = work->op.tagged;
	const struct fi_op_msg *msg = work->op.msg;
	const struct fi_op_rma *rma = work->op.rma;
	struct fid_ep *ep = msg->ep; /* comes first in all of them */

	switch (work->op_type) {
	case FI_OP_SEND:
		return fidfd_msg_post(ep, FIDFD_OP_SEND, &msg->msg, msg->flags,
				      work);
	case FI_OP_RECV:
		return fidfd_msg_post(ep, FIDFD_OP_RECV, &msg->msg, msg->flags,
				      work);
	case FI_OP_TSEND:
		return fidfd_tagged_post(ep, FIDFD_OP_SEND, &tagged->msg,
					 tagged->flags, work);
	case FI_OP_TRECV:
		return fidfd_tagged_post(ep, FIDFD_OP_RECV, &tagged->msg,
					 tagged->flags, work);
	case FI_OP_READ:
		return fidfd_rma_post(ep, FIDFD_OP_READ, &rma->msg, rma->flags,
				      work);
	case FI_OP_WRITE:
		return fidfd_rma_post(ep, FIDFD_OP_WRITE, &rma->msg, rma->flags,
				      work);
	case FI_OP_ATOMIC:
		return fidfd_atomic_post(ep, &atomic->msg, NULL, NULL,
					 atomic->flags, work);
	case FI_OP_FETCH_ATOMIC:
		return fidfd_atomic_post(ep, &fetch->msg, &fetch->fetch, NULL,
					 fetch->flags, work);
	default:
		return fidfd_atomic_post(ep, &compare->msg, &compare->fetch,
					 &compare->compare, compare->flags,
					 work);
	}
}

static int queue_work(const struct fi_deferred_work *work)
{
	struct fid_ep *ep = work->op.msg->ep;

	if (work->op_type == FI_OP_CNTR_SET)
		return queue_cntr_update(work, FIDFD_CNTR_SET);
	if (work->op_type == FI_OP_CNTR_ADD)
		return queue_cntr_update(work, FIDFD_CNTR_ADD);

	if (!fidfd_object_of(ep, FI_CLASS_UNSPEC) || ep->ops != &fidfd_ep_ops)
		return -FI_EINVAL;
	return queue_transfer(work);
}

static int cancel_work(struct fidfd_domain *domain, struct fid_cntr *trigger,
		       uint32_t flags, uint64_t context)
{
	struct fidfd_work_cancel cmd = {
		.size = sizeof(cmd),
		.flags = flags,
		.context = context,
	};
	int ret = cntr_fd(trigger, &cmd.trigger_fd);

	if (ret)
		return ret;
	ret = fidfd_call(domain->obj.fd, FIDFD_WORK_CANCEL, &cmd);
	return MIN(ret, 0);
}

/* fi_trigger(3) leaves open whether @arg is a counter or work: accept both. */
static int flush_work(struct fidfd_domain *domain, void *arg)
{
	const struct fi_deferred_work *work = arg;
	struct fid_cntr *trigger = arg;

	if (work && !fidfd_object_of(arg, FI_CLASS_CNTR))
		trigger = work->triggering_cntr;
	return cancel_work(domain, trigger, FIDFD_WORK_ALL, 0);
}

/**
 * fidfd_work_control() - queue, cancel or flush deferred work
 * @domain: the domain
 * @command: FI_QUEUE_WORK, FI_CANCEL_WORK or FI_FLUSH_WORK
 * @arg: its argument
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_work_control(struct fidfd_domain *domain, int command, void *arg)
{
	const struct fi_deferred_work *work = arg;
	struct fidfd_object *trigger;

	if (command == FI_FLUSH_WORK)
		return flush_work(domain, arg);

	if (!work)
		return -FI_EINVAL;
	if ((unsigned int)work->op_type > FI_OP_CNTR_ADD)
		return -FI_ENOSYS;
	trigger = fidfd_object_of(work->triggering_cntr, FI_CLASS_CNTR);
	if (!work->op.msg || !trigger || trigger->parent != &domain->obj)
		return -FI_EINVAL;

	if (command == FI_QUEUE_WORK)
		return queue_work(work);
	return cancel_work(domain, work->triggering_cntr, 0,
			   work_context(work));
}
