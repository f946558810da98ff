// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Setting a channel up and tearing it down. The cm's handler only records what
 * it is told and kicks a job, so that cm calls may be made under the engine.
 */
#include <linux/log2.h>
#include <linux/moduleparam.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "core/addr.h"
#include "xprt/rdma/path.h"

#define FIDFD_MAX_READS 16
#define FIDFD_CALL_GRACE (2 * HZ)
#define FIDFD_RETRY_COUNT 6 /* rxe takes 7 to mean for ever */

enum {
	FIDFD_CM_ADDR = BIT(0),
	FIDFD_CM_ROUTE = BIT(1),
	FIDFD_CM_ESTABLISHED = BIT(2),
	FIDFD_CM_FAILED = BIT(3),
	FIDFD_CM_ABANDONED = BIT(4),
	FIDFD_CM_DESTROYED = BIT(5),
};

static unsigned int peer_timeout = 10;

static int fidfd_set_timeout(const char *val, const struct kernel_param *kp)
{
	return param_set_uint_minmax(val, kp, 1, 3600);
}

static const struct kernel_param_ops fidfd_timeout_ops = {
	.set = fidfd_set_timeout,
	.get = param_get_uint,
};
module_param_cb(peer_timeout, &fidfd_timeout_ops, &peer_timeout, 0644);
MODULE_PARM_DESC(
	peer_timeout,
	"Seconds within which a vanished peer is reported (1-3600, default 10)");

unsigned long fidfd_tick(void)
{
	return READ_ONCE(peer_timeout) * HZ / FIDFD_TIMEOUT_TICKS;
}

/* 4.096 us << n for each try: all of them take about half the time-out. */
static u8 fidfd_ack_timeout(void)
{
	return ilog2(READ_ONCE(peer_timeout) * (USEC_PER_SEC / 64));
}

/* Returns the FIDFD_CM_* bit for an event, or a negative errno. */
static int fidfd_cm_classify(struct fidfd_path *path,
			     const struct rdma_cm_event *event)
{
	/* Only the answer to a connect has a hello that is news. */
	bool answer = path->awaits_answer;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return FIDFD_CM_ADDR;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return FIDFD_CM_ROUTE;
	case RDMA_CM_EVENT_ESTABLISHED:
		path->awaits_answer = false;
		if (!answer)
			return FIDFD_CM_ESTABLISHED;
		return fidfd_private_data_parse(&path->pdata, &event->param.conn) ?:
			       FIDFD_CM_ESTABLISHED;
	case RDMA_CM_EVENT_REJECTED:
		path->awaits_answer = false;
		return answer ? fidfd_private_data_rejection(
					&path->pdata, &event->param.conn) :
				-ECONNRESET;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return -EHOSTUNREACH;
	case RDMA_CM_EVENT_UNREACHABLE:
		return -ETIMEDOUT;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return -ENODEV;
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_DISCONNECTED:
		return -ECONNRESET;
	default:
		return 0;
	}
}

/* Records an FIDFD_CM_* bit or a negative errno; true for the latter. */
static bool fidfd_cm_record(struct fidfd_path *path, int what)
{
	lockdep_assert_held(&path->cm_lock);
	if (what < 0)
		path->cm_error = path->cm_error ?: what;
	path->cm_events |= what < 0 ? FIDFD_CM_FAILED : what;
	if (path->xprt)
		fidfd_progress_schedule(path->xprt->progress, &path->cm_work);
	return what < 0;
}

static int fidfd_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct fidfd_path *path = id->context;
	int destroy = 0;

	spin_lock(&path->cm_lock);
	if (fidfd_cm_record(path, fidfd_cm_classify(path, event)) &&
	    !path->xprt && !path->claimed) {
		/* A request that nobody has taken must not hold up a removal. */
		path->id = NULL;
		destroy = -ECONNRESET;
	}
	spin_unlock(&path->cm_lock);
	return destroy;
}

/*
 * Only a call that is stuck is interrupted: siw destroys its listener when a
 * connection closes before it has been accepted.
 */
static void fidfd_cm_end_call(struct fidfd_path *path)
{
	long grace;

	spin_lock(&path->cm_lock);
	path->cm_events |= FIDFD_CM_ABANDONED;
	grace = path->caller ? path->called_at + FIDFD_CALL_GRACE - jiffies : 0;
	spin_unlock(&path->cm_lock);
	if (grace > 0)
		wait_var_event_timeout(&path->caller, !READ_ONCE(path->caller),
				       grace);

	spin_lock(&path->cm_lock);
	if (path->caller)
		send_sig(SIGKILL, path->caller, true);
	spin_unlock(&path->cm_lock);
	cancel_work_sync(&path->call);
}

