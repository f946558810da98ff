// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The UD transport: its operations tables, and a context's one QP. Only kernel
 * buffers are posted, in both directions. lookup.c finds a peer's QP, and
 * senders.c remembers the peers that have looked ours up. The device, the PD
 * and the listener come from rdma/.
 */
#include <linux/random.h>
#include <linux/slab.h>

#include "core/addr.h"
#include "xprt/rdma/errors.h"
#include "xprt/rdma/listener.h"
#include "xprt/rdma/private_data.h"
#include "xprt/rdma/quarantine.h"
#include "xprt/ud/buffer.h"
#include "xprt/ud/lookup.h"
#include "xprt/ud/ud.h"

#define FIDFD_UD_SENDS 64
#define FIDFD_UD_RECEIVES 256
#define FIDFD_UD_POLL_BATCH 8

/*
 * Every send buffer begins with room for a prefix, whether or not it is sent.
 */
#define FIDFD_UD_PREFIX sizeof(struct fidfd_ud_prefix)
static_assert(FIDFD_UD_PREFIX == FIDFD_TAG_PREFIX);

enum {
	FIDFD_UD_SEND_WR,
	FIDFD_UD_RECV_WR
};

static bool fidfd_ud_running(const struct fidfd_ud *ud)
{
	return ud->dx.state == FIDFD_DATAGRAMS_RUNNING;
}

static struct fidfd_user *fidfd_ud_user(const struct fidfd_ud *ud)
{
	return ud->dx.xprt.progress->domain->obj.fabric->user;
}

static struct fidfd_ud_buf *fidfd_ud_buf_alloc(struct fidfd_ud *ud,
					       enum dma_data_direction dir)
{
	struct fidfd_ud_buf *buf = fidfd_ud_buf_create(ud->pd.ibdev, dir);

	if (buf)
		ud->buffer_bytes += FIDFD_UD_BUFFER;
	return buf;
}

static void fidfd_ud_buf_free(struct fidfd_ud *ud, struct fidfd_ud_buf *buf,
			      struct fidfd_teardown *td)
{
	list_del(&buf->node);
	ud->buffer_bytes -= FIDFD_UD_BUFFER;
	fidfd_teardown_add(td, fidfd_ud_buf_destroy, buf);
}

static struct fidfd_ud_buf *fidfd_ud_oldest(struct list_head *list)
{
	return list_first_entry_or_null(list, struct fidfd_ud_buf, node);
}

static void fidfd_ud_post_recv(struct fidfd_ud *ud, struct fidfd_ud_buf *buf)
{
	struct ib_sge sge = {
		.addr = buf->dma.addr,
		.length = FIDFD_UD_BUFFER,
		.lkey = ud->pd.ibpd->local_dma_lkey,
	};
	struct ib_recv_wr wr = {
		.wr_id = FIDFD_UD_RECV_WR,
		.sg_list = &sge,
		.num_sge = 1,
	};

	fidfd_dma_to_device(ud->pd.ibdev, &buf->dma, FIDFD_UD_BUFFER,
			    DMA_FROM_DEVICE);
	list_add_tail(&buf->node, &ud->receiving);
	ud->dx.xprt.counts->work_requests++;
	if (ib_post_recv(ud->qp, &wr, NULL))
		ud->dx.state = FIDFD_DATAGRAMS_FAILED;
}

static void *fidfd_ud_reserve(struct fidfd_xprt *xprt)
{
	struct fidfd_ud *ud = to_ud(xprt);
	struct fidfd_ud_buf *buf = fidfd_ud_oldest(&ud->free);

	lockdep_assert_held(&xprt->progress->lock);
	if (unlikely(!fidfd_ud_running(ud)))
		return ERR_PTR(-EAGAIN);
	if (likely(buf))
		return buf->data + FIDFD_UD_PREFIX;

	if (ud->send_buffers < FIDFD_UD_SENDS)
		buf = fidfd_ud_buf_alloc(ud, DMA_TO_DEVICE);
	if (!buf)
		return ERR_PTR(ud->send_buffers ? -EAGAIN : -ENOMEM);
	ud->send_buffers++;
	list_add(&buf->node, &ud->free);
	return buf->data + FIDFD_UD_PREFIX;
}

