// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The work requests of the verbs protocol, as libfabric's verbs provider posts them.
 * Completion data is an immediate in network order. Nothing gives credit: a send
 * that finds no receive is repeated for as long as it takes.
 */
#include "xprt/rdma/errors.h"
#include "xprt/rdma/sgl.h"
#include "xprt/rdma/verbs.h"

/**
 * fidfd_wr_map() - give a work request's buffer to the device
 * @xprt: an open context
 * @path: its path, which a transmit needs
 * @wr: with @wr->sgl from fidfd_sgl_pin(), or else @wr->copy, or no bytes
 *
 * Whatever the result, fidfd_wr_unmap() must follow.
 *
 * Context: Needs the progress lock. May wait for the device.
 * Return: 0, -ENOBUFS or -ENOMEM.
 */
int fidfd_wr_map(struct fidfd_xprt *xprt, struct fidfd_path *path,
		 struct fidfd_wr *wr)
{
	struct fidfd_registrar *reg = to_rdma(xprt)->pd.registrar;
	bool incoming = fidfd_wr_is_incoming(wr);
	int err;

	if (!wr->len || (wr->copy && !incoming &&
			 wr->len <= to_rdma_path(path)->tx.max_inline))
		return 0;
	if (wr->copy) {
		wr->sgl = fidfd_sgl_alloc();
		if (!wr->sgl ||
		    fidfd_pinset_wrap(reg->domain->mem, wr->copy, wr->len,
				      fidfd_registrar_pages(reg), incoming,
				      &wr->sgl->set))
			return -ENOMEM;
	}
	err = fidfd_sgl_map(reg, wr->sgl,
			    wr->opcode == FIDFD_OP_READ &&
				    to_rdma_path(path)->iwarp);
	if (!incoming &&
	    wr->sgl->key_count > fidfd_device_verbs_keys(reg->ibdev))
		return -ENOBUFS;
	return err;
}

/**
 * fidfd_wr_unmap() - take a work request's buffer back, and unpin it
 * @reg: its domain's registrar
 * @down: its path, if that is in ->down() and has not completed it; else NULL
 * @wr: the work request
 *
 * Context: The progress lock and an open context, unless it was never mapped.
 * Return: false if the device may still use the buffer. @wr->copy is then gone.
 */
bool fidfd_wr_unmap(struct fidfd_registrar *reg, struct fidfd_path *down,
		    struct fidfd_wr *wr)
{
	struct fidfd_teardown *qp = down ? &to_rdma_path(down)->remains : NULL;
	bool freed = !wr->sgl || fidfd_sgl_free(reg, wr->sgl, qp, wr->copy);

	wr->sgl = NULL;
	if (!freed)
		wr->copy = NULL;
	return freed;
}

static bool fidfd_wr_post_recv(struct fidfd_rdma_path *rp, struct fidfd_wr *wr)
{
	struct ib_sge none = {};
	struct ib_recv_wr recv = {
		.wr_id = rp->wr_id | FIDFD_RECV_WR_ID,
		.sg_list = wr->sgl ? wr->sgl->sges : &none,
		.num_sge = wr->sgl ? wr->sgl->count : 0,
	};

	if (!rp->rx.started || rp->path.state == FIDFD_PATH_DOWN ||
	    rp->rx.buffers == fidfd_device_verbs_depth(fidfd_rdma_dev(rp)))
		return false;
	if (ib_post_recv(rp->qp, &recv, NULL)) {
		fidfd_rdma_fail_later(rp, -ECONNRESET);
		return false;
	}
	rp->rx.buffers++;
	rp->path.xprt->counts->work_requests++;
	return true;
}

static enum ib_wr_opcode fidfd_wr_opcode(const struct fidfd_wr *wr)
{
	if (wr->opcode == FIDFD_OP_READ)
		return IB_WR_RDMA_READ;
	if (wr->opcode == FIDFD_OP_SEND)
		return wr->has_data ? IB_WR_SEND_WITH_IMM : IB_WR_SEND;
	return wr->has_data ? IB_WR_RDMA_WRITE_WITH_IMM : IB_WR_RDMA_WRITE;
}

/* A READ may have fewer SGEs than the rest, and is then posted in parts. */
static void fidfd_wr_post_send(struct fidfd_rdma_path *rp, struct fidfd_wr *wr)
{
	struct ib_sge copy = { .addr = (uintptr_t)wr->copy, .length = wr->len };
	int most = max(fidfd_rdma_dev(rp)->attrs.max_sge_rd, 1);
	int left = wr->sgl ? wr->sgl->count : !!wr->len;
	struct ib_rdma_wr send = {
		.wr.opcode = fidfd_wr_opcode(wr),
		.wr.send_flags = wr->fence ? IB_SEND_FENCE : 0,
		.wr.sg_list = wr->sgl ? wr->sgl->sges : &copy,
		.wr.ex.imm_data = cpu_to_be32(wr->data),
		.remote_addr = wr->remote_addr,
		.rkey = wr->rkey,
	};

	if (wr->len && !wr->sgl)
		send.wr.send_flags |= IB_SEND_INLINE;
	for (; wr->opcode == FIDFD_OP_READ && left > most; left--) {
		send.wr.num_sge = 1;
		fidfd_rdma_post(rp, &send.wr);
		send.remote_addr += send.wr.sg_list++->length;
	}
	send.wr.num_sge = left;
	send.wr.send_flags |= IB_SEND_SIGNALED;
	fidfd_rdma_post(rp, &send.wr);
	rp->path.xprt->counts->device_bytes += wr->len;
}

