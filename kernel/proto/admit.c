// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Whether an endpoint takes one more transmit. Peers that are slow to receive
 * may use up most of its depth and of its room for injected data, but each
 * other peer keeps a little of both.
 */
#include "proto/tx.h"

/* Unfinished transmits beyond which only peers with few of them get more. */
#define FIDFD_SHARED_DEPTH (FIDFD_MAX_DEPTH - FIDFD_MAX_DEPTH / 8)
#define FIDFD_OWN_DEPTH 8
#define FIDFD_OWN_INJECTED (4 * FIDFD_MAX_INJECT)

enum fidfd_refusal {
	FIDFD_REFUSED_CREDIT = BIT(0),
	FIDFD_REFUSED_DEPTH = BIT(1),
	FIDFD_REFUSED_INJECT = BIT(2),
};

/* The reasons for which some transmit on @conn would be refused now. */
static u8 fidfd_admit_refusals(const struct fidfd_conn *conn)
{
	u32 credit = fidfd_conn_is_up(conn) ? conn->tx_count :
					      FIDFD_CREDIT_COUNT;
	const struct fidfd_ep *ep = conn->ep;
	u8 refusals = 0;

	if (unlikely(conn->queued >= credit))
		refusals |= FIDFD_REFUSED_CREDIT;
	if (unlikely(ep->pending >= FIDFD_SHARED_DEPTH) &&
	    conn->pending >= FIDFD_OWN_DEPTH)
		refusals |= FIDFD_REFUSED_DEPTH;
	if (unlikely(ep->injected > ep->max_injected) &&
	    conn->injected >= FIDFD_OWN_INJECTED)
		refusals |= FIDFD_REFUSED_INJECT;
	return refusals;
}

/* Returns 0 or -EAGAIN. A @triggered transmit does not join @conn yet. */
int fidfd_admit_check(struct fidfd_conn *conn, const struct fidfd_tx *tx,
		      bool triggered)
{
	struct fidfd_ep *ep = conn->ep;
	u8 refusals = fidfd_admit_refusals(conn);

	fidfd_ep_assert_locked(conn->ep);
	if (atomic_read(&ep->tx_used) >= ep->tx_depth)
		return -EAGAIN;
	if (unlikely(triggered)) {
		if (!tx->injected || ep->injected <= ep->max_injected)
			return 0;
	} else {
		if (!tx->injected)
			refusals &= ~FIDFD_REFUSED_INJECT;
		if (likely(!refusals))
			return 0;
		conn->refused = refusals;
	}
	WRITE_ONCE(ep->starved, true);
	return -EAGAIN;
}

void fidfd_admit_wake(struct fidfd_ep *ep)
{
	fidfd_ep_assert_locked(ep);
	WRITE_ONCE(ep->starved, false);
	wake_up_poll(&ep->wait, EPOLLOUT | EPOLLWRNORM);
}

/* Wakes pollers if the post that @conn refused would now be taken. */
void fidfd_admit_recheck(struct fidfd_conn *conn)
{
	fidfd_ep_assert_locked(conn->ep);
	if (conn->refused & fidfd_admit_refusals(conn))
		return;
	conn->refused = 0;
	fidfd_admit_wake(conn->ep);
}

/* Takes a transmit that has ended off its endpoint's and connection's counts. */
void fidfd_admit_release(const struct fidfd_tx *tx)
{
	struct fidfd_conn *conn = tx->xfer.conn;
	struct fidfd_ep *ep = tx->req.ep;
	bool full = ep->injected > ep->max_injected;

	fidfd_ep_assert_locked(tx->req.ep);
	ep->injected -= tx->injected;
	if (unlikely(full) && ep->injected <= ep->max_injected)
		fidfd_admit_wake(ep);
	if (!conn)
		return;
	conn->injected -= tx->injected;
	conn->pending--;
	if (unlikely(ep->pending-- == FIDFD_SHARED_DEPTH))
		fidfd_admit_wake(ep);
}
