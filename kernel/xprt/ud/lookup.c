// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * From a peer's name to a destination, by rdma_cm's service ID resolution. The
 * cm's handler takes each step itself, without the progress lock.
 */
#include <linux/slab.h>
#include <rdma/ib_sa.h>

#include "core/addr.h"
#include "xprt/rdma/errors.h"
#include "xprt/rdma/private_data.h"
#include "xprt/ud/lookup.h"
#include "xprt/ud/ud.h"

/**
 * struct fidfd_ud_lookup - one lookup and its answer
 * @head: the public part
 * @id: its cm id, destroyed by @teardown
 * @teardown: frees the lookup
 * @self: our QP, as it was when the lookup began
 * @port: the port of our name
 * @lock: guards the next four against the cm's handler
 * @work: scheduled with the answer; NULL once the lookup has ended
 * @err: -EINPROGRESS until the answer. With 0, the rest is valid and fixed.
 * @errors: what the cm has said, if @err is a failure
 * @ah_attr: the route to the peer; holds a reference to its source GID
 * @peer: the QP that was found
 * @prefixed: as in struct fidfd_ud_dest
 * @mtu: likewise
 */
struct fidfd_ud_lookup {
	struct fidfd_lookup head;
	struct rdma_cm_id *id;
	struct work_struct teardown;
	struct fidfd_ud_id self;
	__be16 port;
	spinlock_t lock; /* see above */
	struct fidfd_work *work;
	int err;
	struct fidfd_hw_errors errors;
	struct rdma_ah_attr ah_attr;
	struct fidfd_ud_id peer;
	bool prefixed;
	u32 mtu;
};

static struct fidfd_ud_lookup *to_ud_lookup(struct fidfd_lookup *head)
{
	return container_of(head, struct fidfd_ud_lookup, head);
}

static int fidfd_lookup_step_ms(const struct fidfd_xprt *xprt)
{
	return jiffies_to_msecs(4 * fidfd_tick(xprt->progress->domain));
}

/*
 * Sends the request, which also tells the peer how to recognize our datagrams.
 */
static int fidfd_lookup_ask(struct fidfd_ud_lookup *lookup,
			    struct rdma_cm_id *id)
{
	struct sa_path_rec *rec = id->route.path_rec;
	struct fidfd_ud_private_data ud = {
		.qpn = cpu_to_le32(lookup->self.qpn),
		.qkey = cpu_to_le32(lookup->self.qkey),
	};
	struct fidfd_private_data pdata = {
		.code = FIDFD_SERVICE_DGRAM,
		.len = sizeof(ud),
		.port = lookup->port,
	};
	struct rdma_conn_param param = {
		.private_data = &pdata,
		.private_data_len = FIDFD_PRIVATE_DATA_HEAD + sizeof(ud),
	};
	union ib_gid origin = rec->sgid;

	/* Within an InfiniBand subnet, packets have no GRH. */
	if (!sa_path_is_roce(rec) && !rec->hop_limit)
		origin = fidfd_lid_as_gid(be32_to_cpu(sa_path_get_slid(rec)));
	memcpy(ud.origin, origin.raw, sizeof(ud.origin));
	memcpy(pdata.data, &ud, sizeof(ud));
	fidfd_private_data_stamp(&pdata, FIDFD_WIRE_VERSION_MIN,
				 FIDFD_WIRE_VERSION);
	return rdma_connect_locked(id, &param);
}

