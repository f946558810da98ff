// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Setting an RC path up through rdma_cm, and tearing it down. The cm's handler
 * only records each event and schedules a work item. It never takes the
 * progress lock, so cm calls, which may wait for the handler, can be made under
 * it. Steps that take firmware commands run on workqueues, without that lock.
 */
#include <linux/log2.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>
#include <rdma/ib_cm.h>

#include "compat.h"
#include "core/addr.h"
#include "core/fault_inject.h"
#include "xprt/rdma/buffers.h"
#include "xprt/rdma/cm.h"
#include "xprt/rdma/compat.h"
#include "xprt/rdma/cq.h"
#include "xprt/rdma/disconnect.h"
#include "xprt/rdma/errors.h"
#include "xprt/rdma/listener.h"
#include "xprt/rdma/mr.h"
#include "xprt/rdma/private_data.h"
#include "xprt/rdma/qp.h"
#include "xprt/rdma/tclass.h"

#define FIDFD_CONNECT_GRACE (2 * HZ)
#define FIDFD_RETRY_COUNT 6 /* rxe takes 7 to mean for ever */
/* All tries then take about a second, after which another rail is tried. */
#define FIDFD_RAIL_ACK_TIMEOUT 15
/* How long an orderly disconnect waits for the peer's answer. */
#define FIDFD_DISCONNECT_WAIT (HZ / 5)
/* That of a verbs peer comes only when its program disconnects too. */
#define FIDFD_VERBS_DISCONNECT_WAIT (HZ / 50)
/* As in the verbs provider: for ever, every 0.64 ms. */
#define FIDFD_VERBS_RNR_RETRY 7
#define FIDFD_VERBS_RNR_TIMER IB_RNR_TIMER_000_64

enum {
	FIDFD_CM_ADDR = BIT(0),
	FIDFD_CM_ROUTE = BIT(1),
	FIDFD_CM_ESTABLISHED = BIT(2),
	FIDFD_CM_FAILED = BIT(3),
	FIDFD_CM_ABANDONED = BIT(4),
	FIDFD_CM_DESTROYED = BIT(5),
};

/*
 * One try takes 4.096 us << n. Choose n so that all take half of peer_timeout, or
 * all of it for a path that cannot be replaced.
 */
static u8 fidfd_ack_timeout(const struct fidfd_path *path)
{
	const struct fidfd_domain *domain = path->xprt->progress->domain;
	u8 n = ilog2(fidfd_peer_timeout(domain) * (USEC_PER_SEC / 64));

	if (fidfd_path_is_verbs(path))
		return n + 2;
	return domain->rails ? min_t(u8, n, FIDFD_RAIL_ACK_TIMEOUT) : n;
}

/* For resolving an address or a route. */
static unsigned long fidfd_resolve_ms(const struct fidfd_xprt *xprt)
{
	return jiffies_to_msecs(4 * fidfd_tick(xprt->progress->domain));
}

/* Returns the FIDFD_CM_* bit for an event, or a negative errno. */
static int fidfd_cm_classify(struct fidfd_rdma_path *rp,
			     const struct rdma_cm_event *event)
{
	/* Only the answer to our connect brings private data that is new. */
	bool answer = rp->cm.awaits_answer;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return FIDFD_CM_ADDR;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return FIDFD_CM_ROUTE;
	case RDMA_CM_EVENT_ESTABLISHED:
		rp->cm.awaits_answer = false;
		if (!answer)
			return FIDFD_CM_ESTABLISHED;
		return fidfd_private_data_acceptance(&rp->path, &event->param.conn) ?:
			       FIDFD_CM_ESTABLISHED;
	case RDMA_CM_EVENT_REJECTED:
		rp->cm.awaits_answer = false;
		rp->path.accepted = false;
		/* iWARP gives an errno. */
		rp->path.no_listener = event->status <= 0 ||
				       event->status ==
					       IB_CM_REJ_INVALID_SERVICE_ID;
		complete(&rp->cm.disconnected);
		return answer ? fidfd_path_rejection(&rp->path,
						     &event->param.conn) :
				-ECONNRESET;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return -EHOSTUNREACH;
	case RDMA_CM_EVENT_UNREACHABLE:
		return -ETIMEDOUT;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return -ENODEV;
	case RDMA_CM_EVENT_DISCONNECTED:
		complete(&rp->cm.disconnected);
		fallthrough;
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return -ECONNRESET;
	default:
		return 0;
	}
}