static int fidfd_ud_send(struct fidfd_xprt *xprt, struct fidfd_dest *to,
			 const struct fidfd_datagram *dg, void *owner)
{
	struct fidfd_ud_dest *dest = to_ud_dest(to);
	struct fidfd_ud *ud = to_ud(xprt);
	struct fidfd_ud_buf *buf = fidfd_ud_oldest(&ud->free);
	u32 skip = dest->prefixed ? 0 : FIDFD_UD_PREFIX;
	struct fidfd_ud_prefix *prefix = buf->data;
	struct ib_sge sge = {
		.addr = buf->dma.addr + skip,
		.length = FIDFD_UD_PREFIX + dg->len - skip,
		.lkey = ud->pd.ibpd->local_dma_lkey,
	};
	/* Signal every send: UD has no probe to complete unsignalled ones. */
	struct ib_ud_wr wr = {
		.wr.wr_id = FIDFD_UD_SEND_WR,
		.wr.sg_list = &sge,
		.wr.num_sge = !!sge.length,
		.wr.opcode = dg->has_data ? IB_WR_SEND_WITH_IMM : IB_WR_SEND,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.ex.imm_data = cpu_to_be32(dg->data),
		.ah = dest->ah,
		.remote_qpn = dest->peer.qpn,
		.remote_qkey = dest->peer.qkey,
	};
	int err;

	lockdep_assert_held(&xprt->progress->lock);
	/* The device would drop it, and report success. */
	if (sge.length > dest->mtu)
		return -EMSGSIZE;
	if (dg->tagged && !dest->prefixed)
		return -EOPNOTSUPP;

	*prefix = (struct fidfd_ud_prefix){
		.flags = cpu_to_le64(dg->tagged ? FIDFD_UD_TAGGED : 0),
		.tag = cpu_to_le64(dg->tagged ? dg->tag : 0),
	};
	fidfd_dma_to_device(ud->pd.ibdev, &buf->dma, skip + sge.length,
			    DMA_TO_DEVICE);
	/* If the driver raises a softirq, it runs here and not in ksoftirqd. */
	local_bh_disable();
	err = ib_post_send(ud->qp, &wr.wr, NULL);
	local_bh_enable();
	if (unlikely(err)) {
		fidfd_dma_to_cpu(ud->pd.ibdev, &buf->dma, 0, DMA_TO_DEVICE);
		ud->dx.state = FIDFD_DATAGRAMS_FAILED;
		fidfd_progress_schedule(ud->dx.xprt.progress, &ud->poll_work);
		return -EIO;
	}

	dest->refs++;
	buf->dest = to;
	buf->owner = owner;
	list_move_tail(&buf->node, &ud->sending);
	xprt->counts->device_bytes +=
		sizeof(union rdma_network_hdr) + sge.length;
	xprt->counts->work_requests++;
	return -EINPROGRESS;
}

static void fidfd_ud_sent(struct fidfd_ud *ud, int err)
{
	struct fidfd_ud_buf *buf = fidfd_ud_oldest(&ud->sending);

	fidfd_dma_to_cpu(ud->pd.ibdev, &buf->dma, 0, DMA_TO_DEVICE);
	list_move(&buf->node, &ud->free);
	fidfd_dest_put(buf->dest);
	if (buf->owner)
		ud->dx.upcalls->sent(buf->owner, err);
}

static union ib_gid fidfd_ud_source_port(const struct fidfd_ud *ud,
					 const struct ib_wc *wc,
					 const union rdma_network_hdr *hdr)
{
	union ib_gid gid;
	bool v4;

	if (!rdma_protocol_roce(ud->pd.ibdev, ud->port_num))
		return wc->wc_flags & IB_WC_GRH ? hdr->ibgrh.sgid :
						  fidfd_lid_as_gid(wc->slid);

	/* RoCE always has the header, but bnxt_re reports neither flag. */
	if (wc->wc_flags & IB_WC_WITH_NETWORK_HDR_TYPE)
		v4 = wc->network_hdr_type == RDMA_NETWORK_IPV4;
	else
		v4 = ib_get_rdma_header_version(hdr) == 4;
	if (!v4)
		return hdr->ibgrh.sgid;
	ipv6_addr_set_v4mapped(hdr->roce4grh.saddr, (struct in6_addr *)&gid);
	return gid;
}