static int fidfd_lookup_answered(struct fidfd_ud_lookup *lookup,
				 const struct rdma_cm_event *event)
{
	const struct rdma_ud_param *found = &event->param.ud;
	struct fidfd_private_data pdata;
	int err;

	if (event->status < 0)
		return -ETIMEDOUT;
	/* Both kinds of parameters begin with the private data. */
	err = fidfd_private_data_parse(&pdata, &event->param.conn);
	if (event->event == RDMA_CM_EVENT_UNREACHABLE)
		return err == -EPROTONOSUPPORT ? err : -ECONNREFUSED;
	if (err)
		return err;
	if (pdata.code != FIDFD_REJECT_NONE || !pdata.len ||
	    pdata.data[0] > FIDFD_UD_PREFIXED)
		return -EPROTO;

	/* A datagram of ours must not pass for management or multicast. */
	if (found->qp_num < 2 || found->qp_num >= IB_MULTICAST_QPN ||
	    found->qkey > S32_MAX)
		return -EPROTO;
	lookup->peer = (struct fidfd_ud_id){ found->qp_num, found->qkey };
	lookup->prefixed = pdata.data[0] == FIDFD_UD_PREFIXED;
	lookup->mtu =
		max(ib_mtu_enum_to_int(lookup->id->route.path_rec->mtu), 0);
	return 0;
}

/* Returns -EINPROGRESS if another event is to come. */
static int fidfd_lookup_step(struct fidfd_ud_lookup *lookup,
			     struct rdma_cm_id *id,
			     const struct rdma_cm_event *event)
{
	int err;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		err = rdma_resolve_route(
			id, fidfd_lookup_step_ms(lookup->head.xprt));
		return err ? -EHOSTUNREACH : -EINPROGRESS;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		err = fidfd_lookup_ask(lookup, id);
		return err ? -EHOSTUNREACH : -EINPROGRESS;
	case RDMA_CM_EVENT_ESTABLISHED:
	case RDMA_CM_EVENT_UNREACHABLE:
		return fidfd_lookup_answered(lookup, event);
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return -EHOSTUNREACH;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return -ENODEV;
	default:
		return -EINPROGRESS;
	}
}

static int fidfd_lookup_event(struct rdma_cm_id *id,
			      struct rdma_cm_event *event)
{
	struct fidfd_ud_lookup *lookup = id->context;
	int err = fidfd_lookup_step(lookup, id, event);

	if (err == -EINPROGRESS)
		return 0;
	spin_lock(&lookup->lock);
	if (lookup->work && lookup->err == -EINPROGRESS) {
		if (!err)
			rdma_copy_ah_attr(&lookup->ah_attr,
					  &event->param.ud.ah_attr);
		fidfd_hw_note_cm(&lookup->errors, id, event);
		lookup->err = err;
		fidfd_progress_schedule(lookup->head.xprt->progress,
					lookup->work);
	}
	spin_unlock(&lookup->lock);
	return 0;
}

static void fidfd_lookup_teardown(struct work_struct *work)
{
	struct fidfd_ud_lookup *lookup =
		container_of(work, struct fidfd_ud_lookup, teardown);

	rdma_destroy_id(lookup->id);
	kfree(lookup);
}

/**
 * fidfd_lookup_end() - abandon or finish a lookup, and free it
 * @head: the lookup
 *
 * Allowed at any stage. The work item is not scheduled once this has returned.
 *
 * Context: Needs the progress lock.
 */
void fidfd_lookup_end(struct fidfd_lookup *head)
{
	struct fidfd_ud_lookup *lookup = to_ud_lookup(head);

	spin_lock(&lookup->lock);
	lookup->work = NULL;
	spin_unlock(&lookup->lock);
	rdma_destroy_ah_attr(&lookup->ah_attr);
	queue_work(fidfd_cm_wq, &lookup->teardown);
}

/**
 * fidfd_lookup_start() - start looking for a peer's QP
 * @xprt: the transport context
 * @to: the peer's name
 * @work: scheduled when there is an answer, good or bad
 *
 * Context: Needs the progress lock.
 * Return: the lookup, for fidfd_lookup_end(); or ERR_PTR(-ENOMEM); or
 *	ERR_PTR(-EHOSTUNREACH), also while our QP is stopped.
 */
struct fidfd_lookup *fidfd_lookup_start(struct fidfd_xprt *xprt,
					const struct fidfd_addr *to,
					struct fidfd_work *work)
{
	struct fidfd_ud *ud = to_ud(xprt);
	struct net *net = fidfd_xprt_net(xprt);
	struct fidfd_addr from = ud->name;
	struct sockaddr_storage src, dst;
	struct fidfd_ud_lookup *lookup;