/* Records an FIDFD_CM_* bit or a negative errno. Returns true for an errno. */
static bool fidfd_cm_record(struct fidfd_rdma_path *rp, int what)
{
	lockdep_assert_held(&rp->cm.lock);
	if (what < 0)
		rp->cm.error = rp->cm.error ?: what;
	rp->cm.events |= what < 0 ? FIDFD_CM_FAILED : what;
	if (rp->path.xprt)
		fidfd_progress_schedule(rp->path.xprt->progress, &rp->cm.work);
	return what < 0;
}

static int fidfd_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct fidfd_rdma_path *rp = id->context;
	int destroy = 0;

	fidfd_hw_note_cm(&rp->path.hw, id, event);
	spin_lock(&rp->cm.lock);
	if (fidfd_cm_record(rp, fidfd_cm_classify(rp, event)) &&
	    !rp->path.xprt && !rp->cm.claimed) {
		/*
		 * No user has taken this request, so none would destroy its id
		 * for a device that is going. Let the cm destroy it.
		 */
		rp->cm.id = NULL;
		destroy = -ECONNRESET;
	}
	spin_unlock(&rp->cm.lock);
	return destroy;
}

/*
 * Waits for the setup work of a connect. rdma_connect() is interrupted only if it
 * is stuck for FIDFD_CONNECT_GRACE, because siw destroys its listener when a
 * connection closes before it has been accepted.
 */
static void fidfd_cm_cancel_connect(struct fidfd_rdma_path *rp)
{
	long grace;

	spin_lock(&rp->cm.lock);
	rp->cm.events |= FIDFD_CM_ABANDONED;
	grace = rp->cm.connect_task ?
			rp->cm.connect_since + FIDFD_CONNECT_GRACE - jiffies :
			0;
	spin_unlock(&rp->cm.lock);
	if (grace > 0)
		wait_var_event_timeout(&rp->cm.connect_task,
				       !READ_ONCE(rp->cm.connect_task), grace);

	spin_lock(&rp->cm.lock);
	if (rp->cm.connect_task)
		send_sig(SIGKILL, rp->cm.connect_task, true);
	spin_unlock(&rp->cm.lock);
	cancel_work_sync(&rp->cm.setup);
}

/*
 * Stops the QP, and gives the peer time to stop its own, so that no packet is on
 * its way when either is destroyed. A link that has failed is not waited for.
 */
static void fidfd_cm_disconnect(struct fidfd_rdma_path *rp)
{
	unsigned long wait = fidfd_path_is_verbs(&rp->path) ?
				     FIDFD_VERBS_DISCONNECT_WAIT :
				     FIDFD_DISCONNECT_WAIT;
	int err = rp->path.error;

	/* On iWARP, an orderly close would wait for the peer. */
	if (rp->qp && !rp->iwarp && !rdma_disconnect(rp->cm.id) &&
	    rp->path.established && (err == -ECONNRESET || err == -ECANCELED) &&
	    !fidfd_path_port_is_down(&rp->path))
		wait_for_completion_timeout(&rp->cm.disconnected, wait);
	/* iWARP's cm holds the QP, so the id goes first. */
	rdma_destroy_id(rp->cm.id);
}

/*
 * Runs on a workqueue, without the progress lock, since all of this may block.
 */
static void fidfd_cm_teardown(struct work_struct *work)
{
	struct fidfd_rdma_path *rp =
		container_of(work, struct fidfd_rdma_path, cm.teardown);

	/* A peer that the program has accepted is to be connected, if briefly. */
	if (rp->cm.accepts)
		flush_work(&rp->cm.setup);
	else
		fidfd_cm_cancel_connect(rp);
	if (rp->cm.id && !fidfd_disconnect_later(rp->cm.id))
		fidfd_cm_disconnect(rp);
	fidfd_qp_destroy(rp);

	/* fidfd_cm_work() takes this lock before it frees the path. */
	spin_lock(&rp->cm.lock);
	fidfd_cm_record(rp, FIDFD_CM_DESTROYED);
	spin_unlock(&rp->cm.lock);
}