/* Moves the prefix into @dg. Returns false if the prefix is malformed. */
static bool fidfd_ud_strip_prefix(struct fidfd_datagram *dg)
{
	const struct fidfd_ud_prefix *prefix = dg->payload;

	if (dg->len < sizeof(*prefix) ||
	    (le64_to_cpu(prefix->flags) & ~FIDFD_UD_TAGGED))
		return false;
	dg->tagged = prefix->flags;
	dg->tag = dg->tagged ? le64_to_cpu(prefix->tag) : 0;
	dg->payload += sizeof(*prefix);
	dg->len -= sizeof(*prefix);
	return true;
}

static void fidfd_ud_received(struct fidfd_ud *ud, const struct ib_wc *wc)
{
	struct fidfd_ud_buf *buf = fidfd_ud_oldest(&ud->receiving);
	u32 len = min_t(u32, wc->byte_len, FIDFD_UD_BUFFER);
	union rdma_network_hdr *hdr = buf->data;
	struct fidfd_origin origin = { .qpn = wc->src_qp & IB_QPN_MASK };
	struct fidfd_datagram dg = {
		.payload = hdr + 1,
		.len = len - sizeof(*hdr),
		.has_data = wc->wc_flags & IB_WC_WITH_IMM,
	};

	list_del(&buf->node);
	fidfd_dma_to_cpu(ud->pd.ibdev, &buf->dma, len, DMA_FROM_DEVICE);
	if (len >= sizeof(*hdr) &&
	    (!ud->dx.tagged || fidfd_ud_strip_prefix(&dg))) {
		if (dg.has_data)
			dg.data = be32_to_cpu(wc->ex.imm_data);
		origin.port = fidfd_ud_source_port(ud, wc, hdr);
		fidfd_senders_name(&ud->senders, &origin, &dg.from);
		ud->dx.upcalls->received(&ud->dx.xprt, &dg);
	}
	fidfd_ud_post_recv(ud, buf);
}

/* Tells the user of the first hardware error of each QP. */
static void fidfd_ud_report(struct fidfd_ud *ud, struct fidfd_hw_error hw)
{
	if (!hw.source || ud->reported)
		return;
	ud->reported = true;
	ud->dx.upcalls->failed(&ud->dx.xprt, hw);
}

static noinline void fidfd_ud_wc_failed(struct fidfd_ud *ud,
					const struct ib_wc *wc)
{
	fidfd_hw_note_wc(&ud->errors, wc);
	fidfd_ud_report(ud, ud->errors.completion);
	if (wc->wr_id == FIDFD_UD_SEND_WR)
		fidfd_ud_sent(ud, -EIO);
	ud->dx.state = FIDFD_DATAGRAMS_FAILED;
}

/* Each queue completes in order. A buffer whose receive failed stays listed. */
static void fidfd_ud_complete(struct fidfd_ud *ud, const struct ib_wc *wc)
{
	if (unlikely(wc->status != IB_WC_SUCCESS))
		fidfd_ud_wc_failed(ud, wc);
	else if (wc->wr_id == FIDFD_UD_SEND_WR)
		fidfd_ud_sent(ud, 0);
	else if (fidfd_ud_running(ud))
		fidfd_ud_received(ud, wc);
}

static void fidfd_ud_poll_work(struct fidfd_work *work)
{
	const int notify = IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS;
	struct fidfd_ud *ud = container_of(work, struct fidfd_ud, poll_work);
	struct ib_wc wcs[FIDFD_UD_POLL_BATCH];
	int i, n;

	n = ib_poll_cq(ud->cq, ARRAY_SIZE(wcs), wcs);
	for (i = 0; i < n; i++)
		fidfd_ud_complete(ud, &wcs[i]);
	if (n < 0)
		ud->dx.state = FIDFD_DATAGRAMS_FAILED;
	else if (n == ARRAY_SIZE(wcs) || ib_req_notify_cq(ud->cq, notify) > 0)
		fidfd_progress_schedule(ud->dx.xprt.progress, work);
	ud->dx.upcalls->writable(&ud->dx.xprt);
}

static void fidfd_ud_cq_event(struct ib_cq *cq, void *context)
{
	struct fidfd_ud *ud;

	rcu_read_lock();
	ud = fidfd_cq_handler_context(cq);
	if (likely(ud)) {
		atomic64_inc(&ud->dx.xprt.counts->interrupts);
		__fidfd_progress_schedule(ud->dx.xprt.progress, &ud->poll_work,
					  true);
	}
	rcu_read_unlock();
}