static void fidfd_cm_teardown(struct work_struct *work)
{
	struct fidfd_path *path =
		container_of(work, struct fidfd_path, teardown);

	fidfd_cm_end_call(path);
	if (path->id) {
		/* On iWARP, an orderly close would wait for the peer. */
		if (path->qp && !path->iwarp)
			rdma_disconnect(path->id);
		/* iWARP's cm holds the QP, so the id goes first. */
		rdma_destroy_id(path->id);
	}
	fidfd_path_destroy_qp(path);

	/* The job takes this lock before it frees the channel. */
	spin_lock(&path->cm_lock);
	fidfd_cm_record(path, FIDFD_CM_DESTROYED);
	spin_unlock(&path->cm_lock);
}

void fidfd_path_fail(struct fidfd_path *path, int err)
{
	lockdep_assert_held(&path->xprt->progress->lock);
	if (path->state == FIDFD_PATH_DOWN)
		return;
	path->state = FIDFD_PATH_DOWN;
	path->error = err;
	if (path->open) {
		list_add(&path->open->node, &path->spare);
		path->open = NULL;
	}
	queue_work(fidfd_cm_wq, &path->teardown);
}

static struct fidfd_user *fidfd_path_user(const struct fidfd_path *path)
{
	return path->xprt->progress->domain->obj.fabric->user;
}

static void fidfd_path_bury(struct fidfd_path *path)
{
	struct fidfd_xprt *xprt = path->xprt;

	fidfd_progress_cancel(xprt->progress, &path->poll_work);
	fidfd_progress_cancel(xprt->progress, &path->cm_work);
	fidfd_mrs_destroy(path);
	fidfd_path_free_frames(path);
	fidfd_teardown_finish(&path->remains);
	if (path->charged)
		fidfd_user_uncharge(fidfd_path_user(path), FIDFD_RES_CHANNELS);
	xprt->ops->down(path);
	kfree(path);
}

static int fidfd_cm_make_qp(struct fidfd_path *path)
{
	int err = fidfd_user_charge(fidfd_path_user(path), FIDFD_RES_CHANNELS);

	if (err)
		return err;
	path->charged = true;
	rdma_set_ack_timeout(path->id, fidfd_ack_timeout());
	return fidfd_path_create_qp(path);
}

/* Fills in what connecting and accepting have in common. */
static void fidfd_cm_describe(const struct fidfd_path *path,
			      struct fidfd_private_data *pdata,
			      struct rdma_conn_param *param)
{
	const struct ib_device_attr *attr =
		&path->xprt->attachment.ibdev->attrs;
	kuid_t uid = path->xprt->progress->domain->uid;

	pdata->uid = cpu_to_le32(from_kuid(&init_user_ns, uid));
	*param = (struct rdma_conn_param){
		.private_data = pdata,
		.private_data_len = FIDFD_PRIVATE_DATA_HEAD + pdata->len,
		.initiator_depth =
			min_t(int, path->reads, attr->max_qp_init_rd_atom),
		.responder_resources =
			min_t(int, path->peer_reads, attr->max_qp_rd_atom),
		.retry_count = FIDFD_RETRY_COUNT,
		/* With credit, a buffer is never missing; be lenient anyway. */
		.rnr_retry_count = FIDFD_RETRY_COUNT,
	};
}

/* Not under the engine: siw waits here until TCP connects, or for a signal. */
static void fidfd_cm_call(struct work_struct *work)
{
	struct fidfd_path *path = container_of(work, struct fidfd_path, call);
	struct fidfd_private_data pdata = path->pdata;
	struct rdma_conn_param param;
	bool abandoned;
	int err;

	fidfd_private_data_stamp(&pdata, FIDFD_WIRE_VERSION_MIN,
				 FIDFD_WIRE_VERSION);
	fidfd_cm_describe(path, &pdata, &param);

	allow_kernel_signal(SIGKILL);
	spin_lock(&path->cm_lock);
	memset(&path->pdata, 0, sizeof(path->pdata));
	path->awaits_answer = true;
	path->caller = current;
	path->called_at = jiffies;
	abandoned = path->cm_events & FIDFD_CM_ABANDONED;
	spin_unlock(&path->cm_lock);

	err = abandoned ? 0 : rdma_connect(path->id, &param);

	spin_lock(&path->cm_lock);
	/* The barrier is the one that wake_up_var() asks for. */
	smp_store_mb(path->caller, NULL);
	wake_up_var(&path->caller);
	if (err)
		fidfd_cm_record(path,
				err == -ECONNREFUSED ? err : -EHOSTUNREACH);
	spin_unlock(&path->cm_lock);
	disallow_signal(SIGKILL);
}

