// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Whether an endpoint takes one more transmit. Peers that are slow to receive
 * may use up most of its depth and of its room for injected data, but each
 * other peer keeps a little of both.
 */
#include "proto/admit.h"
#include "proto/tx.h"

/* Unfinished transmits beyond which only peers with few of them get more. */
#define FIDFD_SHARED_DEPTH (FIDFD_MAX_DEPTH - FIDFD_MAX_DEPTH / 8)
/* What each peer may have, however much the others have taken. */
#define FIDFD_OWN_DEPTH 8
#define FIDFD_OWN_INJECTED (4 * FIDFD_MAX_INJECT)

enum fidfd_refusal {
	FIDFD_REFUSED_CREDIT = BIT(0),
	FIDFD_REFUSED_DEPTH = BIT(1),
	FIDFD_REFUSED_INJECT = BIT(2),
};

/* The reasons for which some transmit on @peer would be refused now. */
static __always_inline u8 fidfd_admit_refusals(const struct fidfd_peer *peer)
{
	u32 credit = fidfd_conn_is_up(&peer->conn) ? peer->tx.credit :
						     FIDFD_CREDIT_COUNT;
	const struct fidfd_proto *proto = peer->proto;
	u8 refusals = 0;

	if (unlikely(peer->conn.queued >= credit))
		refusals |= FIDFD_REFUSED_CREDIT;
	if (unlikely(proto->tx.pending >= FIDFD_SHARED_DEPTH) &&
	    peer->conn.pending >= FIDFD_OWN_DEPTH)
		refusals |= FIDFD_REFUSED_DEPTH;
	if (unlikely(proto->tx.injected > proto->tx.max_injected) &&
	    peer->tx.injected >= FIDFD_OWN_INJECTED)
		refusals |= FIDFD_REFUSED_INJECT;
	return refusals;
}

/**
 * fidfd_admit_check() - decide whether a post is accepted
 * @peer: where it goes
 * @tx: the transmit
 * @triggered: it waits for a counter, so only the endpoint's limits apply
 *
 * Unless the endpoint's depth is the reason, a refusal sets tx.starved, so that
 * the fd is not writable until fidfd_admit_wake().
 *
 * Context: The progress lock.
 * Return: 0 or -EAGAIN.
 */
int fidfd_admit_check(struct fidfd_peer *peer, const struct fidfd_tx *tx,
		      bool triggered)
{
	struct fidfd_proto *proto = peer->proto;
	u8 refusals;

	fidfd_proto_assert_locked(proto);
	refusals = fidfd_admit_refusals(peer);
	if (atomic_read(&proto->tx.used) >= proto->tx.depth)
		return -EAGAIN;
	if (unlikely(triggered)) {
		if (!tx->injected ||
		    proto->tx.injected <= proto->tx.max_injected)
			return 0;
	} else {
		if (!tx->injected)
			refusals &= ~FIDFD_REFUSED_INJECT;
		if (likely(!refusals))
			return 0;
		peer->tx.refused = refusals;
	}
	WRITE_ONCE(proto->tx.starved, true);
	return -EAGAIN;
}

/**
 * fidfd_admit_wake() - make the fd writable again, and wake its pollers
 * @proto: the endpoint
 *
 * Context: The progress lock.
 */
void fidfd_admit_wake(struct fidfd_proto *proto)
{
	fidfd_proto_assert_locked(proto);
	WRITE_ONCE(proto->tx.starved, false);
	wake_up_poll(&proto->wait, EPOLLOUT | EPOLLWRNORM);
}

/**
 * fidfd_admit_recheck() - wake pollers if a refused post would now be accepted
 * @peer: a peer for which a post was refused
 *
 * Context: The progress lock.
 */
void fidfd_admit_recheck(struct fidfd_peer *peer)
{
	fidfd_proto_assert_locked(peer->proto);
	if (peer->tx.refused & fidfd_admit_refusals(peer))
		return;
	peer->tx.refused = 0;
	fidfd_admit_wake(peer->proto);
}

/**
 * fidfd_admit_release() - take a transmit off its endpoint's and peer's counts
 * @tx: a transmit that has ended
 *
 * Its place in the depth is freed later, with its completion.
 *
 * Context: The progress lock.
 */
void fidfd_admit_release(const struct fidfd_tx *tx)
{
	struct fidfd_peer *peer = tx->xfer.peer;
	struct fidfd_proto *proto = tx->req.proto;
	bool full = proto->tx.injected > proto->tx.max_injected;

	fidfd_proto_assert_locked(proto);
	proto->tx.injected -= tx->injected;
	if (unlikely(full) && proto->tx.injected <= proto->tx.max_injected)
		fidfd_admit_wake(proto);
	if (!peer)
		return;
	peer->tx.injected -= tx->injected;
	peer->conn.pending--;
	if (unlikely(proto->tx.pending-- == FIDFD_SHARED_DEPTH))
		fidfd_admit_wake(proto);
}