/* The user then stops the queue, and that reports the event. */
static void fidfd_ud_error_work(struct fidfd_work *work)
{
	struct fidfd_ud *ud = container_of(work, struct fidfd_ud, error_work);

	ud->dx.state = FIDFD_DATAGRAMS_FAILED;
	fidfd_ud_poll_work(&ud->poll_work);
}

static void fidfd_ud_async_event(struct ib_event *event, void *context)
{
	struct fidfd_ud *ud;

	rcu_read_lock();
	ud = fidfd_event_context(event);
	if (ud && fidfd_hw_note_async(&ud->errors, event))
		fidfd_progress_schedule(ud->dx.xprt.progress, &ud->error_work);
	rcu_read_unlock();
}

static int fidfd_ud_create_qp(struct fidfd_ud *ud)
{
	struct ib_device *ibdev = ud->pd.ibdev;
	const struct ib_cq_init_attr cq_attr = {
		.cqe = FIDFD_UD_SENDS + FIDFD_UD_RECEIVES,
		.comp_vector = fidfd_pd_vector(&ud->pd),
	};
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_UD,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.port_num = ud->port_num,
		.event_handler = fidfd_ud_async_event,
		.qp_context = ud,
		.cap = { .max_send_wr = FIDFD_UD_SENDS,
			 .max_recv_wr = FIDFD_UD_RECEIVES,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
	};
	struct fidfd_teardown td;
	struct ib_qp *qp;

	ud->errors = (struct fidfd_hw_errors){};
	ud->reported = false;
	attr.send_cq = ib_create_cq(ibdev, fidfd_ud_cq_event,
				    fidfd_ud_async_event, ud, &cq_attr);
	if (IS_ERR(attr.send_cq))
		return -ENOMEM;
	attr.recv_cq = attr.send_cq;
	qp = ib_create_qp(ud->pd.ibpd, &attr);
	if (IS_ERR(qp)) {
		fidfd_teardown_init(&td, ibdev);
		fidfd_teardown_qp(&td, NULL, attr.send_cq);
		fidfd_teardown_finish(&td);
		return -ENOMEM;
	}
	ud->cq = attr.send_cq;
	ud->qp = qp;
	ud->dx.state = FIDFD_DATAGRAMS_RUNNING;
	return 0;
}

static int fidfd_ud_start_qp(struct fidfd_ud *ud, u32 qkey)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.pkey_index = ud->pkey_index,
		.port_num = ud->port_num,
		.qkey = qkey,
	};
	struct fidfd_ud_buf *buf;
	unsigned int i;

	if (ib_modify_qp(ud->qp, &attr,
			 IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT |
				 IB_QP_QKEY))
		return -EIO;
	attr.qp_state = IB_QPS_RTR;
	if (ib_modify_qp(ud->qp, &attr, IB_QP_STATE))
		return -EIO;
	attr.qp_state = IB_QPS_RTS;
	if (ib_modify_qp(ud->qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN))
		return -EIO;

	ib_req_notify_cq(ud->cq, IB_CQ_NEXT_COMP);
	for (i = 0; i < FIDFD_UD_RECEIVES && fidfd_ud_running(ud); i++) {
		buf = fidfd_ud_buf_alloc(ud, DMA_FROM_DEVICE);
		if (!buf)
			return -ENOMEM;
		fidfd_ud_post_recv(ud, buf);
	}
	return fidfd_ud_running(ud) ? 0 : -EIO;
}