	if (!ud->qp || fidfd_addr_is_any_or_loopback(to))
		return ERR_PTR(-EHOSTUNREACH);
	lookup = kzalloc(sizeof(*lookup), GFP_KERNEL_ACCOUNT);
	if (!lookup)
		return ERR_PTR(-ENOMEM);
	lookup->id = rdma_create_id(net, fidfd_lookup_event, lookup,
				    RDMA_PS_UDP, IB_QPT_UD);
	if (IS_ERR(lookup->id)) {
		kfree(lookup);
		return ERR_PTR(-ENOMEM);
	}
	INIT_WORK(&lookup->teardown, fidfd_lookup_teardown);
	spin_lock_init(&lookup->lock);
	lookup->head.xprt = xprt;
	/* It changes only under the progress lock, which we hold. */
	lookup->self = ud->senders.self;
	lookup->port = from.port;
	lookup->work = work;
	lookup->err = -EINPROGRESS;
	if (xprt->tos >= 0)
		rdma_set_service_type(lookup->id, xprt->tos);

	/* The listener has the port of our name, so use any other. */
	from.port = 0;
	fidfd_addr_to_sockaddr(&from, &src);
	fidfd_addr_to_sockaddr(to, &dst);
	if (rdma_resolve_addr(lookup->id, (struct sockaddr *)&src,
			      (struct sockaddr *)&dst,
			      fidfd_lookup_step_ms(lookup->head.xprt))) {
		/* No event will come. Answer like one, so that it is explained. */
		lookup->err = -EHOSTUNREACH;
		fidfd_progress_schedule(xprt->progress, work);
	}
	return &lookup->head;
}

/**
 * fidfd_lookup_result() - make a destination from a lookup's answer
 * @head: the lookup
 *
 * Context: Needs the progress lock.
 * Return: a destination with one reference, or an ERR_PTR: -EINPROGRESS while
 *	there is no answer.
 */
struct fidfd_dest *fidfd_lookup_result(struct fidfd_lookup *head)
{
	struct fidfd_ud_lookup *lookup = to_ud_lookup(head);
	struct ib_pd *pd = to_ud(head->xprt)->pd.ibpd;
	struct fidfd_ud_dest *dest;
	int err;

	spin_lock(&lookup->lock);
	err = lookup->err;
	spin_unlock(&lookup->lock);
	if (err && err != -EINPROGRESS)
		head->hw = fidfd_hw_explain(head->xprt, &lookup->errors, err);
	if (err)
		return ERR_PTR(err);
	/* Our address may have moved to another device. */
	if (lookup->id->device != pd->device)
		return ERR_PTR(-EADDRNOTAVAIL);

	dest = kmalloc(sizeof(*dest), GFP_KERNEL_ACCOUNT);
	if (!dest)
		return ERR_PTR(-ENOMEM);
	dest->ah =
		rdma_create_ah(pd, &lookup->ah_attr, RDMA_CREATE_AH_SLEEPABLE);
	if (IS_ERR(dest->ah)) {
		err = PTR_ERR(dest->ah) == -ENOMEM ? -ENOMEM : -EHOSTUNREACH;
		kfree(dest);
		return ERR_PTR(err);
	}
	dest->dest.xprt = head->xprt;
	dest->dest.id = fidfd_ud_id_pack(lookup->peer);
	dest->peer = lookup->peer;
	dest->mtu = lookup->mtu;
	dest->prefixed = lookup->prefixed;
	dest->refs = 1;
	return &dest->dest;
}

/**
 * fidfd_dest_put() - drop a reference to a destination
 * @head: the destination
 *
 * Context: Needs the progress lock; may sleep.
 */
void fidfd_dest_put(struct fidfd_dest *head)
{
	struct fidfd_ud_dest *dest = to_ud_dest(head);

	if (--dest->refs)
		return;
	rdma_destroy_ah(dest->ah, RDMA_DESTROY_AH_SLEEPABLE);
	kfree(dest);
}
