/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The part of the transport table that is for datagrams. There are no paths: a
 * context has one queue, and a lookup turns a peer's name into a destination.
 *
 * Everything here needs the progress lock, unless it says otherwise.
 */
#ifndef FIDFD_XPRT_DATAGRAM_H
#define FIDFD_XPRT_DATAGRAM_H

#include "xprt/listener.h"

/**
 * struct fidfd_lookup - the search for a peer's queue; a transport embeds it
 * @xprt: the context that searches
 * @hw: the hardware error behind a failure of ->lookup_result(), or all zero
 */
struct fidfd_lookup {
	struct fidfd_xprt *xprt;
	struct fidfd_hw_error hw;
};

/**
 * struct fidfd_dest - the way to a peer's queue; a transport embeds it
 * @xprt: the context that sends to it
 * @id: of that queue, as ->next_caller() gives it
 */
struct fidfd_dest {
	struct fidfd_xprt *xprt;
	u64 id;
};

/**
 * struct fidfd_datagram - one that is to go, or has come
 * @from: of one that has come, the sender's name; zero if it is unknown
 * @payload: its bytes
 * @len: how many
 * @has_data: @data is valid
 * @tagged: @tag is valid
 * @data: for the receiver's completion
 * @tag: for its matching
 */
struct fidfd_datagram {
	struct fidfd_addr from;
	void *payload;
	u32 len;
	bool has_data;
	bool tagged;
	u32 data;
	u64 tag;
};

/**
 * struct fidfd_datagram_upcalls - how a datagram transport calls its user
 * @received: the payload is valid until this returns
 * @sent: the device is done with a datagram that had an owner
 * @failed: the queue has a hardware error, for which its sends will end in -EIO
 * @writable: after any of those: there may be room to send, or the queue has failed
 * @looked_up: there is something for ->next_caller(). Has no progress lock.
 */
struct fidfd_datagram_upcalls {
	void (*received)(struct fidfd_xprt *xprt,
			 const struct fidfd_datagram *dg);
	void (*sent)(void *owner, int err);
	void (*failed)(struct fidfd_xprt *xprt, struct fidfd_hw_error hw);
	void (*writable)(struct fidfd_xprt *xprt);
	void (*looked_up)(struct fidfd_xprt *xprt);
};

enum fidfd_datagram_state {
	FIDFD_DATAGRAMS_STOPPED,
	FIDFD_DATAGRAMS_RUNNING,
	FIDFD_DATAGRAMS_FAILED, /* only ->stop() is left */
};

/**
 * struct fidfd_datagram_xprt - a transport context for datagrams
 * @xprt: its head
 * @upcalls: set by the user before it listens, like the next two
 * @listener: whose name, port and partition ->open() takes
 * @tagged: the datagrams that it takes can have tags
 * @blocked: the user's
 * @max_payload: set by ->open()
 * @state: of its queue; the transport sets it
 */
struct fidfd_datagram_xprt {
	struct fidfd_xprt xprt;
	const struct fidfd_datagram_upcalls *upcalls;
	const struct fidfd_listener *listener;
	bool tagged;
	struct list_head blocked;
	u32 max_payload;
	enum fidfd_datagram_state state;
};

static inline struct fidfd_datagram_xprt *
to_datagram_xprt(struct fidfd_xprt *xprt)
{
	return container_of(xprt, struct fidfd_datagram_xprt, xprt);
}

/**
 * struct fidfd_datagram_ops - what a datagram transport supplies
 * @start: makes a new queue on an open context; peers must look it up anew
 * @stop: destroys the queue, if there is one, and ends its sends with @err
 * @reserve: room for a payload, which the next @send sends; ERR_PTR(-EAGAIN)
 *	until a later ->writable(); or ERR_PTR(-ENOMEM)
 * @send: returns 0 if it is done; -EINPROGRESS if ->sent() follows, for an @owner
 *	that is not NULL; or another negative errno
 * @drained: optional: true if no send is in flight
 * @lookup_start: schedules @work when it has an answer; or returns an ERR_PTR
 * @lookup_result: a new destination, or an ERR_PTR; -EINPROGRESS until then
 * @lookup_end: at any stage. The work is not scheduled once it has returned.
 * @dest_put: drops the reference that @lookup_result gave
 * @next_caller: optional: the name of the next peer that has looked us up, and an
 *	id for the queue that it claims to have; false if there is none
 */
struct fidfd_datagram_ops {
	int (*start)(struct fidfd_xprt *xprt);
	void (*stop)(struct fidfd_xprt *xprt, int err);
	void *(*reserve)(struct fidfd_xprt *xprt);
	int (*send)(struct fidfd_xprt *xprt, struct fidfd_dest *dest,
		    const struct fidfd_datagram *dg, void *owner);
	bool (*drained)(const struct fidfd_xprt *xprt);

	struct fidfd_lookup *(*lookup_start)(struct fidfd_xprt *xprt,
					     const struct fidfd_addr *to,
					     struct fidfd_work *work);
	struct fidfd_dest *(*lookup_result)(struct fidfd_lookup *lookup);
	void (*lookup_end)(struct fidfd_lookup *lookup);
	void (*dest_put)(struct fidfd_dest *dest);
	bool (*next_caller)(struct fidfd_xprt *xprt, struct fidfd_addr *name,
			    u64 *id);
};

#endif
