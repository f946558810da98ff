// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A UD QP. Only kernel buffers are posted to it, in both directions. */
#include <linux/dma-mapping.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "core/addr.h"
#include "xprt/ud/ud.h"

#define FIDFD_UD_SENDS 64
#define FIDFD_UD_RECEIVES 256
#define FIDFD_UD_POLL_BATCH 8

/* Whatever our own MTU is: a datagram that does not fit would fail the QP. */
#define FIDFD_UD_BUFFER (sizeof(union rdma_network_hdr) + FIDFD_MAX_DATAGRAM)

/* Every send buffer has room for it, in place of the network header. */
#define FIDFD_UD_PREFIX sizeof(struct fidfd_ud_prefix)
static_assert(FIDFD_UD_PREFIX == FIDFD_TAG_PREFIX);

enum {
	FIDFD_UD_SEND_WR,
	FIDFD_UD_RECV_WR
};

struct fidfd_ud_buf {
	struct list_head node;
	void *data;
	struct fidfd_dma dma;
	struct fidfd_dest *dest;
	void *owner;
};

/* kmalloc() would round a buffer up to twice its size. */
static struct kmem_cache *fidfd_ud_cache;

int fidfd_ud_cache_init(void)
{
	fidfd_ud_cache = kmem_cache_create_usercopy(
		"fidfd_datagram", FIDFD_UD_BUFFER, dma_get_cache_alignment(),
		SLAB_HWCACHE_ALIGN | SLAB_ACCOUNT, 0, FIDFD_UD_BUFFER, NULL);
	return fidfd_ud_cache ? 0 : -ENOMEM;
}

void fidfd_ud_cache_exit(void)
{
	kmem_cache_destroy(fidfd_ud_cache);
}

static struct ib_device *fidfd_ud_dev(const struct fidfd_ud *ud)
{
	return ud->xprt->attachment.ibdev;
}

static struct fidfd_user *fidfd_ud_user(const struct fidfd_ud *ud)
{
	return ud->xprt->progress->domain->obj.fabric->user;
}

static struct fidfd_ud_buf *fidfd_ud_buf_alloc(struct fidfd_ud *ud,
					       enum dma_data_direction dir)
{
	struct fidfd_ud_buf *buf = kzalloc(sizeof(*buf), GFP_KERNEL_ACCOUNT);

	if (!buf)
		return NULL;
	/* Zeroed, since a device may leave part of the network header alone. */
	buf->data = kmem_cache_zalloc(fidfd_ud_cache, GFP_KERNEL);
	if (!buf->data)
		goto err_free;
	if (fidfd_dma_map(fidfd_ud_dev(ud), &buf->dma, buf->data,
			  FIDFD_UD_BUFFER, dir))
		goto err_free_data;
	ud->buffer_bytes += FIDFD_UD_BUFFER;
	return buf;

err_free_data:
	kmem_cache_free(fidfd_ud_cache, buf->data);
err_free:
	kfree(buf);
	return NULL;
}

static int fidfd_ud_buf_destroy(struct ib_device *ibdev, void *object)
{
	struct fidfd_ud_buf *buf = object;

	fidfd_dma_unmap(ibdev, &buf->dma);
	kmem_cache_free(fidfd_ud_cache, buf->data);
	kfree(buf);
	return 0;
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
		.lkey = ud->xprt->pd->local_dma_lkey,
	};
	struct ib_recv_wr wr = {
		.wr_id = FIDFD_UD_RECV_WR,
		.sg_list = &sge,
		.num_sge = 1,
	};

	fidfd_dma_to_device(fidfd_ud_dev(ud), &buf->dma, FIDFD_UD_BUFFER,
			    DMA_FROM_DEVICE);
	list_add_tail(&buf->node, &ud->receiving);
	if (ib_post_recv(ud->qp, &wr, NULL))
		ud->failed = true;
}

void *fidfd_ud_reserve(struct fidfd_ud *ud)
{
	struct fidfd_ud_buf *buf = fidfd_ud_oldest(&ud->spare);

	lockdep_assert_held(&ud->xprt->progress->lock);
	if (unlikely(!ud->qp || ud->failed))
		return ERR_PTR(-EAGAIN);
	if (likely(buf))
		return buf->data + FIDFD_UD_PREFIX;

	if (ud->send_buffers < FIDFD_UD_SENDS)
		buf = fidfd_ud_buf_alloc(ud, DMA_TO_DEVICE);
	if (!buf)
		return ERR_PTR(ud->send_buffers ? -EAGAIN : -ENOMEM);
	ud->send_buffers++;
	list_add(&buf->node, &ud->spare);
	return buf->data + FIDFD_UD_PREFIX;
}