/* The device may use the buffers until the QP is destroyed, so they go last. */
static void fidfd_ud_stop(struct fidfd_xprt *xprt, int err)
{
	struct fidfd_ud *ud = to_ud(xprt);
	struct fidfd_teardown td;
	struct fidfd_ud_buf *buf;

	lockdep_assert_held(&xprt->progress->lock);
	if (!ud->qp)
		return;
	fidfd_senders_set_self(&ud->senders, (struct fidfd_ud_id){});
	fidfd_teardown_init(&td, ud->pd.ibdev);
	fidfd_teardown_qp(&td, ud->qp, ud->cq);
	fidfd_progress_cancel(ud->dx.xprt.progress, &ud->poll_work);
	fidfd_progress_cancel(ud->dx.xprt.progress, &ud->error_work);
	fidfd_ud_report(ud, ud->errors.async);
	fidfd_user_uncharge(fidfd_ud_user(ud), FIDFD_RES_PATHS);
	ud->qp = NULL;
	ud->dx.state = FIDFD_DATAGRAMS_STOPPED;

	while (!list_empty(&ud->sending))
		fidfd_ud_sent(ud, err);
	while ((buf = fidfd_ud_oldest(&ud->free)))
		fidfd_ud_buf_free(ud, buf, &td);
	ud->send_buffers = 0;
	while ((buf = fidfd_ud_oldest(&ud->receiving))) {
		fidfd_dma_to_cpu(ud->pd.ibdev, &buf->dma, 0, DMA_FROM_DEVICE);
		fidfd_ud_buf_free(ud, buf, &td);
	}
	fidfd_teardown_finish(&td);
}

static int fidfd_ud_start(struct fidfd_xprt *xprt)
{
	struct fidfd_ud *ud = to_ud(xprt);
	/*
	 * A random Q_Key keeps out datagrams for an earlier QP of this number.
	 * To the cm zero means none, and the top bit means "use the sender's".
	 */
	struct fidfd_ud_id self = { .qkey = get_random_u32() >> 1 ?: 1 };
	int err;

	lockdep_assert_held(&xprt->progress->lock);
	err = fidfd_user_charge(fidfd_ud_user(ud), FIDFD_RES_PATHS);
	if (err)
		return err;
	err = fidfd_ud_create_qp(ud);
	if (err) {
		fidfd_user_uncharge(fidfd_ud_user(ud), FIDFD_RES_PATHS);
		return err;
	}
	err = fidfd_ud_start_qp(ud, self.qkey);
	if (err) {
		fidfd_ud_stop(xprt, err);
		return err;
	}
	self.qpn = ud->qp->qp_num;
	fidfd_senders_set_self(&ud->senders, self);
	return 0;
}

/* Takes the name, port and partition from the listener, which may close later. */
static int fidfd_ud_place(struct fidfd_ud *ud)
{
	const struct fidfd_listener *listener = ud->dx.listener;
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT };
	int mask, mtu;

	/*
	 * The binding stays while we hold the device: rdma_cm learns of a
	 * removal only after we have let go. A loopback name has none.
	 */
	if (!listener->binding)
		return -ENODEV;
	if (rdma_init_qp_attr(listener->binding, &attr, &mask))
		return -EADDRNOTAVAIL;
	mtu = fidfd_device_mtu(&ud->pd.attachment, attr.port_num);
	if (mtu < 0)
		return mtu;
	ud->name = listener->addr;
	ud->port_num = attr.port_num;
	ud->pkey_index = attr.pkey_index;
	ud->dx.max_payload = min(mtu, FIDFD_MAX_DATAGRAM) -
			     (ud->dx.tagged ? FIDFD_UD_PREFIX : 0);
	return 0;
}

static int fidfd_ud_open(struct fidfd_xprt *xprt)
{
	struct fidfd_ud *ud = to_ud(xprt);
	int err = fidfd_pd_open(&ud->pd, xprt);

	if (err)
		return err;
	err = fidfd_pd_alloc(&ud->pd) ?: fidfd_ud_place(ud);
	if (err)
		fidfd_pd_close(&ud->pd);
	return err;
}

static void fidfd_ud_close(struct fidfd_xprt *xprt)
{
	fidfd_pd_close(&to_ud(xprt)->pd);
}

static u64 fidfd_ud_buffer_bytes(const struct fidfd_xprt *xprt)
{
	return to_ud(xprt)->buffer_bytes;
}

static bool fidfd_ud_drained(const struct fidfd_xprt *xprt)
{
	return list_empty(&to_ud(xprt)->sending);
}

static bool fidfd_ud_next_caller(struct fidfd_xprt *xprt,
				 struct fidfd_addr *name, u64 *id)
{
	struct fidfd_ud_id claimed;

	if (!fidfd_senders_next(&to_ud(xprt)->senders, name, &claimed))
		return false;
	*id = fidfd_ud_id_pack(claimed);
	return true;
}