static struct fidfd_user *fidfd_cm_user(const struct fidfd_rdma_path *rp)
{
	return rp->path.xprt->progress->domain->obj.fabric->user;
}

static void fidfd_cm_free_path(struct fidfd_rdma_path *rp)
{
	struct fidfd_xprt *xprt = rp->path.xprt;

	fidfd_mrs_destroy(rp);
	if (rp->cm.charged)
		fidfd_user_uncharge(fidfd_cm_user(rp), FIDFD_RES_PATHS);
	xprt->upcalls->down(&rp->path);
	fidfd_progress_cancel(xprt->progress, &rp->cm.work);
	fidfd_buffers_destroy(rp);
	fidfd_teardown_finish(&rp->remains);
	kfree(rp);
}

static int fidfd_cm_make_qp(struct fidfd_rdma_path *rp)
{
	struct fidfd_domain *domain = rp->path.xprt->progress->domain;
	int err = fidfd_user_charge_path(fidfd_cm_user(rp));
	struct mem_cgroup *memcg;
	unsigned int nth;

	if (err)
		return err;
	rp->cm.charged = true;
	rdma_set_ack_timeout(rp->cm.id, fidfd_ack_timeout(&rp->path));
	if (fidfd_path_is_verbs(&rp->path))
		rdma_set_min_rnr_timer(rp->cm.id, FIDFD_VERBS_RNR_TIMER);

	nth = fidfd_fault_inject_begin();
	memcg = fidfd_mem_charge_to(domain->mem);
	err = fidfd_qp_create(rp);
	set_active_memcg(memcg);
	fidfd_fault_inject_end(nth);
	return err;
}

/* Completes our private data, and returns its length. */
static u8 fidfd_cm_sign(const struct fidfd_rdma_path *rp,
			struct fidfd_private_data *pdata)
{
	const struct fidfd_rdma *rdma = fidfd_rdma_of(rp);
	kuid_t uid = rdma->xprt.progress->domain->uid;

	if (!rp->cm.accepts)
		fidfd_private_data_stamp(pdata, FIDFD_WIRE_VERSION_MIN,
					 FIDFD_WIRE_VERSION);
	/* Such a request has its resume port there. */
	if (pdata->code != FIDFD_SERVICE_MSG || !fidfd_has_replay(pdata))
		pdata->uid = cpu_to_le32(from_kuid(&init_user_ns, uid));
	if (rdma->pd.registrar &&
	    (le16_to_cpu(pdata->features) & FIDFD_WIRE_DIRECT))
		pdata->features |= cpu_to_le16(rdma->xprt.grants);
	if (rp->cm.accepts && fidfd_has_replay(pdata))
		return sizeof(struct fidfd_acceptance);
	return FIDFD_PRIVATE_DATA_HEAD + pdata->len;
}

/* Fills in what connecting and accepting have in common. */
static void fidfd_cm_describe(const struct fidfd_rdma_path *rp,
			      struct fidfd_private_data *pdata,
			      struct rdma_conn_param *param)
{
	const struct fidfd_verbs_private_data *plain = (void *)pdata;
	const struct ib_device_attr *attr = &fidfd_rdma_dev(rp)->attrs;
	bool verbs = fidfd_path_is_verbs(&rp->path);

	*param = (struct rdma_conn_param){
		.private_data = pdata,
		.private_data_len = verbs ? sizeof(plain->len) + plain->len :
					    fidfd_cm_sign(rp, pdata),
		.initiator_depth =
			min_t(int, rp->cm.reads, attr->max_qp_init_rd_atom),
		.responder_resources =
			min_t(int, rp->cm.peer_reads, attr->max_qp_rd_atom),
		.retry_count = FIDFD_RETRY_COUNT,
		/* In our own protocol, credit ensures that a buffer is posted. */
		.rnr_retry_count = verbs ? FIDFD_VERBS_RNR_RETRY :
					   FIDFD_RETRY_COUNT,
	};
}