int fidfd_ud_send(struct fidfd_ud *ud, struct fidfd_dest *dest,
		  const struct fidfd_datagram *dg, void *owner)
{
	struct fidfd_ud_buf *buf = fidfd_ud_oldest(&ud->spare);
	u32 skip = dest->prefixed ? 0 : FIDFD_UD_PREFIX;
	struct fidfd_ud_prefix *prefix = buf->data;
	struct ib_sge sge = {
		.addr = buf->dma.addr + skip,
		.length = FIDFD_UD_PREFIX + dg->len - skip,
		.lkey = ud->xprt->pd->local_dma_lkey,
	};
	/* UD has no empty request that could flush out unsignalled ones. */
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

	lockdep_assert_held(&ud->xprt->progress->lock);
	/* The device would drop it, and report success. */
	if (sge.length > dest->mtu)
		return -EMSGSIZE;
	if (dg->tagged && !dest->prefixed)
		return -EOPNOTSUPP;

	*prefix = (struct fidfd_ud_prefix){
		.flags = cpu_to_le64(dg->tagged ? FIDFD_UD_TAGGED : 0),
		.tag = cpu_to_le64(dg->tagged ? dg->tag : 0),
	};
	fidfd_dma_to_device(fidfd_ud_dev(ud), &buf->dma, skip + sge.length,
			    DMA_TO_DEVICE);
	/* A driver that raises a softirq then runs it here, not in a thread. */
	local_bh_disable();
	err = ib_post_send(ud->qp, &wr.wr, NULL);
	local_bh_enable();
	if (unlikely(err)) {
		fidfd_dma_to_cpu(fidfd_ud_dev(ud), &buf->dma, 0, DMA_TO_DEVICE);
		ud->failed = true;
		fidfd_progress_schedule(ud->xprt->progress, &ud->poll_work);
		return -EIO;
	}

	dest->refs++;
	buf->dest = dest;
	buf->owner = owner;
	list_move_tail(&buf->node, &ud->sending);
	return 0;
}

static void fidfd_ud_sent(struct fidfd_ud *ud, int err)
{
	struct fidfd_ud_buf *buf = fidfd_ud_oldest(&ud->sending);

	fidfd_dma_to_cpu(fidfd_ud_dev(ud), &buf->dma, 0, DMA_TO_DEVICE);
	list_move(&buf->node, &ud->spare);
	fidfd_dest_put(buf->dest);
	if (buf->owner)
		ud->ops->sent(buf->owner, err);
}

static union ib_gid fidfd_ud_source_port(const struct fidfd_ud *ud,
					 const struct ib_wc *wc,
					 const union rdma_network_hdr *hdr)
{
	union ib_gid gid;
	bool v4;

	if (!rdma_protocol_roce(fidfd_ud_dev(ud), ud->port_num))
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

/* False if the datagram is none of ours. */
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
	fidfd_dma_to_cpu(fidfd_ud_dev(ud), &buf->dma, len, DMA_FROM_DEVICE);
	if (len >= sizeof(*hdr) &&
	    (!ud->prefixed || fidfd_ud_strip_prefix(&dg))) {
		if (dg.has_data)
			dg.data = be32_to_cpu(wc->ex.imm_data);
		origin.port = fidfd_ud_source_port(ud, wc, hdr);
		fidfd_senders_name(&ud->senders, &origin, &dg.from);
		ud->ops->received(ud, &dg);
	}
	fidfd_ud_post_recv(ud, buf);
}

/* Each queue completes in order. A buffer whose receive failed stays listed. */
static void fidfd_ud_complete(struct fidfd_ud *ud, const struct ib_wc *wc)
{
	bool good = wc->status == IB_WC_SUCCESS;

	if (wc->wr_id == FIDFD_UD_SEND_WR)
		fidfd_ud_sent(ud, good ? 0 : -EIO);
	else if (good && !ud->failed)
		fidfd_ud_received(ud, wc);
	ud->failed |= !good;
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
		ud->failed = true;
	else if (n == ARRAY_SIZE(wcs) || ib_req_notify_cq(ud->cq, notify) > 0)
		fidfd_progress_schedule(ud->xprt->progress, work);
	ud->ops->writable(ud);
}

static void fidfd_ud_cq_event(struct ib_cq *cq, void *context)
{
	struct fidfd_ud *ud;

	rcu_read_lock();
	ud = fidfd_cq_context(cq);
	if (likely(ud))
		__fidfd_progress_schedule(ud->xprt->progress, &ud->poll_work,
					  true);
	rcu_read_unlock();
}

/* A QP that fails completes something in error, which is enough to know. */
static void fidfd_ud_async_event(struct ib_event *event, void *context)
{
}

