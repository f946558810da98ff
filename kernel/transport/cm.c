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

#include "transport/addr.h"
#include "transport/channel.h"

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
static int fidfd_cm_classify(struct fidfd_chan *chan,
			     const struct rdma_cm_event *event)
{
	/* Only the answer to a connect has a hello that is news. */
	bool answer = chan->awaits_answer;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return FIDFD_CM_ADDR;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return FIDFD_CM_ROUTE;
	case RDMA_CM_EVENT_ESTABLISHED:
		chan->awaits_answer = false;
		if (!answer)
			return FIDFD_CM_ESTABLISHED;
		return fidfd_hello_parse(&chan->hello, &event->param.conn) ?:
			       FIDFD_CM_ESTABLISHED;
	case RDMA_CM_EVENT_REJECTED:
		chan->awaits_answer = false;
		return answer ? fidfd_hello_rejection(&chan->hello,
						      &event->param.conn) :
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
static bool fidfd_cm_record(struct fidfd_chan *chan, int what)
{
	lockdep_assert_held(&chan->cm_lock);
	if (what < 0)
		chan->cm_error = chan->cm_error ?: what;
	chan->cm_events |= what < 0 ? FIDFD_CM_FAILED : what;
	if (chan->hub)
		fidfd_engine_kick(chan->hub->engine, &chan->cm_job);
	return what < 0;
}

static int fidfd_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct fidfd_chan *chan = id->context;
	int destroy = 0;

	spin_lock(&chan->cm_lock);
	if (fidfd_cm_record(chan, fidfd_cm_classify(chan, event)) &&
	    !chan->hub && !chan->claimed) {
		/* A request that nobody has taken must not hold up a removal. */
		chan->id = NULL;
		destroy = -ECONNRESET;
	}
	spin_unlock(&chan->cm_lock);
	return destroy;
}

/*
 * Only a call that is stuck is interrupted: siw destroys its listener when a
 * connection closes before it has been accepted.
 */
static void fidfd_cm_end_call(struct fidfd_chan *chan)
{
	long grace;

	spin_lock(&chan->cm_lock);
	chan->cm_events |= FIDFD_CM_ABANDONED;
	grace = chan->caller ? chan->called_at + FIDFD_CALL_GRACE - jiffies : 0;
	spin_unlock(&chan->cm_lock);
	if (grace > 0)
		wait_var_event_timeout(&chan->caller, !READ_ONCE(chan->caller),
				       grace);

	spin_lock(&chan->cm_lock);
	if (chan->caller)
		send_sig(SIGKILL, chan->caller, true);
	spin_unlock(&chan->cm_lock);
	cancel_work_sync(&chan->call);
}

static void fidfd_cm_teardown(struct work_struct *work)
{
	struct fidfd_chan *chan =
		container_of(work, struct fidfd_chan, teardown);

	fidfd_cm_end_call(chan);
	if (chan->id) {
		/* On iWARP, an orderly close would wait for the peer. */
		if (chan->qp && !chan->iwarp)
			rdma_disconnect(chan->id);
		/* iWARP's cm holds the QP, so the id goes first. */
		rdma_destroy_id(chan->id);
	}
	fidfd_chan_destroy_qp(chan);

	/* The job takes this lock before it frees the channel. */
	spin_lock(&chan->cm_lock);
	fidfd_cm_record(chan, FIDFD_CM_DESTROYED);
	spin_unlock(&chan->cm_lock);
}

void fidfd_chan_fail(struct fidfd_chan *chan, int err)
{
	lockdep_assert_held(&chan->hub->engine->lock);
	if (chan->state == FIDFD_CHAN_DOWN)
		return;
	chan->state = FIDFD_CHAN_DOWN;
	chan->error = err;
	if (chan->open) {
		list_add(&chan->open->node, &chan->spare);
		chan->open = NULL;
	}
	queue_work(fidfd_cm_wq, &chan->teardown);
}

static struct fidfd_user *fidfd_chan_user(const struct fidfd_chan *chan)
{
	return chan->hub->engine->domain->obj.fabric->user;
}