static int fidfd_cm_advance(struct fidfd_path *path, unsigned int events)
{
	struct fidfd_xprt *xprt = path->xprt;
	int err = 0;

	if (path->state == FIDFD_PATH_RESOLVING_ADDR &&
	    (events & FIDFD_CM_ADDR)) {
		path->state = FIDFD_PATH_RESOLVING_ROUTE;
		fidfd_addr_from_sockaddr(&path->local,
					 &path->id->route.addr.src_addr);
		if (xprt->tos >= 0)
			rdma_set_service_type(path->id, xprt->tos);
		if (rdma_resolve_route(path->id,
				       jiffies_to_msecs(4 * fidfd_tick())))
			err = -EHOSTUNREACH;
	} else if (path->state == FIDFD_PATH_RESOLVING_ROUTE &&
		   (events & FIDFD_CM_ROUTE)) {
		path->state = FIDFD_PATH_CONNECTING;
		err = fidfd_cm_make_qp(path);
		if (!err)
			queue_work(fidfd_connect_wq, &path->call);
	} else if ((path->state == FIDFD_PATH_CONNECTING ||
		    path->state == FIDFD_PATH_ACCEPTING) &&
		   (events & FIDFD_CM_ESTABLISHED)) {
		path->state = FIDFD_PATH_UP;
		path->established = true;
		path->silent_ticks = 0;
		err = xprt->ops->up(path);
		fidfd_progress_schedule(xprt->progress, &path->poll_work);
	}
	return err;
}

static void fidfd_cm_work(struct fidfd_work *work)
{
	struct fidfd_path *path =
		container_of(work, struct fidfd_path, cm_work);
	unsigned int events;
	int err, cm_error;

	spin_lock(&path->cm_lock);
	events = path->cm_events;
	cm_error = path->cm_error;
	spin_unlock(&path->cm_lock);

	if (events & FIDFD_CM_DESTROYED) {
		fidfd_path_bury(path);
		return;
	}
	err = fidfd_cm_advance(path, events);
	if (err) {
		fidfd_path_fail(path, err);
	} else if (events & FIDFD_CM_FAILED) {
		/* What arrived before the end is delivered, by the poll job. */
		path->error = path->error ?: cm_error;
		if (path->state == FIDFD_PATH_UP)
			fidfd_progress_schedule(path->xprt->progress,
						&path->poll_work);
		else
			fidfd_path_fail(path, cm_error);
	}
}

bool fidfd_path_answered(struct fidfd_path *path)
{
	bool answered;

	spin_lock(&path->cm_lock);
	answered = path->cm_events & FIDFD_CM_ESTABLISHED;
	spin_unlock(&path->cm_lock);
	return answered;
}

static struct fidfd_path *fidfd_path_alloc(void)
{
	struct fidfd_path *path = kzalloc(sizeof(*path), GFP_KERNEL_ACCOUNT);

	if (!path)
		return NULL;
	fidfd_work_init(&path->poll_work, fidfd_path_poll_work);
	fidfd_work_init(&path->cm_work, fidfd_cm_work);
	INIT_WORK(&path->call, fidfd_cm_call);
	INIT_WORK(&path->teardown, fidfd_cm_teardown);
	spin_lock_init(&path->cm_lock);
	INIT_LIST_HEAD(&path->sending);
	INIT_LIST_HEAD(&path->spare);
	INIT_LIST_HEAD(&path->receiving);
	INIT_LIST_HEAD(&path->busy_mrs);
	INIT_LIST_HEAD(&path->idle_mrs);
	path->reads = FIDFD_MAX_READS;
	path->peer_reads = FIDFD_MAX_READS;
	path->patience = FIDFD_TIMEOUT_TICKS - 1;
	return path;
}

