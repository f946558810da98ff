// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Creating and destroying an RC path's QP. Both take firmware commands. */
#include "xprt/rdma/cq.h"
#include "xprt/rdma/device.h"
#include "xprt/rdma/errors.h"
#include "xprt/rdma/frames.h"
#include "xprt/rdma/qp.h"
#include "xprt/rdma/verbs.h"

/*
 * No attribute says how much a device can send inline, and too much fails the
 * QP. bnxt_re and irdma take 96 bytes, and irdma's first generation 48.
 */
static int fidfd_qp_create_inline(struct fidfd_rdma_path *rp, u32 receives,
				  u32 receive_sges)
{
	static const u32 sizes[] = { 96, 48, 0 };
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct ib_qp_init_attr attr = {
			.event_handler = fidfd_path_async_event,
			.qp_context = &rp->path,
			.send_cq = rp->cq->ibcq,
			.recv_cq = rp->cq->ibcq,
			.cap.max_send_wr = FIDFD_SQ_DEPTH,
			.cap.max_recv_wr = receives,
			.cap.max_send_sge = rp->tx.max_sge,
			.cap.max_recv_sge = receive_sges,
			.cap.max_inline_data = sizes[i],
			.sq_sig_type = IB_SIGNAL_REQ_WR,
			.qp_type = IB_QPT_RC,
		};
		int err = rdma_create_qp(rp->cm.id, fidfd_rdma_of(rp)->pd.ibpd,
					 &attr);

		if (!err) {
			rp->qp = rp->cm.id->qp;
			/* A driver that has no inline sends answers 0. */
			rp->tx.max_inline =
				min(sizes[i], attr.cap.max_inline_data);
			return 0;
		}
		if (err == -ENOMEM)
			break;
	}
	return -ENOMEM;
}

static int fidfd_qp_create_verbs(struct fidfd_rdma_path *rp)
{
	struct ib_device *ibdev = fidfd_rdma_dev(rp);
	int err;

	rp->tx.max_sge = fidfd_device_verbs_sges(ibdev);
	err = fidfd_qp_create_inline(rp, fidfd_device_verbs_depth(ibdev),
				     rp->tx.max_sge);
	if (!err)
		fidfd_verbs_start(rp);
	return err;
}

/**
 * fidfd_qp_create() - create a path's QP, and post its first buffers
 * @rp: the path
 *
 * The context's first QP brings its PD and CQ with it. After a failure the path
 * is torn down as usual.
 *
 * Context: The path's setup work, without the progress lock.
 * Return: 0, -EADDRNOTAVAIL if the cm id is on another device than the context,
 *	-ENOMEM, or -ECONNRESET if a post fails.
 */
int fidfd_qp_create(struct fidfd_rdma_path *rp)
{
	struct fidfd_rdma *rdma = fidfd_rdma_of(rp);
	int err;

	if (rp->cm.id->device != rdma->pd.ibdev)
		return -EADDRNOTAVAIL;
	rp->iwarp = rdma_protocol_iwarp(rdma->pd.ibdev, rp->cm.id->port_num);
	rp->path.local_acks = rp->iwarp;
	/* A bare frame needs an immediate, which iWARP lacks. */
	rp->path.can_bare = !rp->iwarp;
	/*
	 * On an adapter, more SGEs would double the send queue's size. On rxe they
	 * cost nothing, and a registration costs a round trip.
	 */
	rp->tx.max_sge = rdma->pd.ibdev->ops.driver_id == RDMA_DRIVER_RXE ?
				 FIDFD_MAX_SGE :
				 1;
	rp->path.software = ib_uses_virt_dma(rdma->pd.ibdev);

	mutex_lock(&rdma->setup);
	err = fidfd_pd_alloc(&rdma->pd) ?: fidfd_rdma_cq_join(rp);
	mutex_unlock(&rdma->setup);
	if (err)
		return err;
	if (fidfd_path_is_verbs(&rp->path))
		return fidfd_qp_create_verbs(rp);
	return fidfd_qp_create_inline(rp, FIDFD_MAX_BUFFERS, 1) ?:
		       fidfd_frames_start(rp);
}

/**
 * fidfd_qp_destroy() - destroy a path's QP, if it has one
 * @rp: the path
 *
 * The QP is not drained: destroying it is what stops the device. If that fails,
 * @rp->remains is blocked, and takes the buffers and MRs into quarantine with
 * the QP.
 *
 * Context: May sleep. Without the progress lock, once the path is down and its
 *	cm id is destroyed.
 */
void fidfd_qp_destroy(struct fidfd_rdma_path *rp)
{
	fidfd_teardown_init(&rp->remains, fidfd_rdma_dev(rp));
	fidfd_teardown_qp(&rp->remains, rp->qp, NULL);
}
