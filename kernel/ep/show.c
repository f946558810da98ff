// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What an endpoint tells fdinfo and netlink, and its domain's totals. */
#include "conn/stripe.h"
#include "conn/route.h"
#include "diag/events.h"
#include "ep/ep.h"
#include "ep/show.h"
#include "proto/recv.h"
#include "proto/rx.h"
#include "proto/rx_op.h"
#include "proto/tx.h"

/* Probes have gone unanswered for this long. */
#define FIDFD_SILENT_TICKS 3

#define TRAFFIC(attr, field)                                                  \
	{                                                                     \
		FIDFD_A_##attr, #attr, offsetof(struct fidfd_ep_stats, field) \
	}

static const struct {
	int attr;
	const char *name;
	size_t offset;
} fidfd_traffic[] = {
	TRAFFIC(SENT, sent),
	TRAFFIC(SENT_BYTES, sent_bytes),
	TRAFFIC(RECEIVED, received),
	TRAFFIC(RECEIVED_BYTES, received_bytes),
	TRAFFIC(RMA, rma),
	TRAFFIC(RMA_BYTES, rma_bytes),
	TRAFFIC(RMA_SERVED, rma_served),
	TRAFFIC(ZERO_COPY_BYTES, zero_copy_bytes),
	TRAFFIC(BATCHED, batched),
	TRAFFIC(UNEXPECTED, unexpected),
	TRAFFIC(FAILED, failed),
	TRAFFIC(LOCAL_BYTES, xprt.local_bytes),
	TRAFFIC(DEVICE_BYTES, xprt.device_bytes),
	TRAFFIC(COPIED_BYTES, xprt.copied_bytes),
	TRAFFIC(WORK_REQUESTS, xprt.work_requests),
	TRAFFIC(REGISTRATIONS, xprt.registrations),
	TRAFFIC(INTERRUPTS, xprt.interrupts.counter),
	TRAFFIC(FAILOVERS, xprt.failovers),
	TRAFFIC(REPLAYED, xprt.replayed),
	TRAFFIC(RMA_DIRECT, rma_direct),
};

static_assert(ARRAY_SIZE(fidfd_traffic) == FIDFD_TRAFFIC_COUNTS);

/* Without the progress lock, the counts may be from different moments. */
static void fidfd_traffic_add(u64 *sums, const struct fidfd_ep *ep)
{
	const void *stats = &ep->proto.stats;
	unsigned int i;

	for (i = 0; i < FIDFD_TRAFFIC_COUNTS; i++)
		sums[i] += READ_ONCE(
			*(const u64 *)(stats + fidfd_traffic[i].offset));
}

static void fidfd_show_traffic(struct fidfd_report *r, const u64 *sums)
{
	unsigned int i;

	for (i = 0; i < FIDFD_TRAFFIC_COUNTS; i++)
		__fidfd_show(r, fidfd_traffic[i].attr, fidfd_traffic[i].name,
			     sums[i]);
}

/**
 * fidfd_totals_join() - include a new endpoint in its domain's totals
 * @ep: the endpoint
 *
 * Context: Takes the lock of the domain's totals.
 */
void fidfd_totals_join(struct fidfd_ep *ep)
{
	struct fidfd_totals *totals = &ep->obj.domain->totals;

	mutex_lock(&totals->lock);
	list_add_tail(&ep->totals_node, &totals->endpoints);
	mutex_unlock(&totals->lock);
}

/**
 * fidfd_totals_leave() - fold an endpoint's final counts into its domain's
 *	totals
 * @ep: the endpoint
 *
 * Context: Takes the lock of the domain's totals.
 */
void fidfd_totals_leave(struct fidfd_ep *ep)
{
	struct fidfd_totals *totals = &ep->obj.domain->totals;

	mutex_lock(&totals->lock);
	list_del(&ep->totals_node);
	fidfd_traffic_add(totals->past, ep);
	mutex_unlock(&totals->lock);
	atomic64_add(ep->proto.stats.sent + ep->proto.stats.received +
			     ep->proto.stats.rma + ep->proto.stats.rma_served,
		     &ep->obj.fabric->user->operations);
}

/**
 * fidfd_totals_show() - report the traffic of a domain's endpoints, past and
 *	present
 * @domain: the domain
 * @r: the report
 *
 * Context: Takes the lock of the domain's totals, and then the domain's.
 */