/* siw waits in rdma_connect() until TCP has connected, or for a signal. */
static int fidfd_cm_send_request(struct fidfd_rdma_path *rp)
{
	struct fidfd_private_data pdata = rp->path.pdata;
	struct rdma_conn_param param;
	bool abandoned;
	int err;

	fidfd_cm_describe(rp, &pdata, &param);

	allow_kernel_signal(SIGKILL);
	spin_lock(&rp->cm.lock);
	memset(&rp->path.pdata, 0, sizeof(rp->path.pdata));
	rp->cm.awaits_answer = true;
	rp->cm.connect_task = current;
	rp->cm.connect_since = jiffies;
	abandoned = rp->cm.events & FIDFD_CM_ABANDONED;
	spin_unlock(&rp->cm.lock);

	err = abandoned ? 0 : rdma_connect(rp->cm.id, &param);

	spin_lock(&rp->cm.lock);
	/* The barrier is the one that wake_up_var() asks for. */
	smp_store_mb(rp->cm.connect_task, NULL);
	wake_up_var(&rp->cm.connect_task);
	spin_unlock(&rp->cm.lock);
	disallow_signal(SIGKILL);
	return !err || err == -ECONNREFUSED ? err : -EHOSTUNREACH;
}

/* Accepts, or refuses if making the QP has failed with @err. */
static int fidfd_cm_send_answer(struct fidfd_rdma_path *rp, int err)
{
	struct rdma_conn_param param;

	fidfd_cm_describe(rp, &rp->cm.answer.pdata, &param);
	rdma_lock_handler(rp->cm.id);
	if (err)
		fidfd_path_refuse(&rp->path, rp->cm.id, FIDFD_REJECT_BUSY, NULL,
				  0);
	else if (fidfd_accept_in_class(rp->cm.id, &param, rp->path.xprt->tos))
		err = -ECONNRESET;
	rp->path.accepted = !err;
	rdma_unlock_handler(rp->cm.id);
	return err;
}

static void fidfd_cm_setup(struct work_struct *work)
{
	struct fidfd_rdma_path *rp =
		container_of(work, struct fidfd_rdma_path, cm.setup);
	int err = fidfd_cm_make_qp(rp);

	if (rp->cm.accepts)
		err = fidfd_cm_send_answer(rp, err);
	else if (!err)
		err = fidfd_cm_send_request(rp);
	if (!err)
		return;
	spin_lock(&rp->cm.lock);
	fidfd_cm_record(rp, err);
	spin_unlock(&rp->cm.lock);
}

static void fidfd_cm_take_features(struct fidfd_rdma_path *rp)
{
	u16 features = le16_to_cpu(rp->path.pdata.features);

	rp->solicits = features & FIDFD_WIRE_SOLICITS;
	if (features & FIDFD_WIRE_DIRECT)
		rp->path.grants = features & FIDFD_WIRE_GRANTS;
	/* Only the peer's module could tell us that a WRITE has arrived. */
	if (rp->iwarp)
		rp->path.grants &= ~FIDFD_WIRE_GRANTS_WRITE;
}

/* Takes the next step of connecting or accepting, if its event has come. */
static int fidfd_cm_advance(struct fidfd_rdma_path *rp, unsigned int events)
{
	struct fidfd_xprt *xprt = rp->path.xprt;
	int err = 0;

	if (rp->path.state == FIDFD_PATH_UP ||
	    rp->path.state == FIDFD_PATH_DOWN || !(events & rp->cm.awaited))
		return 0;
	if (fidfd_rdma_inject_cut(rp, FIDFD_CUT_CONNECTING))
		return 0;

	if (rp->cm.awaited == FIDFD_CM_ADDR) {
		rp->cm.awaited = FIDFD_CM_ROUTE;
		fidfd_addr_from_sockaddr(&rp->path.local,
					 &rp->cm.id->route.addr.src_addr);
		if (xprt->tos >= 0)
			rdma_set_service_type(rp->cm.id, xprt->tos);
		if (rdma_resolve_route(rp->cm.id, fidfd_resolve_ms(xprt)))
			err = -EHOSTUNREACH;
	} else if (rp->cm.awaited == FIDFD_CM_ROUTE) {
		rp->cm.awaited = FIDFD_CM_ESTABLISHED;
		queue_work(fidfd_connect_wq, &rp->cm.setup);
	} else {
		/* iWARP's cm may have changed the source port in connecting. */
		if (rp->path.state == FIDFD_PATH_CONNECTING)
			fidfd_addr_from_sockaddr(
				&rp->path.local,
				&rp->cm.id->route.addr.src_addr);
		rp->path.state = FIDFD_PATH_UP;
		rp->path.established = true;
		rp->path.silent_ticks = 0;
		if (!fidfd_path_is_verbs(&rp->path))
			fidfd_cm_take_features(rp);
		err = xprt->upcalls->up(&rp->path);
		if (!err)
			fidfd_rdma_cq_start(rp);
	}
	return err;
}