static int fidfd_ud_create_qp(struct fidfd_ud *ud)
{
	struct ib_device *ibdev = fidfd_ud_dev(ud);
	const struct ib_cq_init_attr cq_attr = {
		.cqe = FIDFD_UD_SENDS + FIDFD_UD_RECEIVES,
		.comp_vector = fidfd_xprt_vector(ud->xprt),
	};
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_UD,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.port_num = ud->port_num,
		.event_handler = fidfd_ud_async_event,
		.cap = { .max_send_wr = FIDFD_UD_SENDS,
			 .max_recv_wr = FIDFD_UD_RECEIVES,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
	};
	struct fidfd_teardown td;
	struct ib_qp *qp;

	attr.send_cq = ib_create_cq(ibdev, fidfd_ud_cq_event,
				    fidfd_ud_async_event, ud, &cq_attr);
	if (IS_ERR(attr.send_cq))
		return -ENOMEM;
	attr.recv_cq = attr.send_cq;
	qp = ib_create_qp(ud->xprt->pd, &attr);
	if (IS_ERR(qp)) {
		fidfd_teardown_init(&td, ibdev);
		fidfd_teardown_qp(&td, NULL, attr.send_cq);
		fidfd_teardown_finish(&td);
		return -ENOMEM;
	}
	ud->cq = attr.send_cq;
	ud->qp = qp;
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
	for (i = 0; i < FIDFD_UD_RECEIVES && !ud->failed; i++) {
		buf = fidfd_ud_buf_alloc(ud, DMA_FROM_DEVICE);
		if (!buf)
			return -ENOMEM;
		fidfd_ud_post_recv(ud, buf);
	}
	return ud->failed ? -EIO : 0;
}

int fidfd_ud_open(struct fidfd_ud *ud)
{
	/*
	 * A key of its own keeps out what was meant for an earlier QP of this
	 * number. Zero means none to the cm, and the top bit "the sender's".
	 */
	struct fidfd_ud_id self = { .qkey = get_random_u32() >> 1 ?: 1 };
	int err;

	lockdep_assert_held(&ud->xprt->progress->lock);
	err = fidfd_user_charge(fidfd_ud_user(ud), FIDFD_RES_CHANNELS);
	if (err)
		return err;
	err = fidfd_ud_create_qp(ud);
	if (err) {
		fidfd_user_uncharge(fidfd_ud_user(ud), FIDFD_RES_CHANNELS);
		return err;
	}
	err = fidfd_ud_start_qp(ud, self.qkey);
	if (err) {
		fidfd_ud_close(ud, err);
		return err;
	}
	self.qpn = ud->qp->qp_num;
	fidfd_senders_tell(&ud->senders, self);
	return 0;
}

/* Destroying the QP is our drain, so the buffers go only after it. */
void fidfd_ud_close(struct fidfd_ud *ud, int err)
{
	struct fidfd_teardown td;
	struct fidfd_ud_buf *buf;

	lockdep_assert_held(&ud->xprt->progress->lock);
	if (!ud->qp)
		return;
	fidfd_senders_tell(&ud->senders, (struct fidfd_ud_id){});
	fidfd_teardown_init(&td, fidfd_ud_dev(ud));
	fidfd_teardown_qp(&td, ud->qp, ud->cq);
	fidfd_progress_cancel(ud->xprt->progress, &ud->poll_work);
	fidfd_user_uncharge(fidfd_ud_user(ud), FIDFD_RES_CHANNELS);
	ud->qp = NULL;
	ud->failed = false;

	while (!list_empty(&ud->sending))
		fidfd_ud_sent(ud, err);
	while ((buf = fidfd_ud_oldest(&ud->spare)))
		fidfd_ud_buf_free(ud, buf, &td);
	ud->send_buffers = 0;
	while ((buf = fidfd_ud_oldest(&ud->receiving))) {
		fidfd_dma_to_cpu(fidfd_ud_dev(ud), &buf->dma, 0,
				 DMA_FROM_DEVICE);
		fidfd_ud_buf_free(ud, buf, &td);
	}
	fidfd_teardown_finish(&td);
}

int fidfd_ud_place(struct fidfd_ud *ud, const struct fidfd_listener *port)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT };
	int mask, mtu;

	if (rdma_init_qp_attr(port->id, &attr, &mask))
		return -EADDRNOTAVAIL;
	mtu = fidfd_device_mtu(&ud->xprt->attachment, attr.port_num);
	if (mtu < 0)
		return mtu;
	ud->name = port->addr;
	ud->port_num = attr.port_num;
	ud->pkey_index = attr.pkey_index;
	ud->max_payload = min(mtu, FIDFD_MAX_DATAGRAM) -
			  (ud->prefixed ? FIDFD_UD_PREFIX : 0);
	return 0;
}

void fidfd_ud_init(struct fidfd_ud *ud, struct fidfd_xprt *xprt,
		   const struct fidfd_ud_ops *ops, bool prefixed)
{
	ud->xprt = xprt;
	ud->ops = ops;
	ud->prefixed = prefixed;
	fidfd_work_init(&ud->poll_work, fidfd_ud_poll_work);
	INIT_LIST_HEAD(&ud->receiving);
	INIT_LIST_HEAD(&ud->sending);
	INIT_LIST_HEAD(&ud->spare);
	fidfd_senders_init(&ud->senders);
}