static void fidfd_chan_bury(struct fidfd_chan *chan)
{
	struct fidfd_hub *hub = chan->hub;

	fidfd_engine_cancel(hub->engine, &chan->poll_job);
	fidfd_engine_cancel(hub->engine, &chan->cm_job);
	fidfd_keys_destroy(chan);
	fidfd_chan_free_frames(chan);
	fidfd_teardown_finish(&chan->remains);
	if (chan->charged)
		fidfd_user_uncharge(fidfd_chan_user(chan), FIDFD_RES_CHANNELS);
	hub->ops->down(chan);
	kfree(chan);
}

static int fidfd_cm_make_qp(struct fidfd_chan *chan)
{
	int err = fidfd_user_charge(fidfd_chan_user(chan), FIDFD_RES_CHANNELS);

	if (err)
		return err;
	chan->charged = true;
	rdma_set_ack_timeout(chan->id, fidfd_ack_timeout());
	return fidfd_chan_create_qp(chan);
}

/* Fills in what connecting and accepting have in common. */
static void fidfd_cm_describe(const struct fidfd_chan *chan,
			      struct fidfd_hello *hello,
			      struct rdma_conn_param *param)
{
	const struct ib_device_attr *attr = &chan->hub->attachment.ibdev->attrs;
	kuid_t uid = chan->hub->engine->domain->uid;

	hello->uid = cpu_to_le32(from_kuid(&init_user_ns, uid));
	*param = (struct rdma_conn_param){
		.private_data = hello,
		.private_data_len = FIDFD_HELLO_HEAD + hello->len,
		.initiator_depth =
			min_t(int, chan->reads, attr->max_qp_init_rd_atom),
		.responder_resources =
			min_t(int, chan->peer_reads, attr->max_qp_rd_atom),
		.retry_count = FIDFD_RETRY_COUNT,
		/* With credit, a buffer is never missing; be lenient anyway. */
		.rnr_retry_count = FIDFD_RETRY_COUNT,
	};
}

/* Not under the engine: siw waits here until TCP connects, or for a signal. */
static void fidfd_cm_call(struct work_struct *work)
{
	struct fidfd_chan *chan = container_of(work, struct fidfd_chan, call);
	struct fidfd_hello hello = chan->hello;
	struct rdma_conn_param param;
	bool abandoned;
	int err;

	fidfd_hello_stamp(&hello, FIDFD_WIRE_VERSION_MIN, FIDFD_WIRE_VERSION);
	fidfd_cm_describe(chan, &hello, &param);

	allow_kernel_signal(SIGKILL);
	spin_lock(&chan->cm_lock);
	memset(&chan->hello, 0, sizeof(chan->hello));
	chan->awaits_answer = true;
	chan->caller = current;
	chan->called_at = jiffies;
	abandoned = chan->cm_events & FIDFD_CM_ABANDONED;
	spin_unlock(&chan->cm_lock);

	err = abandoned ? 0 : rdma_connect(chan->id, &param);

	spin_lock(&chan->cm_lock);
	/* The barrier is the one that wake_up_var() asks for. */
	smp_store_mb(chan->caller, NULL);
	wake_up_var(&chan->caller);
	if (err)
		fidfd_cm_record(chan,
				err == -ECONNREFUSED ? err : -EHOSTUNREACH);
	spin_unlock(&chan->cm_lock);
	disallow_signal(SIGKILL);
}