/* @from may be all zero, to leave the source to the route. */
struct fidfd_path *fidfd_path_connect(struct fidfd_xprt *xprt,
				      const struct fidfd_addr *from,
				      const struct fidfd_addr *to,
				      const struct fidfd_private_data *pdata)
{
	struct net *net = xprt->progress->domain->obj.fabric->net;
	struct sockaddr_storage src, dst;
	struct fidfd_path *path;
	struct rdma_cm_id *id;

	lockdep_assert_held(&xprt->progress->lock);
	path = fidfd_path_alloc();
	if (!path)
		return NULL;
	id = rdma_create_id(net, fidfd_cm_event, path, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id)) {
		kfree(path);
		return NULL;
	}
	path->xprt = xprt;
	path->id = id;
	path->pdata = *pdata;
	path->peer = *to;
	path->state = FIDFD_PATH_RESOLVING_ADDR;

	/* The channel has a port of its own, so that it can outlive the name. */
	path->local = *from;
	path->local.port = 0;
	fidfd_addr_to_sockaddr(&path->local, &src);
	fidfd_addr_to_sockaddr(to, &dst);
	if (fidfd_addr_is_vague(to) ||
	    rdma_resolve_addr(id,
			      fidfd_addr_is_any(from) ? NULL :
							(struct sockaddr *)&src,
			      (struct sockaddr *)&dst,
			      jiffies_to_msecs(4 * fidfd_tick())))
		fidfd_path_fail(path, -EHOSTUNREACH);
	return path;
}

/* From a listener's handler. Returns NULL, with @reason, to refuse. */
struct fidfd_path *fidfd_path_request(struct rdma_cm_id *id,
				      const struct rdma_conn_param *param,
				      enum fidfd_service service,
				      enum fidfd_reject_reason *reason)
{
	struct fidfd_private_data pdata;
	struct fidfd_path *path;
	int err;

	err = fidfd_private_data_parse(&pdata, param);
	*reason = err == -EPROTONOSUPPORT ? FIDFD_REJECT_VERSION :
					    FIDFD_REJECT_SERVICE;
	if (err || pdata.code != service || !param->responder_resources ||
	    !param->initiator_depth)
		return NULL;
	*reason = FIDFD_REJECT_BUSY;
	path = fidfd_path_alloc();
	if (!path)
		return NULL;

	path->id = id;
	path->pdata = pdata;
	/* The cm has already turned these to our point of view. */
	path->reads = min(path->reads, param->initiator_depth);
	path->peer_reads = min(path->peer_reads, param->responder_resources);
	path->device = id->device->index;
	fidfd_addr_from_sockaddr(&path->local, &id->route.addr.src_addr);
	fidfd_addr_from_sockaddr(&path->peer, &id->route.addr.dst_addr);
	path->peer.port = pdata.port ?: path->peer.port;
	id->context = path;
	id->event_handler = fidfd_cm_event;
	return path;
}

/* Takes a request's id away from the handler; NULL if it was withdrawn. */
static struct rdma_cm_id *fidfd_path_claim(struct fidfd_path *path,
					   struct fidfd_xprt *xprt)
{
	struct rdma_cm_id *id;

	spin_lock(&path->cm_lock);
	path->claimed = true;
	path->xprt = xprt;
	id = path->id;
	spin_unlock(&path->cm_lock);
	return id;
}

void fidfd_path_reject(struct fidfd_path *path, enum fidfd_reject_reason reason,
		       const void *data, u8 len)
{
	struct rdma_cm_id *id = fidfd_path_claim(path, NULL);

	if (id) {
		rdma_lock_handler(id);
		fidfd_cm_refuse(id, reason, data, len);
		rdma_unlock_handler(id);
		rdma_destroy_id(id);
	}
	kfree(path);
}

void fidfd_path_accept(struct fidfd_path *path, struct fidfd_xprt *xprt,
		       const struct fidfd_private_data *answer)
{
	u8 version = min_t(u8, path->pdata.version_max, FIDFD_WIRE_VERSION);
	struct rdma_cm_id *id = fidfd_path_claim(path, xprt);
	struct fidfd_private_data pdata = *answer;
	struct rdma_conn_param param;
	int err;

	path->state = FIDFD_PATH_ACCEPTING;
	if (!id) {
		fidfd_path_fail(path, path->cm_error);
		return;
	}
	fidfd_private_data_stamp(&pdata, version, version);
	pdata.code = FIDFD_REJECT_NONE;
	pdata.features &= path->pdata.features;

	fidfd_cm_describe(path, &pdata, &param);
	err = fidfd_cm_make_qp(path);
	rdma_lock_handler(id);
	if (err)
		fidfd_cm_refuse(id, FIDFD_REJECT_BUSY, NULL, 0);
	else if (fidfd_accept_in_class(id, &param, xprt->tos))
		err = -ECONNRESET;
	rdma_unlock_handler(id);
	if (err)
		fidfd_path_fail(path, err);
}
