/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause */
#ifndef _UAPI_LINUX_FIDFD_NETLINK_H
#define _UAPI_LINUX_FIDFD_NETLINK_H

#include <linux/fidfd.h>

/**
 * DOC: The netlink family
 *
 * The generic netlink family "fidfd" shows objects from outside their process.
 * A socket sees those whose fabric was opened in its network namespace: all of
 * them with CAP_NET_ADMIN there, else those of the user who opened it.
 *
 * An object that exists throughout a dump appears in it exactly once; one that
 * comes or goes meanwhile appears at most once. Each message describes one
 * moment. Receive with a buffer of at least FIDFD_NL_BUFFER bytes.
 *
 * Every number is a __u64, and every address a struct fidfd_addr. A name is
 * terminated, but may hold any other byte. An attribute that does not apply is
 * left out. /proc/PID/fdinfo has the same attributes but for the owner and the
 * nests, named like this: FIDFD_A_SENT_BYTES is "fidfd-sent-bytes".
 */

#define FIDFD_NL_NAME "fidfd"
#define FIDFD_NL_VERSION 1
#define FIDFD_NL_BUFFER 32768
#define FIDFD_NL_LIST_MAX 32 /* the oldest entries that a message lists */

/**
 * enum fidfd_nl_cmd - requests; FIDFD_A_PID and FIDFD_A_DEVICE narrow objects,
 *	parts and events. Under FIDFD_A_DEVICE, only objects that have a domain match.
 * @FIDFD_CMD_UNSPEC: unused
 * @FIDFD_CMD_GET_DEVICES: dump the usable RDMA devices
 * @FIDFD_CMD_GET_OBJECTS: dump what is, or was, an fd. A closed endpoint stays
 *	while it lingers. With FIDFD_A_LISTS, what waits in each is listed.
 * @FIDFD_CMD_GET_PARTS: dump endpoints' peers and domains' address vectors
 * @FIDFD_CMD_SUBSCRIBE: get FIDFD_CMD_EVENT on this socket until it is closed.
 *	ENOSPC at the limit for one user. ENOBUFS on the socket means that events
 *	were lost, and NLMSG_DONE that the module is being unloaded.
 * @FIDFD_CMD_EVENT: not a request: an object's identity, or a device's index,
 *	and FIDFD_A_EVENT
 * @FIDFD_CMD_GET_IGNORED: dump the other RDMA devices, each with FIDFD_A_LACKS
 */
enum fidfd_nl_cmd {
	FIDFD_CMD_UNSPEC,
	FIDFD_CMD_GET_DEVICES,
	FIDFD_CMD_GET_OBJECTS,
	FIDFD_CMD_GET_PARTS,
	FIDFD_CMD_SUBSCRIBE,
	FIDFD_CMD_EVENT,
	FIDFD_CMD_GET_IGNORED,
};

enum fidfd_nl_kind {
	FIDFD_NL_FABRIC,
	FIDFD_NL_DOMAIN,
	FIDFD_NL_EQ,
	FIDFD_NL_CQ,
	FIDFD_NL_CNTR,
	FIDFD_NL_WAITSET,
	FIDFD_NL_POLLSET,
	FIDFD_NL_PEP,
	FIDFD_NL_EP,
	FIDFD_NL_PEER, /* a part: FIDFD_A_ID is its endpoint's */
	FIDFD_NL_AV, /* a part: FIDFD_A_ID is its domain's */
	FIDFD_NL_DEVICE,
};

enum fidfd_nl_state {
	FIDFD_STATE_IDLE, /* not enabled, not connected, or not listening */
	FIDFD_STATE_READY,
	FIDFD_STATE_LISTENING,
	FIDFD_STATE_CONNECTING,
	FIDFD_STATE_SHUT_DOWN,
	FIDFD_STATE_DEAD, /* its device or address space has gone */
	FIDFD_STATE_CLOSED,
	FIDFD_STATE_WAITING, /* a peer for which no channel is free */
	FIDFD_STATE_NO_CREDIT, /* a peer that holds all that we may send it */
	FIDFD_STATE_UNREACHABLE, /* a peer that is silent, or refuses us */
	FIDFD_STATE_RESUMING, /* a peer whose path has failed, and is being replaced */
	FIDFD_STATE_SUSPENDED, /* likewise, but nothing needs a new one yet */
	FIDFD_STATE_DOWN, /* a path that has failed, or a rail that cannot be used */
};

enum fidfd_nl_transport {
	FIDFD_TRANSPORT_LOCAL,
	FIDFD_TRANSPORT_RC,
	FIDFD_TRANSPORT_UD,
	FIDFD_TRANSPORT_VERBS, /* RC, in the verbs protocol */
};