static void fidfd_cm_work(struct fidfd_work *work)
{
	struct fidfd_rdma_path *rp =
		container_of(work, struct fidfd_rdma_path, cm.work);
	unsigned int events;
	int err, cm_error;

	spin_lock(&rp->cm.lock);
	events = rp->cm.events;
	cm_error = rp->cm.error;
	spin_unlock(&rp->cm.lock);

	if (events & FIDFD_CM_DESTROYED) {
		/* The CQ may still hold completions that name its slot. */
		if (rp->cq)
			fidfd_rdma_drain(rp);
		else if (rp->path.xprt->upcalls->may_end(&rp->path))
			fidfd_cm_free_path(rp);
		return;
	}
	err = fidfd_cm_advance(rp, events);
	if (err) {
		fidfd_rdma_fail(rp, err);
	} else if (events & FIDFD_CM_FAILED) {
		if (rp->path.state == FIDFD_PATH_UP)
			fidfd_rdma_fail_later(rp, cm_error);
		else
			fidfd_rdma_fail(rp, cm_error);
	}
}

/**
 * fidfd_rdma_answered() - check whether the peer has accepted
 * @path: the path
 *
 * Context: Process context. Takes the cm lock.
 * Return: true once the cm has reported it, even if ->up() is yet to be called.
 */
bool fidfd_rdma_answered(struct fidfd_path *path)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);
	bool answered;

	spin_lock(&rp->cm.lock);
	answered = rp->cm.events & FIDFD_CM_ESTABLISHED;
	spin_unlock(&rp->cm.lock);
	return answered;
}

static struct fidfd_rdma_path *
fidfd_cm_alloc_path(const struct fidfd_xprt_ops *ops)
{
	struct fidfd_rdma_path *rp = kzalloc(sizeof(*rp), GFP_KERNEL_ACCOUNT);

	if (!rp)
		return NULL;
	rp->path.ops = ops;
	fidfd_work_init(&rp->cm.work, fidfd_cm_work);
	INIT_WORK(&rp->cm.setup, fidfd_cm_setup);
	INIT_WORK(&rp->cm.teardown, fidfd_cm_teardown);
	spin_lock_init(&rp->cm.lock);
	INIT_LIST_HEAD(&rp->tx.sending);
	init_completion(&rp->cm.disconnected);
	INIT_LIST_HEAD(&rp->tx.unconfirmed);
	INIT_LIST_HEAD(&rp->tx.free);
	INIT_LIST_HEAD(&rp->rx.confirm_node);
	INIT_LIST_HEAD(&rp->rx.posted);
	INIT_LIST_HEAD(&rp->drain_node);
	INIT_LIST_HEAD(&rp->mr_node);
	INIT_LIST_HEAD(&rp->busy_mrs);
	INIT_LIST_HEAD(&rp->idle_mrs);
	rp->cm.reads = fidfd_path_is_verbs(&rp->path) ? U8_MAX :
							FIDFD_PATH_TRANSFERS;
	rp->cm.peer_reads = rp->cm.reads;
	rp->path.connect_ticks = FIDFD_TIMEOUT_TICKS - 1;
	return rp;
}

/**
 * fidfd_rdma_connect() - start a path to a peer
 * @xprt: the transport context
 * @from: our address, or all zero to let the route choose. Only the verbs protocol
 *	uses its port, which must be free.
 * @to: the peer's name
 * @pdata: our private data; the magic, versions and uid are filled in here
 *
 * Context: Needs the progress lock.
 * Return: the path, which ends in ->down() whatever goes wrong; or NULL for
 *	want of memory.
 */