static int fidfd_cm_advance(struct fidfd_chan *chan, unsigned int events)
{
	struct fidfd_hub *hub = chan->hub;
	int err = 0;

	if (chan->state == FIDFD_CHAN_RESOLVING_ADDR &&
	    (events & FIDFD_CM_ADDR)) {
		chan->state = FIDFD_CHAN_RESOLVING_ROUTE;
		fidfd_addr_from_sockaddr(&chan->local,
					 &chan->id->route.addr.src_addr);
		if (hub->tos >= 0)
			rdma_set_service_type(chan->id, hub->tos);
		if (rdma_resolve_route(chan->id,
				       jiffies_to_msecs(4 * fidfd_tick())))
			err = -EHOSTUNREACH;
	} else if (chan->state == FIDFD_CHAN_RESOLVING_ROUTE &&
		   (events & FIDFD_CM_ROUTE)) {
		chan->state = FIDFD_CHAN_CONNECTING;
		err = fidfd_cm_make_qp(chan);
		if (!err)
			queue_work(fidfd_call_wq, &chan->call);
	} else if ((chan->state == FIDFD_CHAN_CONNECTING ||
		    chan->state == FIDFD_CHAN_ACCEPTING) &&
		   (events & FIDFD_CM_ESTABLISHED)) {
		chan->state = FIDFD_CHAN_UP;
		chan->established = true;
		chan->silent_ticks = 0;
		err = hub->ops->up(chan);
		fidfd_engine_kick(hub->engine, &chan->poll_job);
	}
	return err;
}

static void fidfd_cm_job(struct fidfd_job *job)
{
	struct fidfd_chan *chan = container_of(job, struct fidfd_chan, cm_job);
	unsigned int events;
	int err, cm_error;

	spin_lock(&chan->cm_lock);
	events = chan->cm_events;
	cm_error = chan->cm_error;
	spin_unlock(&chan->cm_lock);

	if (events & FIDFD_CM_DESTROYED) {
		fidfd_chan_bury(chan);
		return;
	}
	err = fidfd_cm_advance(chan, events);
	if (err) {
		fidfd_chan_fail(chan, err);
	} else if (events & FIDFD_CM_FAILED) {
		/* What arrived before the end is delivered, by the poll job. */
		chan->error = chan->error ?: cm_error;
		if (chan->state == FIDFD_CHAN_UP)
			fidfd_engine_kick(chan->hub->engine, &chan->poll_job);
		else
			fidfd_chan_fail(chan, cm_error);
	}
}

bool fidfd_chan_answered(struct fidfd_chan *chan)
{
	bool answered;

	spin_lock(&chan->cm_lock);
	answered = chan->cm_events & FIDFD_CM_ESTABLISHED;
	spin_unlock(&chan->cm_lock);
	return answered;
}

static struct fidfd_chan *fidfd_chan_alloc(void)
{
	struct fidfd_chan *chan = kzalloc(sizeof(*chan), GFP_KERNEL_ACCOUNT);

	if (!chan)
		return NULL;
	fidfd_job_init(&chan->poll_job, fidfd_chan_poll_job);
	fidfd_job_init(&chan->cm_job, fidfd_cm_job);
	INIT_WORK(&chan->call, fidfd_cm_call);
	INIT_WORK(&chan->teardown, fidfd_cm_teardown);
	spin_lock_init(&chan->cm_lock);
	INIT_LIST_HEAD(&chan->sending);
	INIT_LIST_HEAD(&chan->spare);
	INIT_LIST_HEAD(&chan->receiving);
	INIT_LIST_HEAD(&chan->busy_keys);
	INIT_LIST_HEAD(&chan->idle_keys);
	chan->reads = FIDFD_MAX_READS;
	chan->peer_reads = FIDFD_MAX_READS;
	chan->patience = FIDFD_TIMEOUT_TICKS - 1;
	return chan;
}

/* @from may be all zero, to leave the source to the route. */
struct fidfd_chan *fidfd_chan_connect(struct fidfd_hub *hub,
				      const struct fidfd_addr *from,
				      const struct fidfd_addr *to,
				      const struct fidfd_hello *hello)
{
	struct net *net = hub->engine->domain->obj.fabric->net;
	struct sockaddr_storage src, dst;
	struct fidfd_chan *chan;
	struct rdma_cm_id *id;

	lockdep_assert_held(&hub->engine->lock);
	chan = fidfd_chan_alloc();
	if (!chan)
		return NULL;
	id = rdma_create_id(net, fidfd_cm_event, chan, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id)) {
		kfree(chan);
		return NULL;
	}
	chan->hub = hub;
	chan->id = id;
	chan->hello = *hello;
	chan->peer = *to;
	chan->state = FIDFD_CHAN_RESOLVING_ADDR;

	/* The channel has a port of its own, so that it can outlive the name. */
	chan->local = *from;
	chan->local.port = 0;
	fidfd_addr_to_sockaddr(&chan->local, &src);
	fidfd_addr_to_sockaddr(to, &dst);
	if (fidfd_addr_is_vague(to) ||
	    rdma_resolve_addr(id,
			      fidfd_addr_is_any(from) ? NULL :
							(struct sockaddr *)&src,
			      (struct sockaddr *)&dst,
			      jiffies_to_msecs(4 * fidfd_tick())))
		fidfd_chan_fail(chan, -EHOSTUNREACH);
	return chan;
}

