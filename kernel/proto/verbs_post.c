// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Posting on an endpoint that speaks the verbs protocol. The device needs all of a
 * buffer before the work request starts, so the posting thread pins or copies it,
 * and takes any page fault, before it takes the lock.
 */
#include <linux/nospec.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "diag/trace.h"
#include "proto/post.h"
#include "proto/verbs.h"

#define FIDFD_VERBS_FLAGS \
	(FIDFD_OP_COMPLETION | FIDFD_OP_SILENT | FIDFD_OP_MORE)
/* As in the verbs provider, every level ends with the peer's acknowledgment. */
#define FIDFD_VERBS_TX_FLAGS                                             \
	(FIDFD_VERBS_FLAGS | FIDFD_OP_FENCE | FIDFD_OP_INJECT_COMPLETE | \
	 FIDFD_OP_TRANSMIT_COMPLETE | FIDFD_OP_DELIVERY_COMPLETE)
#define FIDFD_VERBS_PUT_FLAGS \
	(FIDFD_VERBS_TX_FLAGS | FIDFD_OP_INJECT | FIDFD_OP_DATA)

/* For each opcode: the flags it allows, and its CQE flags and counter. */
static const struct fidfd_verbs_opcode {
	u32 flags;
	u16 cqe_flags;
	u8 role;
} fidfd_verbs_opcodes[] = {
	[FIDFD_OP_SEND] = { FIDFD_VERBS_PUT_FLAGS,
			    FIDFD_CQE_MSG | FIDFD_CQE_SEND, FIDFD_ROLE_SEND },
	[FIDFD_OP_RECV] = { FIDFD_VERBS_FLAGS, FIDFD_CQE_MSG | FIDFD_CQE_RECV,
			    FIDFD_ROLE_RECV },
	[FIDFD_OP_WRITE] = { FIDFD_VERBS_PUT_FLAGS,
			     FIDFD_CQE_RMA | FIDFD_CQE_WRITE,
			     FIDFD_ROLE_WRITE },
	[FIDFD_OP_READ] = { FIDFD_VERBS_TX_FLAGS,
			    FIDFD_CQE_RMA | FIDFD_CQE_READ, FIDFD_ROLE_READ },
};

static noinline_for_stack int fidfd_verbs_set_remote(struct fidfd_verbs_op *op,
						     const struct fidfd_op *cmd)
{
	struct fidfd_op_extra extra;

	if (copy_from_user(&extra, u64_to_user_ptr(cmd->extra), sizeof(extra)))
		return -EFAULT;
	if (memchr_inv(extra.reserved, 0, sizeof(extra.reserved)))
		return -EOPNOTSUPP;
	if (extra.remote_count != 1 || extra.remote[0].len != op->buf.len)
		return -EINVAL;
	op->wr.remote_addr = extra.remote[0].addr;
	op->wr.rkey = lower_32_bits(extra.remote[0].key);
	return 0;
}

static void fidfd_ubuf_truncate(struct fidfd_ubuf *ubuf, u64 most)
{
	u32 i;

	for (i = 0, ubuf->len = 0; i < ubuf->count; i++) {
		ubuf->seg[i].len = min(ubuf->seg[i].len, most - ubuf->len);
		ubuf->len += ubuf->seg[i].len;
	}
}

static int fidfd_verbs_build(struct fidfd_verbs_op *op,
			     const struct fidfd_op *cmd)
{
	const struct fidfd_verbs_opcode *info =
		&fidfd_verbs_opcodes[op->wr.opcode];
	struct fidfd_verbs *verbs = op->queue->verbs;
	u32 most = cmd->flags & FIDFD_OP_INJECT ? FIDFD_MAX_INJECT :
						  verbs->max_size;
	int err = fidfd_ubuf_from_op(&op->buf, cmd);

	if ((cmd->flags & ~info->flags) ||
	    ((cmd->flags & FIDFD_OP_DATA) && verbs->iwarp))
		return -EOPNOTSUPP;
	if (err)
		return err;
	if (op->buf.len > most && op->wr.opcode != FIDFD_OP_RECV)
		return -EMSGSIZE;
	/* No message that we could take would reach the rest. */
	fidfd_ubuf_truncate(&op->buf, most);
	op->req.flags = cmd->flags;
	op->req.role = info->role;
	op->req.comp.cqe.context = cmd->context;
	op->req.comp.cqe.flags = info->cqe_flags;
	op->wr.len = op->buf.len;
	op->wr.fence = cmd->flags & FIDFD_OP_FENCE;
	op->wr.has_data = cmd->flags & FIDFD_OP_DATA;
	op->wr.data = op->wr.has_data ? lower_32_bits(cmd->data) : 0;
	return op->wr.opcode > FIDFD_OP_RECV ? fidfd_verbs_set_remote(op, cmd) :
					       0;
}