struct fidfd_path *fidfd_rdma_connect(struct fidfd_xprt *xprt,
				      const struct fidfd_addr *from,
				      const struct fidfd_addr *to,
				      const struct fidfd_private_data *pdata)
{
	struct net *net = fidfd_xprt_net(xprt);
	struct sockaddr_storage src, dst;
	struct fidfd_rdma_path *rp;
	struct rdma_cm_id *id;

	lockdep_assert_held(&xprt->progress->lock);
	rp = fidfd_cm_alloc_path(xprt->ops);
	if (!rp)
		return NULL;
	id = rdma_create_id(net, fidfd_cm_event, rp, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id)) {
		kfree(rp);
		return NULL;
	}
	rp->path.xprt = xprt;
	rp->cm.id = id;
	rp->path.pdata = *pdata;
	rp->path.peer = *to;
	rp->path.state = FIDFD_PATH_CONNECTING;
	rp->cm.awaited = FIDFD_CM_ADDR;

	/*
	 * The path gets its own port, so that it can outlive the listener. A verbs peer
	 * has only that port to know us by.
	 */
	rp->path.local = *from;
	if (!fidfd_path_is_verbs(&rp->path))
		rp->path.local.port = 0;
	fidfd_addr_to_sockaddr(&rp->path.local, &src);
	fidfd_addr_to_sockaddr(to, &dst);
	if (fidfd_addr_is_any_or_loopback(to) ||
	    rdma_resolve_addr(id,
			      fidfd_addr_is_any(from) ? NULL :
							(struct sockaddr *)&src,
			      (struct sockaddr *)&dst, fidfd_resolve_ms(xprt)))
		fidfd_rdma_fail(rp, -EHOSTUNREACH);
	return &rp->path;
}

/* Returns the service that a request is for, or 0 with the @reason to refuse it. */
static enum fidfd_service
fidfd_cm_service(const struct fidfd_listener *listener,
		 const struct rdma_conn_param *param,
		 struct fidfd_private_data *pdata,
		 enum fidfd_reject_reason *reason)
{
	u32 protocols = READ_ONCE(listener->protocols);
	int err;

	if ((protocols & FIDFD_LISTEN_VERBS) &&
	    !fidfd_private_data_verbs((void *)pdata, param))
		return FIDFD_SERVICE_VERBS;
	err = fidfd_private_data_parse(pdata, param);
	*reason = err == -EPROTONOSUPPORT ? FIDFD_REJECT_VERSION :
					    FIDFD_REJECT_SERVICE;
	if (err || !fidfd_listener_serves(listener, pdata->code) ||
	    (protocols & FIDFD_LISTEN_NO_NATIVE) ||
	    !param->responder_resources || !param->initiator_depth)
		return 0;
	return listener->service;
}

/* Makes a path for a request, or returns NULL with the @reason to refuse it. */
static struct fidfd_rdma_path *
fidfd_cm_new_request(const struct fidfd_listener *listener,
		     struct rdma_cm_id *id, const struct rdma_conn_param *param,
		     enum fidfd_reject_reason *reason)
{
	struct fidfd_private_data pdata;
	struct fidfd_rdma_path *rp;
	enum fidfd_service service;

	service = fidfd_cm_service(listener, param, &pdata, reason);
	if (!service)
		return NULL;
	*reason = FIDFD_REJECT_BUSY;
	rp = fidfd_cm_alloc_path(fidfd_device_xprt(service));
	if (!rp)
		return NULL;

	rp->cm.id = id;
	rp->path.pdata = pdata;
	/* The cm has already turned these to our point of view. */
	rp->cm.reads = min(rp->cm.reads, param->initiator_depth);
	rp->cm.peer_reads = min(rp->cm.peer_reads, param->responder_resources);
	rp->path.device = id->device->index;
	fidfd_addr_from_sockaddr(&rp->path.local, &id->route.addr.src_addr);
	/* iWARP's port mapper may have put another port on the wire. */
	rp->path.local.port = listener->addr.port;
	fidfd_addr_from_sockaddr(&rp->path.peer, &id->route.addr.dst_addr);
	if (service != FIDFD_SERVICE_VERBS && pdata.port)
		rp->path.peer.port = pdata.port;
	id->context = rp;
	id->event_handler = fidfd_cm_event;
	return rp;
}