/* From a listener's handler. Returns NULL, with @verdict, to refuse. */
struct fidfd_chan *fidfd_chan_request(struct rdma_cm_id *id,
				      const struct rdma_conn_param *param,
				      enum fidfd_service service,
				      enum fidfd_verdict *verdict)
{
	struct fidfd_hello hello;
	struct fidfd_chan *chan;
	int err;

	err = fidfd_hello_parse(&hello, param);
	*verdict = err == -EPROTONOSUPPORT ? FIDFD_VERDICT_VERSION :
					     FIDFD_VERDICT_SERVICE;
	if (err || hello.code != service || !param->responder_resources ||
	    !param->initiator_depth)
		return NULL;
	*verdict = FIDFD_VERDICT_BUSY;
	chan = fidfd_chan_alloc();
	if (!chan)
		return NULL;

	chan->id = id;
	chan->hello = hello;
	/* The cm has already turned these to our point of view. */
	chan->reads = min(chan->reads, param->initiator_depth);
	chan->peer_reads = min(chan->peer_reads, param->responder_resources);
	chan->device = id->device->index;
	fidfd_addr_from_sockaddr(&chan->local, &id->route.addr.src_addr);
	fidfd_addr_from_sockaddr(&chan->peer, &id->route.addr.dst_addr);
	chan->peer.port = hello.port ?: chan->peer.port;
	id->context = chan;
	id->event_handler = fidfd_cm_event;
	return chan;
}

/* Takes a request's id away from the handler; NULL if it was withdrawn. */
static struct rdma_cm_id *fidfd_chan_claim(struct fidfd_chan *chan,
					   struct fidfd_hub *hub)
{
	struct rdma_cm_id *id;

	spin_lock(&chan->cm_lock);
	chan->claimed = true;
	chan->hub = hub;
	id = chan->id;
	spin_unlock(&chan->cm_lock);
	return id;
}

void fidfd_chan_reject(struct fidfd_chan *chan, enum fidfd_verdict verdict,
		       const void *data, u8 len)
{
	struct rdma_cm_id *id = fidfd_chan_claim(chan, NULL);

	if (id) {
		rdma_lock_handler(id);
		fidfd_cm_refuse(id, verdict, data, len);
		rdma_unlock_handler(id);
		rdma_destroy_id(id);
	}
	kfree(chan);
}

void fidfd_chan_accept(struct fidfd_chan *chan, struct fidfd_hub *hub,
		       const struct fidfd_hello *answer)
{
	u8 version = min_t(u8, chan->hello.version_max, FIDFD_WIRE_VERSION);
	struct rdma_cm_id *id = fidfd_chan_claim(chan, hub);
	struct fidfd_hello hello = *answer;
	struct rdma_conn_param param;
	int err;

	chan->state = FIDFD_CHAN_ACCEPTING;
	if (!id) {
		fidfd_chan_fail(chan, chan->cm_error);
		return;
	}
	fidfd_hello_stamp(&hello, version, version);
	hello.code = FIDFD_VERDICT_ACCEPTED;
	hello.features &= chan->hello.features;

	fidfd_cm_describe(chan, &hello, &param);
	err = fidfd_cm_make_qp(chan);
	rdma_lock_handler(id);
	if (err)
		fidfd_cm_refuse(id, FIDFD_VERDICT_BUSY, NULL, 0);
	else if (fidfd_accept_in_class(id, &param, hub->tos))
		err = -ECONNRESET;
	rdma_unlock_handler(id);
	if (err)
		fidfd_chan_fail(chan, err);
}