/**
 * fidfd_wr_post() - post a work request, if its queue takes one now
 * @path: the path
 * @wr: a mapped one
 *
 * Context: Needs the progress lock.
 * Return: true if ->completed() follows, unless the path fails. Otherwise try again
 *	after ->writable() or ->receives().
 */
bool fidfd_wr_post(struct fidfd_path *path, struct fidfd_wr *wr)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);

	lockdep_assert_held(&path->xprt->progress->lock);
	if (path->error)
		return false;
	if (wr->opcode == FIDFD_OP_RECV)
		return fidfd_wr_post_recv(rp, wr);
	if (path->state != FIDFD_PATH_UP ||
	    rp->tx.wrs_posted - rp->tx.wrs_done >
		    FIDFD_SQ_DEPTH - FIDFD_VERBS_SGES)
		return false;
	fidfd_wr_post_send(rp, wr);
	return true;
}

/**
 * fidfd_verbs_start() - have the user post receives, before the peer can send
 * @rp: a path that has just got its QP
 *
 * On iWARP, a message that finds none ends the connection.
 *
 * Context: The path's setup work. Takes the progress lock.
 */
void fidfd_verbs_start(struct fidfd_rdma_path *rp)
{
	struct fidfd_xprt *xprt = rp->path.xprt;

	fidfd_progress_lock(xprt->progress);
	rp->rx.started = true;
	xprt->upcalls->receives(&rp->path);
	fidfd_progress_unlock(xprt->progress);
}

/* What the work request that has broken the connection ends with. */
static int fidfd_verbs_errno(const struct fidfd_path *path,
			     enum ib_wc_status status)
{
	switch (status) {
	case IB_WC_LOC_LEN_ERR:
		return -EMSGSIZE;
	case IB_WC_REM_ACCESS_ERR:
		return -EACCES;
	case IB_WC_REM_INV_REQ_ERR:
	case IB_WC_REM_OP_ERR:
		return -EREMOTEIO;
	default:
		return path->error;
	}
}

static void fidfd_verbs_complete(struct fidfd_rdma_path *rp,
				 const struct ib_wc *ibwc)
{
	struct fidfd_path *path = &rp->path;
	struct fidfd_wc wc = {
		.received = ibwc->wr_id & FIDFD_RECV_WR_ID,
	};

	if (ibwc->status != IB_WC_SUCCESS) {
		if (path->state == FIDFD_PATH_DOWN)
			return;
		fidfd_path_wc_failed(path, ibwc);
		fidfd_rdma_fail_later(rp, path->error);
		if (ibwc->status == IB_WC_WR_FLUSH_ERR)
			return;
		wc.err = fidfd_verbs_errno(path, ibwc->status);
	} else if (wc.received) {
		rp->rx.buffers--;
		wc.len = ibwc->byte_len;
		wc.has_data = ibwc->wc_flags & IB_WC_WITH_IMM;
		wc.data = wc.has_data ? be32_to_cpu(ibwc->ex.imm_data) : 0;
		wc.written = ibwc->opcode == IB_WC_RECV_RDMA_WITH_IMM;
		/* It has overtaken the end of the handshake. */
		if (path->state == FIDFD_PATH_ACCEPTING && !rp->iwarp)
			rdma_notify(rp->cm.id, IB_EVENT_COMM_EST);
	} else {
		rp->tx.wrs_done = lower_32_bits(ibwc->wr_id) + 1;
	}
	path->xprt->upcalls->completed(path, &wc);
}

/**
 * fidfd_verbs_handle() - pass completions to a path's user
 * @rp: the path. What it has received counts even if it is down.
 * @wc: the completions
 * @count: how many
 *
 * Context: Needs the progress lock.
 */
void fidfd_verbs_handle(struct fidfd_rdma_path *rp, const struct ib_wc *wc,
			int count)
{
	while (count--)
		fidfd_verbs_complete(rp, wc++);
	rp->path.xprt->upcalls->writable(&rp->path);
}

/**
 * fidfd_verbs_tick() - fail a path that takes too long to connect
 * @path: the path
 * @watched: unused. A silent peer may only lack a receive, so it is not timed.
 *
 * Context: Needs the progress lock.
 */
void fidfd_verbs_tick(struct fidfd_path *path, bool watched)
{
	if (path->state != FIDFD_PATH_UP &&
	    ++path->silent_ticks >= path->connect_ticks)
		fidfd_rdma_fail(to_rdma_path(path), -ETIMEDOUT);
}