void fidfd_totals_show(struct fidfd_domain *domain, struct fidfd_report *r)
{
	struct nlattr *nest = fidfd_nest_begin(r, FIDFD_A_TOTALS);
	struct fidfd_totals *totals = &domain->totals;
	u64 sums[FIDFD_TRAFFIC_COUNTS];
	struct fidfd_ep *ep;

	if (!nest)
		return;
	mutex_lock(&totals->lock);
	memcpy(sums, totals->past, sizeof(sums));
	list_for_each_entry(ep, &totals->endpoints, totals_node) {
		fidfd_traffic_add(sums, ep);
		cond_resched();
	}
	mutex_unlock(&totals->lock);
	fidfd_show_traffic(r, sums);
	fidfd_show(r, SYSTEM_CALLS, fidfd_domain_calls(domain));
	fidfd_nest_end(r, nest);
}

static void fidfd_show_source(struct fidfd_report *r,
			      const struct fidfd_source *source)
{
	struct fidfd_addr addr = { .port = source->port };

	memcpy(addr.ip, source->ip, sizeof(addr.ip));
	fidfd_show_addr(r, PEER, &addr);
}

static void fidfd_show_receives(struct fidfd_report *r, struct fidfd_rx *rx)
{
	unsigned int left = FIDFD_NL_LIST_MAX;
	struct fidfd_recv *recv;
	struct nlattr *nest;

	list_for_each_entry(recv, &rx->matcher.posted, posted.all) {
		nest = left-- ? fidfd_nest_begin(r, FIDFD_A_RECEIVE) : NULL;
		if (!nest)
			break;
		if (recv->posted.tagged) {
			fidfd_show(r, TAG, recv->posted.tag);
			fidfd_show(r, IGNORE, recv->posted.ignore);
		}
		if (recv->posted.source.hash)
			fidfd_show_source(r, &recv->posted.source);
		fidfd_show(r, SIZE, recv->buf.len);
		fidfd_show_age(r, recv->posted.since);
		fidfd_nest_end(r, nest);
	}
}

static void fidfd_show_messages(struct fidfd_report *r, struct fidfd_rx *rx)
{
	unsigned int left = FIDFD_NL_LIST_MAX;
	struct nlattr *nest;
	struct fidfd_rx_op *rxop;

	list_for_each_entry(rxop, &rx->matcher.unexp, unexp.all) {
		nest = left-- ? fidfd_nest_begin(r, FIDFD_A_MESSAGE) : NULL;
		if (!nest)
			break;
		if (rxop->unexp.label.tagged)
			fidfd_show(r, TAG, rxop->unexp.label.tag);
		fidfd_show_source(r, rxop->unexp.label.source);
		fidfd_show(r, SIZE, rxop->hdr.size);
		fidfd_show_age(r, rxop->unexp.since);
		fidfd_nest_end(r, nest);
	}
}

static void fidfd_show_rx(struct fidfd_report *r, struct fidfd_rx *rx)
{
	if (rx)
		fidfd_rx_read_ring(rx);
	fidfd_show(r, POSTED, rx ? rx->matcher.posted_count : 0);
	fidfd_show(r, HELD, rx ? rx->matcher.unexp_count : 0);
	if (rx && r->lists) {
		fidfd_show_receives(r, rx);
		fidfd_show_messages(r, rx);
	}
}

static void fidfd_show_failure(struct fidfd_report *r, struct fidfd_ep *ep)
{
	const struct fidfd_conns *conns = &ep->proto.conns;
	struct nlattr *nest;

	nest = conns->failure.error ? fidfd_nest_begin(r, FIDFD_A_FAILURE) :
				      NULL;
	if (!nest)
		return;
	fidfd_show_addr(r, PEER, &conns->failure.peer);
	fidfd_show(r, ERROR, -conns->failure.error);
	fidfd_show_age(r, conns->failure.when);
	fidfd_nest_end(r, nest);
}

static enum fidfd_nl_state fidfd_ep_nl_state(const struct fidfd_ep *ep)
{
	if (fidfd_obj_retired(&ep->obj))
		return FIDFD_STATE_CLOSED;
	switch (fidfd_ep_state(ep)) {
	case FIDFD_EP_IDLE:
		return FIDFD_STATE_IDLE;
	case FIDFD_EP_CONNECTING:
		return FIDFD_STATE_CONNECTING;
	case FIDFD_EP_READY:
		return FIDFD_STATE_READY;
	case FIDFD_EP_SHUT_DOWN:
		return FIDFD_STATE_SHUT_DOWN;
	case FIDFD_EP_DEAD:
		return FIDFD_STATE_DEAD;
	default:
		return FIDFD_STATE_CLOSED;
	}
}

static u64 fidfd_ep_buffer_bytes(const struct fidfd_ep *ep)
{
	u64 bytes = (u64)atomic_read(&ep->proto.stats.xprt.buffers) *
		    FIDFD_FRAME_SIZE;
	const struct fidfd_xprt *xprt;

	for (xprt = ep->proto.conns.xprts; xprt; xprt = xprt->next)
		if (xprt->ops->buffer_bytes)
			bytes += xprt->ops->buffer_bytes(xprt);
	return bytes;
}