/* How far a transmit has come. */
enum fidfd_nl_stage {
	FIDFD_STAGE_QUEUED, /* it has not begun */
	FIDFD_STAGE_PAGE_FAULT, /* it waits for a page of its buffer */
	FIDFD_STAGE_SENT, /* the device has it */
	FIDFD_STAGE_AT_PEER, /* it waits for a match, or for the peer's answer */
};

enum fidfd_nl_event {
	FIDFD_NL_CONNECTED,
	FIDFD_NL_CONNECT_FAILED,
	FIDFD_NL_DISCONNECTED, /* with FIDFD_A_ERROR unless it was orderly */
	FIDFD_NL_OP_FAILED, /* other than by cancelling, or an empty peek */
	FIDFD_NL_HARDWARE, /* an error of a device, or of a datagram endpoint */
	FIDFD_NL_PATH_DOWN, /* a connection has lost its FIDFD_A_PATH, and goes on */
	FIDFD_NL_FAILOVER, /* it has a new one; FIDFD_A_ERROR is why the old one went */
};

enum fidfd_nl_attr {
	FIDFD_A_UNSPEC,
	FIDFD_A_PAD,
	FIDFD_A_LISTS, /* flag, in a request */

	/* Identity */
	FIDFD_A_KIND, /* enum fidfd_nl_kind */
	FIDFD_A_ID, /* as in tracepoints; not reused soon */
	FIDFD_A_PID, /* in the reader's namespace, or 0 */
	FIDFD_A_UID,
	FIDFD_A_COMMAND, /* name of the process, while it lives */
	FIDFD_A_DEVICE, /* index; left out for a domain that has none */
	FIDFD_A_NAME, /* of a device or an address vector */
	FIDFD_A_STATE, /* enum fidfd_nl_state */
	FIDFD_A_USES, /* its fd and its dependents */
	FIDFD_A_DEAD, /* 1 if nothing more will happen to it */

	/* Devices, fabrics, domains and address vectors */
	FIDFD_A_DEVICE_FLAGS, /* enum fidfd_device_flags */
	FIDFD_A_MTU,
	FIDFD_A_USER_OBJECTS, /* of the fabric's user, in all processes */
	FIDFD_A_USER_CHANNELS, /* likewise */
	FIDFD_A_PINNED_BYTES,
	FIDFD_A_CACHE_ENTRIES,
	FIDFD_A_FAULTS, /* operations that have waited for a page */
	FIDFD_A_WORKER_NS, /* CPU time of kernel workers on its behalf */
	FIDFD_A_TOTALS, /* nest: traffic of all endpoints that it has had */
	FIDFD_A_HANDLE,
	FIDFD_A_ADDRESSES,

	/* Queues */
	FIDFD_A_ENTRIES, /* that fit */
	FIDFD_A_PENDING, /* that are unread */
	FIDFD_A_BACKLOG, /* completions that wait for room in the ring */
	FIDFD_A_WAITERS, /* threads asleep in read() or FIDFD_WAIT */
	FIDFD_A_POLLED, /* 1 if poll, epoll or io_uring watches it */
	FIDFD_A_MEMBERS,
	FIDFD_A_VALUE,
	FIDFD_A_ERRORS,
	FIDFD_A_THRESHOLD, /* of a counter's fd, or of a waiter */
	FIDFD_A_TRIGGERS,
	FIDFD_A_NEXT_TRIGGER, /* the lowest threshold among those */
	FIDFD_A_WAITER, /* nest, repeated: TID, THRESHOLD */
	FIDFD_A_TID,

	/* Traffic: operations that have ended, and their bytes */
	FIDFD_A_SENT,
	FIDFD_A_SENT_BYTES,
	FIDFD_A_RECEIVED,
	FIDFD_A_RECEIVED_BYTES,
	FIDFD_A_RMA, /* reads, writes and atomics that we began */
	FIDFD_A_RMA_BYTES,
	FIDFD_A_RMA_SERVED, /* and that peers began */
	FIDFD_A_ZERO_COPY_BYTES,
	FIDFD_A_BATCHED, /* posts of a burst that waited for company */
	FIDFD_A_UNEXPECTED, /* messages that came before their receive */
	FIDFD_A_FAILED, /* see FIDFD_NL_OP_FAILED */