/*
 * Answers a peer's lookup. The peer is recorded before the answer leaves, so
 * its name is known before any of its datagrams arrives. The cm id is of no
 * further use, and the error makes the cm destroy it.
 */
static int fidfd_ud_answer(struct fidfd_listener *listener,
			   struct rdma_cm_id *id,
			   const struct rdma_conn_param *request)
{
	struct fidfd_ud *ud =
		to_ud(fidfd_listener_xprt(listener, &fidfd_ud_xprt));
	struct fidfd_private_data pdata, answer = {
		.code = FIDFD_REJECT_NONE,
		.len = 1,
		.data[0] = ud->dx.tagged ? FIDFD_UD_PREFIXED : FIDFD_UD_BARE,
	};
	struct rdma_conn_param param = {
		.private_data = &answer,
		.private_data_len = FIDFD_PRIVATE_DATA_HEAD + answer.len,
	};
	enum fidfd_reject_reason reason;
	struct fidfd_ud_id self;
	u8 version;

	reason = fidfd_senders_admit(&ud->senders, id, request, &pdata, &self);
	if (reason != FIDFD_REJECT_NONE) {
		fidfd_cm_refuse(id, reason, NULL, 0);
		return -EALREADY;
	}
	ud->dx.upcalls->looked_up(&ud->dx.xprt);

	version = min_t(u8, pdata.version_max, FIDFD_WIRE_VERSION);
	fidfd_private_data_stamp(&answer, version, version);
	param.qp_num = self.qpn;
	param.qkey = self.qkey;
	/* If the answer is lost, the peer's cm asks again. */
	rdma_accept(id, &param);
	return -EALREADY;
}

static int fidfd_ud_listener_event(struct rdma_cm_id *id,
				   struct rdma_cm_event *event)
{
	return fidfd_listener_event(id, event, fidfd_ud_answer);
}

static void *fidfd_ud_bind(struct fidfd_listener *listener,
			   struct fidfd_addr *addr,
			   const struct fidfd_domain *domain)
{
	static const struct fidfd_listener_type type = {
		.handler = fidfd_ud_listener_event,
		.ps = RDMA_PS_UDP,
		.qp_type = IB_QPT_UD,
	};

	return fidfd_cm_bind(listener, &type, addr, domain);
}

static struct fidfd_xprt *fidfd_ud_create(void)
{
	struct fidfd_ud *ud = kzalloc(sizeof(*ud), GFP_KERNEL_ACCOUNT);

	if (!ud)
		return NULL;
	ud->dx.xprt.ops = &fidfd_ud_xprt;
	fidfd_work_init(&ud->poll_work, fidfd_ud_poll_work);
	fidfd_work_init(&ud->error_work, fidfd_ud_error_work);
	INIT_LIST_HEAD(&ud->receiving);
	INIT_LIST_HEAD(&ud->sending);
	INIT_LIST_HEAD(&ud->free);
	fidfd_senders_init(&ud->senders);
	return &ud->dx.xprt;
}

static void fidfd_ud_destroy(struct fidfd_xprt *xprt)
{
	struct fidfd_ud *ud = to_ud(xprt);

	fidfd_senders_destroy(&ud->senders);
	kfree(ud);
}

static const struct fidfd_datagram_ops fidfd_ud_datagram_ops = {
	.start = fidfd_ud_start,
	.stop = fidfd_ud_stop,
	.reserve = fidfd_ud_reserve,
	.send = fidfd_ud_send,
	.drained = fidfd_ud_drained,

	.lookup_start = fidfd_lookup_start,
	.lookup_result = fidfd_lookup_result,
	.lookup_end = fidfd_lookup_end,
	.dest_put = fidfd_dest_put,
	.next_caller = fidfd_ud_next_caller,
};

const struct fidfd_xprt_ops fidfd_ud_xprt = {
	.transport = FIDFD_TRANSPORT_UD,
	.create = fidfd_ud_create,
	.destroy = fidfd_ud_destroy,
	.open = fidfd_ud_open,
	.close = fidfd_ud_close,
	.buffer_bytes = fidfd_ud_buffer_bytes,
	.reaches = fidfd_cm_reaches,

	.bind = fidfd_ud_bind,
	.listen = fidfd_cm_listen,
	.unbind = fidfd_cm_unbind,

	.datagram = &fidfd_ud_datagram_ops,
};