static bool fidfd_pool_is_full(const struct fidfd_pool *pool)
{
	return pool->held && !fidfd_pool_common(pool);
}

/**
 * fidfd_ep_show_bounds() - report the memory bounds that an endpoint has
 *	reached
 * @ep: the endpoint
 * @r: the report
 *
 * Context: The progress lock.
 */
void fidfd_ep_show_bounds(struct fidfd_ep *ep, struct fidfd_report *r)
{
	struct fidfd_proto *proto = &ep->proto;
	bool bytes_full = fidfd_pool_is_full(&proto->bytes_pool);
	struct fidfd_peer *peer;

	list_for_each_entry(peer, &proto->conns.lru, conn.lru_node)
		bytes_full |= !list_empty(&peer->rx.pulls);
	if (fidfd_pool_is_full(&proto->ops_pool))
		fidfd_show(r, AT_MAX_UNEXPECTED, proto->ops_pool.max);
	if (bytes_full)
		fidfd_show(r, AT_MAX_UNEXPECTED_BYTES, proto->bytes_pool.max);
	if (proto->tx.injected > proto->tx.max_injected)
		fidfd_show(r, AT_MAX_INJECTED, proto->tx.max_injected);
}

/**
 * fidfd_ep_show() - report an endpoint's state, queues and traffic
 * @obj: the endpoint
 * @r: the report
 *
 * Context: Takes the progress lock.
 */
void fidfd_ep_show(struct fidfd_obj *obj, struct fidfd_report *r)
{
	u64 sums[FIDFD_TRAFFIC_COUNTS] = {};
	struct fidfd_ep *ep = to_ep(obj);
	struct fidfd_proto *proto = &ep->proto;
	int cpu;

	fidfd_show(r, TYPE, ep->ops->type);
	fidfd_show(r, STATE, fidfd_ep_nl_state(ep));
	fidfd_show(r, TX_DEPTH, proto->tx.depth);
	fidfd_show(r, RX_DEPTH, ep->rx_depth);
	if (!fidfd_ep_enabled(ep))
		return;

	fidfd_progress_lock(fidfd_ep_progress(ep));
	fidfd_show_addr(r, LOCAL, &proto->conns.self.addr);
	fidfd_show_addr(r, PEER, &ep->peer);
	if (proto->tx_cq)
		fidfd_show(r, TX_CQ, fidfd_queue_obj(proto->tx_cq)->id);
	if (proto->rx_cq)
		fidfd_show(r, RX_CQ, fidfd_queue_obj(proto->rx_cq)->id);
	if (ep->ops->type != FIDFD_EP_VERBS)
		fidfd_show_rx(r, proto->own_rx);
	fidfd_show(r, HELD_BYTES, proto->bytes_pool.held);
	fidfd_show(r, TRANSMITS, atomic_read(&proto->tx.used));
	fidfd_traffic_add(sums, ep);
	fidfd_show_traffic(r, sums);
	fidfd_show(r, CHANNELS, proto->conns.paths);
	fidfd_show(r, CHANNELS_PEAK, proto->conns.paths_peak);
	fidfd_show(r, BUFFER_BYTES, fidfd_ep_buffer_bytes(ep));
	if (ep->ops->show)
		ep->ops->show(ep, r);
	cpu = READ_ONCE(fidfd_ep_progress(ep)->worker_cpu);
	if (cpu >= 0)
		fidfd_show(r, WORKER_CPU, cpu);
	fidfd_show_failure(r, ep);
	fidfd_progress_unlock(fidfd_ep_progress(ep));
}

static enum fidfd_nl_state fidfd_peer_state(struct fidfd_peer *peer)
{
	struct fidfd_conn *conn = &peer->conn;
	const struct fidfd_path *path = conn->path;

	if (conn->state == FIDFD_CONN_SUSPENDED)
		return fidfd_conn_is_watched(conn) ? FIDFD_STATE_RESUMING :
						     FIDFD_STATE_SUSPENDED;
	if (fidfd_conn_is_up(conn)) {
		if (path->silent_ticks >= FIDFD_SILENT_TICKS)
			return FIDFD_STATE_UNREACHABLE;
		return peer->tx.credit ? FIDFD_STATE_READY :
					 FIDFD_STATE_NO_CREDIT;
	}
	if (conn->backoff.attempts)
		return FIDFD_STATE_UNREACHABLE;
	if (conn->route)
		return conn->route->dest ? FIDFD_STATE_READY :
					   FIDFD_STATE_CONNECTING;
	if (path && path->state != FIDFD_PATH_DOWN)
		return FIDFD_STATE_CONNECTING;
	return conn->queued ? FIDFD_STATE_WAITING : FIDFD_STATE_SHUT_DOWN;
}