	/* Endpoints */
	FIDFD_A_TYPE, /* enum fidfd_ep_type */
	FIDFD_A_LOCAL, /* address */
	FIDFD_A_PEER, /* address */
	FIDFD_A_REQUESTS, /* connection requests that wait for an answer */
	FIDFD_A_TX_CQ, /* id */
	FIDFD_A_RX_CQ, /* id */
	FIDFD_A_TX_DEPTH,
	FIDFD_A_RX_DEPTH,
	FIDFD_A_TRANSMITS, /* outstanding */
	FIDFD_A_POSTED, /* receives that no message has matched */
	FIDFD_A_HELD, /* messages that no receive has matched */
	FIDFD_A_HELD_BYTES,
	FIDFD_A_CHANNELS,
	FIDFD_A_CHANNELS_PEAK,
	FIDFD_A_BUFFER_BYTES,
	FIDFD_A_ROUTES, /* of a datagram endpoint */
	FIDFD_A_DROPPED, /* datagrams that it had no room for */
	FIDFD_A_WORKER_CPU, /* where a worker last ran for it */
	FIDFD_A_RECEIVE, /* nest, repeated: TAG, IGNORE, PEER, SIZE, AGE_MS */
	FIDFD_A_MESSAGE, /* nest, repeated: TAG, PEER, SIZE, AGE_MS */
	FIDFD_A_FAILURE, /* nest: the last lost peer: PEER, ERROR, AGE_MS */

	/* Peers */
	FIDFD_A_CREDITS, /* operations that we may still send */
	FIDFD_A_CREDIT_BYTES,
	FIDFD_A_QUEUED, /* transmits that are not yet on their way */
	FIDFD_A_ATTEMPTS, /* to connect, that have failed in a row */
	FIDFD_A_TRANSMIT, /* nest: the oldest: OPCODE, STAGE, TAG, SIZE, AGE_MS */

	/* Operations and events */
	FIDFD_A_OPCODE, /* enum fidfd_opcode */
	FIDFD_A_STAGE, /* enum fidfd_nl_stage */
	FIDFD_A_TAG,
	FIDFD_A_IGNORE,
	FIDFD_A_SIZE,
	FIDFD_A_AGE_MS,
	FIDFD_A_EVENT, /* enum fidfd_nl_event */
	FIDFD_A_ERROR, /* a positive errno */
	FIDFD_A_TIME_NS, /* CLOCK_REALTIME */

	/* An endpoint's bounds, each only while it holds some peer back */
	FIDFD_A_AT_MAX_UNEXPECTED,
	FIDFD_A_AT_MAX_UNEXPECTED_BYTES,
	FIDFD_A_AT_MAX_INJECTED,

	/*
	 * Of a peer that has a channel or a route, of a connected endpoint, and
	 * in a connection's events: enum fidfd_nl_transport
	 */
	FIDFD_A_TRANSPORT,
	/* Traffic: what it has sent or moved by each means, with headers */
	FIDFD_A_LOCAL_BYTES,
	FIDFD_A_DEVICE_BYTES,

	/* Traffic: what it has cost */
	FIDFD_A_INTERRUPTS, /* from the device's CQs */
	FIDFD_A_WORK_REQUESTS, /* to its send and receive queues */
	FIDFD_A_REGISTRATIONS, /* of those, the ones that register memory */
	FIDFD_A_COPIED_BYTES, /* of payload, each time that a CPU copies it */
	/* Of any fd: its ioctls and reads. In TOTALS: of the domain's objects. */
	FIDFD_A_SYSTEM_CALLS,

	/* In events: a struct fidfd_hw_error, and the same in words */
	FIDFD_A_HW_SOURCE, /* enum fidfd_hw_source */
	FIDFD_A_HW_CODE,
	FIDFD_A_HW_DETAIL,
	FIDFD_A_HW_ERROR, /* text */
	FIDFD_A_LACKS, /* text: why a device is ignored */

	/*
	 * Nest, repeated: DEVICE, LOCAL, PEER, STATE. Of a peer: the path that it has
	 * or last had, and the one that is being tried. Also in events.
	 */
	FIDFD_A_PATH,
	FIDFD_A_RAIL, /* nest, repeated, of a domain: DEVICE, LOCAL, STATE */
	FIDFD_A_FAILOVERS, /* traffic: paths that have replaced a failed one */
	FIDFD_A_REPLAYED, /* traffic: frames that those have sent again */

	FIDFD_A_RMA_DIRECT, /* traffic: of RMA, what the two devices did alone */
	FIDFD_A_PINNED_REGIONS, /* of a domain that pins them: those that it has */
	/*
	 * Of a fabric: SENT, RECEIVED, RMA and RMA_SERVED of the endpoints that its user
	 * has closed, since that user last had no fabric
	 */
	FIDFD_A_USER_OPERATIONS,

	__FIDFD_A_COUNT,
};

#define FIDFD_A_MAX (__FIDFD_A_COUNT - 1)

#endif /* _UAPI_LINUX_FIDFD_NETLINK_H */