/* A peer need not send the bytes that it has promised, so an incoming one is zeroed. */
static int fidfd_verbs_make_copy(struct fidfd_verbs_op *op)
{
	bool incoming = fidfd_wr_is_incoming(&op->wr);

	op->wr.copy = kvmalloc(op->wr.len, GFP_KERNEL_ACCOUNT | __GFP_NOWARN |
						   (incoming ? __GFP_ZERO : 0));
	if (!op->wr.copy)
		return -ENOMEM;
	return incoming ? 0 : fidfd_ubuf_copy_in(op->wr.copy, &op->buf);
}

/* 0, or why the endpoint does not take it now. */
static int fidfd_verbs_admit(const struct fidfd_verbs_op *op)
{
	struct fidfd_proto *proto = op->req.proto;
	bool receive = op->wr.opcode == FIDFD_OP_RECV;

	if (receive && proto->rx)
		return -EBADFD;
	if (receive ? proto->state >= FIDFD_EP_DEAD :
		      proto->state != FIDFD_EP_READY)
		return fidfd_ep_state_errno(proto->state);
	if (atomic_read(op->queue->used) >= op->queue->depth)
		return -EAGAIN;
	if (!op->wr.copy)
		return 0;
	if (receive)
		return proto->bytes_pool.held > proto->bytes_pool.max ?
			       -EAGAIN :
			       0;
	if (proto->tx.injected <= proto->tx.max_injected)
		return 0;
	WRITE_ONCE(proto->tx.starved, true);
	return -EAGAIN;
}

static int fidfd_verbs_submit(struct fidfd_verbs_op *op)
{
	struct fidfd_verbs_queue *queue = op->queue;
	struct fidfd_proto *proto = op->req.proto;
	struct fidfd_verbs *verbs = queue->verbs;
	int err;

	fidfd_progress_lock(proto->conns.progress);
	err = fidfd_verbs_admit(op);
	if (!err && proto->state == FIDFD_EP_SHUT_DOWN) {
		/* The context may be closed, and no message will come. */
		fidfd_wr_unmap(fidfd_verbs_registrar(verbs), NULL, &op->wr);
		op->wc.err = -ECANCELED;
		atomic_inc(queue->used);
		list_add_tail(&op->node, &queue->ended);
		fidfd_verbs_run(verbs);
	} else if (!err) {
		err = fidfd_verbs_enqueue(op);
		atomic_add(!err, queue->used);
		fidfd_progress_mark_active(proto->conns.progress);
		fidfd_verbs_give(queue);
	}
	fidfd_progress_unlock(proto->conns.progress);
	return err;
}

static int fidfd_verbs_start_op(struct fidfd_verbs_op *op)
{
	bool incoming = fidfd_wr_is_incoming(&op->wr);
	int err;

	if (!op->wr.len)
		return fidfd_verbs_submit(op);
	if (incoming || op->wr.len > FIDFD_MAX_INJECT)
		op->wr.sgl =
			fidfd_sgl_pin(fidfd_verbs_registrar(op->queue->verbs),
				      &op->buf, incoming);
	err = op->wr.sgl ? fidfd_verbs_submit(op) : -ENOBUFS;
	if (err == -ENOBUFS)
		err = fidfd_verbs_make_copy(op) ?: fidfd_verbs_submit(op);
	return err == -ENOBUFS ? -ENOMEM : err;
}

static int fidfd_verbs_post_one(struct fidfd_verbs *verbs,
				const struct fidfd_op *cmd)
{
	const size_t opcodes = ARRAY_SIZE(fidfd_verbs_opcodes);
	struct fidfd_verbs_op *op;
	int err;

	if (cmd->opcode >= opcodes || cmd->reserved)
		return -EOPNOTSUPP;
	op = fidfd_verbs_op_alloc(verbs,
				  array_index_nospec(cmd->opcode, opcodes));
	if (!op)
		return -ENOMEM;
	err = fidfd_verbs_build(op, cmd) ?: fidfd_verbs_start_op(op);
	if (err)
		fidfd_verbs_op_free(op);
	return err;
}

/**
 * fidfd_verbs_post_batch() - post operations from user space, in order
 * @verbs: an endpoint that is enabled
 * @cmd: where the operations are, and how many
 *
 * Context: The owner's thread. May wait for page faults. Takes the progress lock.
 * Return: as fidfd_post_batch().
 */
long fidfd_verbs_post_batch(struct fidfd_verbs *verbs,
			    const struct fidfd_post *cmd)
{
	const struct fidfd_op __user *ops = u64_to_user_ptr(cmd->ops);
	u32 count = min_t(u32, cmd->count, FIDFD_MAX_BATCH), done;
	struct fidfd_op op;
	int err = 0;

	for (done = 0; done < count; done++) {
		err = -EFAULT;
		if (copy_from_user(&op, &ops[done], sizeof(op)))
			break;
		trace_fidfd_post(verbs->proto->obj->id, &op);
		err = fidfd_verbs_post_one(verbs, &op);
		if (err)
			break;
	}
	return done ? (long)done : err;
}