static int fidfd_cm_request(struct fidfd_listener *listener,
			    struct rdma_cm_id *id,
			    const struct rdma_conn_param *param)
{
	enum fidfd_reject_reason reason;
	struct fidfd_rdma_path *rp;

	rp = fidfd_cm_new_request(listener, id, param, &reason);
	if (rp)
		reason = listener->request(listener, &rp->path);
	if (reason == FIDFD_REJECT_NONE)
		return 0;
	if (rp)
		fidfd_path_refuse(&rp->path, id, reason, rp->path.pdata.data,
				  rp->path.refusal_len);
	else
		fidfd_cm_refuse(id, reason, NULL, 0);
	kfree(rp);
	return -ECONNREFUSED;
}

static int fidfd_cm_listener_event(struct rdma_cm_id *id,
				   struct rdma_cm_event *event)
{
	return fidfd_listener_event(id, event, fidfd_cm_request);
}

/**
 * fidfd_rdma_bind() - reserve an address for RC connections
 * @listener: the listener
 * @addr: the address; a port of 0 is replaced by a free one
 * @domain: if not NULL, @addr must be on its device
 *
 * Context: May sleep; needs no progress lock.
 * Return: as for fidfd_cm_bind().
 */
void *fidfd_rdma_bind(struct fidfd_listener *listener, struct fidfd_addr *addr,
		      const struct fidfd_domain *domain)
{
	static const struct fidfd_listener_type type = {
		.handler = fidfd_cm_listener_event,
		.ps = RDMA_PS_TCP,
		.qp_type = IB_QPT_RC,
	};

	return fidfd_cm_bind(listener, &type, addr, domain);
}

/* Takes a request's id away from the handler; NULL if it was withdrawn. */
static struct rdma_cm_id *fidfd_cm_claim(struct fidfd_rdma_path *rp,
					 struct fidfd_xprt *xprt)
{
	struct rdma_cm_id *id;

	spin_lock(&rp->cm.lock);
	rp->cm.claimed = true;
	rp->path.xprt = xprt;
	id = rp->cm.id;
	spin_unlock(&rp->cm.lock);
	return id;
}

/**
 * fidfd_rdma_reject() - refuse a request and free it
 * @path: a request that a listener's user has kept
 * @reason: the reject reason for the peer
 * @data: the user's data for the peer
 * @len: bytes of @data, at most what its protocol carries
 *
 * Context: May sleep; needs no progress lock.
 */
void fidfd_rdma_reject(struct fidfd_path *path, enum fidfd_reject_reason reason,
		       const void *data, u8 len)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);
	struct rdma_cm_id *id = fidfd_cm_claim(rp, NULL);

	if (id) {
		rdma_lock_handler(id);
		fidfd_path_refuse(path, id, reason, data, len);
		rdma_unlock_handler(id);
		rdma_destroy_id(id);
	}
	kfree(rp);
}

/**
 * fidfd_rdma_accept() - accept a request
 * @path: a request that a listener's user has kept
 * @xprt: the open transport context that it joins
 * @answer: our private data; the magic, version, code and uid are filled in
 *	here, and features that the peer lacks are cleared
 *
 * The path ends in ->down(), whatever goes wrong. If no QP can be created, the
 * peer is refused with FIDFD_REJECT_BUSY.
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_accept(struct fidfd_path *path, struct fidfd_xprt *xprt,
		       const struct fidfd_private_data *answer)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);
	u8 version = min_t(u8, path->pdata.version_max, FIDFD_WIRE_VERSION);
	struct rdma_cm_id *id = fidfd_cm_claim(rp, xprt);

	path->state = FIDFD_PATH_ACCEPTING;
	rp->cm.accepts = true;
	rp->cm.awaited = FIDFD_CM_ESTABLISHED;
	if (!id) {
		fidfd_rdma_fail(rp, rp->cm.error);
		return;
	}
	rp->cm.answer = (struct fidfd_acceptance){ *answer, path->ticket };
	if (!fidfd_path_is_verbs(path)) {
		fidfd_private_data_stamp(&rp->cm.answer.pdata, version,
					 version);
		rp->cm.answer.pdata.code = FIDFD_REJECT_NONE;
		rp->cm.answer.pdata.features &= path->pdata.features;
	}
	queue_work(fidfd_connect_wq, &rp->cm.setup);
}