static void fidfd_show_one_path(struct fidfd_report *r,
				const struct fidfd_path *path)
{
	const struct fidfd_path_report report = fidfd_path_describe(path);
	enum fidfd_nl_state state = FIDFD_STATE_CONNECTING;

	if (path->state == FIDFD_PATH_DOWN)
		state = FIDFD_STATE_DOWN;
	else if (path->state == FIDFD_PATH_UP)
		state = path->silent_ticks < FIDFD_SILENT_TICKS ?
				FIDFD_STATE_READY :
				FIDFD_STATE_UNREACHABLE;
	fidfd_show_path(r, &report, state);
}

static void fidfd_show_paths(struct fidfd_report *r,
			     const struct fidfd_conn *conn)
{
	const struct fidfd_stripes *stripes = fidfd_conn_stripes(conn);
	const struct fidfd_replay *replay = conn->replay;
	const struct fidfd_path *stripe;

	if (conn->path)
		fidfd_show_one_path(r, conn->path);
	else if (replay)
		fidfd_show_path(r, &replay->pairs.last, FIDFD_STATE_DOWN);
	if (stripes)
		list_for_each_entry(stripe, &stripes->paths, node)
			fidfd_show_one_path(r, stripe);
	if (replay && replay->attempt)
		fidfd_show_one_path(r, replay->attempt);
}

static enum fidfd_nl_stage fidfd_tx_stage(const struct fidfd_tx *tx)
{
	if (tx->xfer.fault_wait)
		return FIDFD_STAGE_PAGE_FAULT;
	if (!tx->started)
		return FIDFD_STAGE_QUEUED;
	return tx->has_id ? FIDFD_STAGE_AT_PEER : FIDFD_STAGE_SENT;
}

static void fidfd_show_oldest(struct fidfd_report *r, struct fidfd_peer *peer)
{
	struct fidfd_tx *tx =
		list_first_entry_or_null(&peer->tx.ops, struct fidfd_tx, all);
	struct nlattr *nest = tx ? fidfd_nest_begin(r, FIDFD_A_TRANSMIT) : NULL;

	if (!nest)
		return;
	fidfd_show(r, OPCODE, fidfd_cqe_opcode(&tx->req.comp.cqe));
	fidfd_show(r, STAGE, fidfd_tx_stage(tx));
	if (tx->hdr.flags & FIDFD_REC_F_TAGGED)
		fidfd_show(r, TAG, tx->hdr.tag);
	fidfd_show(r, SIZE, tx->hdr.size);
	fidfd_show_age(r, tx->since);
	fidfd_nest_end(r, nest);
}

/**
 * fidfd_ep_show_peers() - report each of an endpoint's peers
 * @obj: the endpoint
 * @r: the report, resumed at its next_part
 *
 * Context: Takes the progress lock.
 */
void fidfd_ep_show_peers(struct fidfd_obj *obj, struct fidfd_report *r)
{
	struct fidfd_ep *ep = to_ep(obj);
	struct fidfd_conn *conn;

	if (!fidfd_ep_enabled(ep))
		return;
	fidfd_progress_lock(fidfd_ep_progress(ep));
	list_for_each_entry(conn, &ep->proto.conns.all, node) {
		struct fidfd_peer *peer = to_peer(conn);

		if (conn->serial < r->next_part)
			continue;
		fidfd_part_begin(r, obj, FIDFD_NL_PEER);
		fidfd_show_addr(r, PEER, &conn->addr);
		fidfd_show(r, STATE, fidfd_peer_state(peer));
		if (conn->path)
			fidfd_show(r, TRANSPORT, conn->path->ops->transport);
		else if (conn->replay)
			fidfd_show(r, TRANSPORT, FIDFD_TRANSPORT_RC);
		else if (fidfd_conn_has_dest(conn))
			fidfd_show(r, TRANSPORT,
				   conn->route->dest->xprt->ops->transport);
		fidfd_show(r, CREDITS, peer->tx.credit);
		fidfd_show(r, CREDIT_BYTES, peer->tx.credit_bytes);
		fidfd_show(r, QUEUED, conn->queued);
		fidfd_show(r, HELD, peer->rx.op_share.held);
		fidfd_show(r, HELD_BYTES, peer->rx.byte_share.held);
		fidfd_show(r, ATTEMPTS, conn->backoff.attempts);
		fidfd_show_paths(r, conn);
		fidfd_show_oldest(r, peer);
		if (!fidfd_part_end(r, conn->serial))
			break;
	}
	fidfd_progress_unlock(fidfd_ep_progress(ep));
}
