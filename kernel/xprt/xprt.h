/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The seam between connections and the ways to reach a peer. A transport
 * supplies a struct fidfd_xprt_ops, and embeds the structs of this file in its
 * own. Besides these, the layers above use only listener.h, device.h and
 * registrar.h.
 *
 * An endpoint has a context of each transport that its domain offers. xprt.c
 * lists the transports, and chooses the one for a peer.
 *
 * A reliable transport makes paths. A path carries frames in order, and moves
 * chunks of pinned memory beside them. A datagram transport supplies the table
 * of datagram.h instead of the path operations. A path of the verbs protocol has
 * the calls of verbs.h instead of those for frames and MRs.
 *
 * Everything here needs the progress lock, unless it says otherwise.
 */
#ifndef FIDFD_XPRT_XPRT_H
#define FIDFD_XPRT_XPRT_H

#include <linux/fidfd_netlink.h>

#include "core/progress.h"
#include "mm/memory.h"
#include "xprt/errors.h"
#include "xprt/wire.h"

/* MRs that one path may have in use at a time. */
#define FIDFD_PATH_MRS 64
/* And READs and WRITEs. Adapters allow no more READs, and a further one would block. */
#define FIDFD_PATH_TRANSFERS 16

#define FIDFD_BOUNCE_SIZE SZ_8K

/* Time is counted in ticks, so that a stall of this node blames no peer. */
#define FIDFD_TIMEOUT_TICKS 10

struct fidfd_attachment;
struct fidfd_datagram_ops;
struct fidfd_listener;
struct fidfd_mr;
struct fidfd_offer;
struct fidfd_path;
struct fidfd_wc;
struct fidfd_xprt;

/**
 * struct fidfd_span - the part of the owner's buffer that is to move next
 * @ubuf: the buffer
 * @offset: where the part begins
 * @len: its length, at most FIDFD_MAX_CHUNK
 * @incoming: it gets the peer's bytes; otherwise the peer gets its bytes
 */
struct fidfd_span {
	const struct fidfd_ubuf *ubuf;
	u64 offset;
	u32 len;
	bool incoming;
};

/**
 * struct fidfd_path_upcalls - how a path calls its user, under the progress lock
 * @up: it is connected, and path->pdata is the peer's. Non-zero fails it.
 * @frame: a frame's payload has arrived. Non-zero fails the path.
 * @bare: likewise for a bare frame; see fidfd_path_may_bare()
 * @offered: the peer's ->offer(), in its thread, which may not sleep. True if the
 *	message is taken.
 * @writable: after arrivals or completions: there may be room to send
 * @may_end: it has failed and stopped. If false, it keeps its MRs, and asks again
 *	after the user's next ->disconnect(). Only the RC transport asks.
 * @down: it has failed with path->error, and the device no longer uses its MRs.
 *	The path is freed on return.
 * @unconfirmed: from ->unconfirmed(): the payload of one frame
 * @receives: in the verbs protocol, like the next: it takes receives from now on.
 *	This is not called in the owner's address space.
 * @completed: a work request has ended
 */
struct fidfd_path_upcalls {
	int (*up)(struct fidfd_path *path);
	int (*frame)(struct fidfd_path *path, const void *payload, u32 len);
	int (*bare)(struct fidfd_path *path, u8 flags, const void *body,
		    u32 len);
	bool (*offered)(struct fidfd_path *path,
			const struct fidfd_offer *offer);
	void (*writable)(struct fidfd_path *path);
	bool (*may_end)(struct fidfd_path *path);
	void (*down)(struct fidfd_path *path);
	void (*unconfirmed)(struct fidfd_path *path, void *payload, u32 len);
	void (*receives)(struct fidfd_path *path);
	void (*completed)(struct fidfd_path *path, const struct fidfd_wc *wc);
};

/**
 * struct fidfd_xprt_ops - what a transport supplies
 * @transport: its name in reports
 * @create: allocates a transport context with only its ops set, or returns
 *	NULL. No lock.
 * @destroy: frees one that is not open. No lock.
 * @open: optional: takes hold of xprt->device; -ENODEV if that has gone
 * @close: optional: undoes that, once every path is down
 * @trim: optional: frees the MRs and buffers that are cached and idle
 * @buffer_bytes: optional: the memory of buffers that xprt->counts leaves out
 * @reaches: true if it is a way from our name, which may be all zero, to a peer
 * @bind: set by a transport that uses a device, like the next two: reserves
 *	@addr there, and fills in a port of zero. With a @domain, the address
 *	must be on that domain's device. Returns the listener's binding, or an
 *	ERR_PTR. No lock.
 * @listen: lets peers connect; @tos is their traffic class, or -1. No lock.
 * @unbind: frees a binding. No upcall is running once it returns. No lock.
 * @connect: starts a path, or returns NULL for want of memory. @from may be all
 *	zero. The path ends in ->down(), whatever goes wrong.
 * @accept: takes a listener's request, which then ends in ->down() as well. With
 *	FIDFD_WIRE_REPLAY, the answer has path->ticket.
 * @reject: refuses a request and frees it. No lock.
 * @answered: true once the peer has accepted, even before ->up() is called
 * @disconnect: fails the path. ->down() follows, never from within this call.
 * @probe: optional: checks now that the peer is still there
 * @tick: once for each fidfd_tick(): frees idle buffers. Probes a silent peer if a
 *	frame is unconfirmed, or if the user says that it has @watched for it.
 * @unconfirmed: set by a transport that can lose frames: during ->down(), shows
 *	the user those that the peer may lack, oldest first
 * @get_frame: sends the open frame and opens another. Returns where its payload
 *	begins, or NULL until a later ->writable().
 * @flush: sends the open frame. Committed records may wait until this is called.
 * @offer: optional: shows a message to the peer's user here and now, if that would
 *	overtake no frame. True if it was taken; otherwise it must go in a frame.
 *	@len is for the count of bytes.
 * @drained: true if no frame is open or asked for, and none that is signalled is
 *	in flight
 * @mr_export: pins the start of @span, and lets the peer move it. Fails like
 *	fidfd_chunk_pin(); with -EINPROGRESS if the caller is to try again after
 *	->writable(); or with -ENOBUFS if no MR is to be had. On a stripe the MR is
 *	busy until the peer can use it.
 * @mr_transfer: moves the start of @span to or from what the peer has exported, and
 *	cuts its length to that. Returns NULL if that is done, or else an MR whose
 *	->done() follows unless the path fails. Fails like @mr_export. See also
 *	fidfd_path_confirms_writes().
 * @mr_bounce: for a path with grants: an MR that is a kernel buffer of
 *	FIDFD_BOUNCE_SIZE bytes. Fails with -EINPROGRESS like @mr_export; -ENOMEM; or
 *	-ENOBUFS if the device cannot READ into such a buffer.
 * @mr_post: moves as many bytes of that as its chunk says, as @mr_transfer would
 * @mr_put: releases an MR. False if the device still uses it: try again after
 *	mr->done().
 * @datagram: set by a datagram transport, in place of @connect to @mr_put
 */
struct fidfd_xprt_ops {
	enum fidfd_nl_transport transport;
	struct fidfd_xprt *(*create)(void);
	void (*destroy)(struct fidfd_xprt *xprt);
	int (*open)(struct fidfd_xprt *xprt);
	void (*close)(struct fidfd_xprt *xprt);
	void (*trim)(struct fidfd_xprt *xprt);
	u64 (*buffer_bytes)(const struct fidfd_xprt *xprt);
	bool (*reaches)(const struct fidfd_xprt *xprt,
			const struct fidfd_addr *from,
			const struct fidfd_addr *to);

	void *(*bind)(struct fidfd_listener *listener, struct fidfd_addr *addr,
		      const struct fidfd_domain *domain);
	int (*listen)(void *binding, int tos);
	void (*unbind)(void *binding);

	struct fidfd_path *(*connect)(struct fidfd_xprt *xprt,
				      const struct fidfd_addr *from,
				      const struct fidfd_addr *to,
				      const struct fidfd_private_data *pdata);
	void (*accept)(struct fidfd_path *path, struct fidfd_xprt *xprt,
		       const struct fidfd_private_data *pdata);
	void (*reject)(struct fidfd_path *path, enum fidfd_reject_reason reason,
		       const void *data, u8 len);
	bool (*answered)(struct fidfd_path *path);
	void (*disconnect)(struct fidfd_path *path, int err);
	void (*probe)(struct fidfd_path *path);
	void (*tick)(struct fidfd_path *path, bool watched);
	void (*unconfirmed)(struct fidfd_path *path);

	void *(*get_frame)(struct fidfd_path *path);
	void (*flush)(struct fidfd_path *path);
	bool (*offer)(struct fidfd_path *path, const struct fidfd_offer *offer,
		      u32 len);
	bool (*drained)(const struct fidfd_path *path);

	struct fidfd_mr *(*mr_export)(struct fidfd_path *path,
				      const struct fidfd_span *span);
	struct fidfd_mr *(*mr_transfer)(struct fidfd_path *path,
					struct fidfd_span *span,
					u64 remote_addr, u32 rkey);
	struct fidfd_mr *(*mr_bounce)(struct fidfd_path *path, bool incoming);
	void (*mr_post)(struct fidfd_path *path, struct fidfd_mr *mr,
			u64 remote_addr, u32 rkey);
	bool (*mr_put)(struct fidfd_path *path, struct fidfd_mr *mr);

	const struct fidfd_datagram_ops *datagram;
};

extern const struct fidfd_xprt_ops fidfd_local_xprt;
extern const struct fidfd_xprt_ops fidfd_local_datagram_xprt;
extern const struct fidfd_xprt_ops fidfd_rdma_xprt;
extern const struct fidfd_xprt_ops fidfd_ud_xprt;
extern const struct fidfd_xprt_ops fidfd_verbs_xprt;

/**
 * struct fidfd_xprt_counts - what an endpoint's transports have done
 * @local_bytes: sent or moved by the local transport, with headers
 * @device_bytes: likewise by the device
 * @copied_bytes: of payload, that a CPU has copied. The user adds its own.
 * @work_requests: posted to the device's send and receive queues
 * @registrations: of those, the ones that register an MR
 * @interrupts: calls of a device CQ's handler, which has no lock
 * @failovers: the user's: paths that have replaced a failed one
 * @replayed: the user's: frames that it has sent again
 * @buffers: the frame buffers of RC paths; needs no lock
 * @extra_buffers: of those, the ones beyond what each path may always have
 */
struct fidfd_xprt_counts {
	u64 local_bytes;
	u64 device_bytes;
	u64 copied_bytes;
	u64 work_requests;
	u64 registrations;
	atomic64_t interrupts;
	u64 failovers;
	u64 replayed;
	atomic_t buffers;
	u32 extra_buffers;
};

/**
 * struct fidfd_xprt - a transport context: what one endpoint's paths share
 * @ops: its transport
 * @next: the endpoint's next context, in order of preference. A list is known by
 *	its first context, and its links never change.
 * @upcalls: its paths' user. The user sets this and the next eight before ->open().
 * @owner: the user's
 * @progress: its lock and its work
 * @notify: @evicted or @port_changed has been set. Called under a spinlock, and
 *	without the progress lock.
 * @counts: shared by the endpoint's contexts
 * @tos: IP traffic class, or -1 for the site's default
 * @cpu: where completions should arrive, unless @progress asks for a CPU
 * @one_path: it will seldom have a second path
 * @grants: of FIDFD_WIRE_GRANTS, those that its peers get if the device allows
 * @spare: it is opened on demand, on the device of some rail
 * @device: index of its device, or FIDFD_DEVICE_NONE
 * @paths: the user's count of its paths
 * @attachment: its hold on a device, from ->open() on; NULL if it uses none
 * @is_open: between ->open() and ->close()
 * @evicted: the device is going, so close the context soon; set without the lock
 * @cut: the user's: it has acted on that
 * @port_changed: a port has gone down or come up; likewise set, and the user clears it
 */
struct fidfd_xprt {
	const struct fidfd_xprt_ops *ops;
	struct fidfd_xprt *next;
	const struct fidfd_path_upcalls *upcalls;
	void *owner;
	struct fidfd_progress *progress;
	void (*notify)(struct fidfd_xprt *xprt);
	struct fidfd_xprt_counts *counts;
	int tos;
	u32 cpu;
	bool one_path;
	u16 grants;
	bool spare;
	u32 device;
	u32 paths;
	struct fidfd_attachment *attachment;
	bool is_open;
	bool evicted;
	bool cut;
	bool port_changed;
};

enum fidfd_path_state {
	FIDFD_PATH_REQUESTED,
	FIDFD_PATH_CONNECTING,
	FIDFD_PATH_ACCEPTING,
	FIDFD_PATH_UP,
	FIDFD_PATH_DOWN,
};

/**
 * struct fidfd_open_frame - the frame that a path's user is filling
 * @buf: its start, where the transport's header goes; NULL if none is open
 * @len: bytes in it, the header included
 * @signalled: ->writable() is to follow when it is complete
 * @urgent: see fidfd_path_urge()
 * @flags: enum fidfd_frame_flags that the user has asked for
 * @invalidates: see fidfd_path_invalidate()
 * @rkey: and what
 * @corked_len: of its bytes, those that may wait for more
 * @corked: and how many records they hold
 * @bare: how to send it as a bare frame
 * @bare.frame_len: @len with only its one record; if @len has grown, it is not bare
 * @bare.offset: where the bare frame's body begins
 * @bare.len: the body's length
 * @bare.flags: the flags of its one record
 */
struct fidfd_open_frame {
	void *buf;
	u32 len;
	bool signalled;
	bool urgent;
	u8 flags;
	bool invalidates;
	u32 rkey;
	u32 corked_len;
	u32 corked;
	struct {
		u32 frame_len;
		u32 offset;
		u32 len;
		u8 flags;
	} bare;
};

/**
 * struct fidfd_path_numbers - a path's counts of the frames that have records
 * @sent: those that it has sent, and so the number of the open one
 * @confirmed: of those, the ones that the peer's module has or, without
 *	FIDFD_WIRE_REPLAY, that the device has completed
 * @taken: those that it has given to its user
 */
struct fidfd_path_numbers {
	u32 sent;
	u32 confirmed;
	u32 taken;
};

#define FIDFD_RTT_SAMPLES 3

/**
 * struct fidfd_rtt - a path's round trip, from module to module
 * @ns: the latest samples, newest first
 * @frame: the number of the frame whose confirmation ends the next
 * @window: the path's, when a ping last asked for more buffers
 * @since: when that was sent, in ns; 0 if no sample is being taken
 * @valid_until: the jiffy at which another is due; 0 if one is due now
 */
struct fidfd_rtt {
	u32 ns[FIDFD_RTT_SAMPLES];
	u32 frame;
	u32 window;
	u64 since;
	unsigned long valid_until;
};

/**
 * struct fidfd_path - one reliable way to one peer
 * @ops: its transport
 * @xprt: NULL while it is a request that nobody has taken
 * @owner: the user's
 * @state: how far it has come
 * @error: why it is down, a negative errno
 * @established: it is or was up
 * @accepted: we have accepted it, and the peer may have seen it come up
 * @no_listener: its request was rejected because nothing listens at that port
 * @replay: it has FIDFD_WIRE_REPLAY; the user sets this in ->up()
 * @held: the user's: while it is set, ->get_frame() opens no frame
 * @local_acks: a frame's completion does not show that the peer has it (iWARP)
 * @lossless: what is committed now reaches the peer; cleared without the lock
 * @can_bare: it can send bare frames
 * @software: its device is a CPU
 * @distant: the user's: its round trip takes longer than sending 64 KiB in frames
 * @write_refused: it has failed because the peer's device refused a WRITE. No work
 *	request that had not completed was carried out.
 * @grants: from ->up() on, of FIDFD_WIRE_GRANTS, those that we can use
 * @window: the most buffer credit that it has had since it was last idle
 * @stripe: the user's: unless 0, the path only moves chunks, under this number
 * @rtt: the user's
 * @open: the frame being filled
 * @frames_sent: also the number that @open will have
 * @frames_done: of those, known to be complete
 * @numbers: see there
 * @mrs: MRs that it has in use; in ->down(), that it had
 * @silent_ticks: since the last sign of the peer, or since connecting began
 * @idle_ticks: since the last frame with a payload
 * @connect_ticks: that connecting may take; the user may change it
 * @pdata: our private data until it is sent, then the peer's if there was any
 * @verbs_pdata: the same, in the verbs protocol
 * @refusal_len: bytes that a listener's ->request() has put there for its refusal
 * @ticket: the one in the acceptance, with FIDFD_WIRE_REPLAY
 * @device: index of the device that a request arrived on, or FIDFD_DEVICE_NONE
 * @local: our address; from ->up() on, with the port that a connect came from
 * @peer: the peer's name
 * @node: the user's, while it is a request or a stripe
 * @hw: what its device has reported, for fidfd_path_explain()
 */
struct fidfd_path {
	const struct fidfd_xprt_ops *ops;
	struct fidfd_xprt *xprt;
	void *owner;
	enum fidfd_path_state state;
	int error;
	bool established;
	bool accepted;
	bool no_listener;
	bool replay;
	bool held;
	bool local_acks;
	bool lossless;
	bool can_bare;
	bool software;
	bool distant;
	bool write_refused;
	u16 grants;
	u32 window;
	u32 stripe;
	struct fidfd_rtt rtt;
	struct fidfd_open_frame open;
	u32 frames_sent;
	u32 frames_done;
	struct fidfd_path_numbers numbers;
	u32 mrs;
	u32 silent_ticks;
	u32 idle_ticks;
	u32 connect_ticks;
	union {
		struct fidfd_private_data pdata;
		struct fidfd_verbs_private_data verbs_pdata;
	};
	u8 refusal_len;
	struct fidfd_wire_ticket ticket;
	u32 device;
	struct fidfd_addr local;
	struct fidfd_addr peer;
	struct list_head node;
	struct fidfd_hw_errors hw;
};

/**
 * struct fidfd_mr - a pinned chunk that a path can export or transfer
 * @chunk: the pages
 * @data: from ->mr_bounce(), the buffer; the chunk then has only a length
 * @addr: once it is exported, the peer's address for it
 * @rkey: and the rkey for it
 * @busy: the device is working on it, and @done will be called
 * @last: the user's, like the rest: it moves the end of the peer's chunk
 * @done: the device has finished with it
 * @owner: for @done
 * @path: its path
 * @offset: of the chunk in its operation
 * @node: among that operation's
 */
struct fidfd_mr {
	struct fidfd_chunk chunk;
	void *data;
	u64 addr;
	u32 rkey;
	bool busy;
	bool last;
	void (*done)(struct fidfd_mr *mr);
	void *owner;
	struct fidfd_path *path;
	u64 offset;
	struct list_head node;
};

const struct fidfd_xprt_ops *fidfd_device_xprt(enum fidfd_service service);
struct fidfd_xprt *fidfd_xprts_create(const struct fidfd_domain *domain,
				      enum fidfd_service service);
void fidfd_xprts_destroy(struct fidfd_xprt *xprts);
int fidfd_xprts_open(struct fidfd_xprt *xprts);
void fidfd_xprt_close(struct fidfd_xprt *xprt);
void fidfd_xprts_close(struct fidfd_xprt *xprts);
struct fidfd_xprt *fidfd_xprts_choose(struct fidfd_xprt *xprts,
				      const struct fidfd_addr *from,
				      const struct fidfd_addr *to);
struct fidfd_xprt *fidfd_xprts_find(struct fidfd_xprt *xprts,
				    const struct fidfd_path *request);
struct fidfd_xprt *fidfd_xprts_on_device(struct fidfd_xprt *xprts, u32 device);
struct fidfd_xprt *fidfd_xprts_at(struct fidfd_xprt *xprts,
				  const struct fidfd_addr *local);

static inline struct net *fidfd_xprt_net(const struct fidfd_xprt *xprt)
{
	return xprt->progress->domain->obj.fabric->net;
}

void fidfd_private_data_stamp(struct fidfd_private_data *pdata, u8 min, u8 max);
int fidfd_reject_errno(u8 reason);
unsigned int fidfd_peer_timeout(const struct fidfd_domain *domain);

/* The period of keepalives and time-outs, in jiffies. */
static inline unsigned long fidfd_tick(const struct fidfd_domain *domain)
{
	return fidfd_peer_timeout(domain) * HZ / FIDFD_TIMEOUT_TICKS;
}

int fidfd_xprt_init(void);
void fidfd_xprt_exit(void);

static inline bool fidfd_has_replay(const struct fidfd_private_data *pdata)
{
	return le16_to_cpu(pdata->features) & FIDFD_WIRE_REPLAY;
}

static inline bool fidfd_path_is_verbs(const struct fidfd_path *path)
{
	return path->ops->transport == FIDFD_TRANSPORT_VERBS;
}

/* Sequence numbers wrap. */
static inline bool fidfd_seq_before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

/* Filling a frame is inline, so that indirect calls cost per frame only. */

/* The bytes left in the open frame. */
static inline u32 fidfd_path_room(const struct fidfd_path *path)
{
	return FIDFD_FRAME_SIZE - path->open.len;
}

/*
 * True if a range ends in the frame buffer in which it starts. Every transport
 * aligns its buffers to their size. This is what hardened usercopy would check, in
 * 200 instructions, so the copies of small messages use it instead.
 */
static inline bool fidfd_frame_holds(const void *start, u64 len)
{
	return len <=
	       FIDFD_FRAME_SIZE - (unsigned long)start % FIDFD_FRAME_SIZE;
}

/*
 * Returns room for at least @len bytes, and fidfd_path_room() in all; or NULL
 * until a later ->writable(). Nothing is taken until fidfd_path_commit().
 */
static inline void *fidfd_path_reserve(struct fidfd_path *path, u32 len)
{
	if (path->open.buf && len <= fidfd_path_room(path))
		return path->open.buf + path->open.len;
	return path->ops->get_frame(path);
}

/* Adds @len reserved bytes to the open frame. */
static inline void fidfd_path_commit(struct fidfd_path *path, u32 len)
{
	path->open.len += len;
	path->idle_ticks = 0;
}

/* The open frame needs the peer's module now, even if its program is busy. */
static inline void fidfd_path_urge(struct fidfd_path *path)
{
	path->open.urgent = true;
}

/* The peer's module is to confirm the open frame at once. */
static inline void fidfd_path_ask(struct fidfd_path *path)
{
	if (path->replay)
		path->open.flags |= FIDFD_FRAME_PING;
}

/* The open frame asks the peer to post more buffers. */
static inline void fidfd_path_widen(struct fidfd_path *path)
{
	path->open.flags |= FIDFD_FRAME_HUNGRY;
}

/*
 * True if the completion of a WRITE does not show that its bytes would outlast the
 * path. The user must then follow the ->mr_transfer() with a record, in the open
 * frame, and the MR is done once the peer has confirmed that.
 */
static inline bool fidfd_path_confirms_writes(const struct fidfd_path *path)
{
	return path->local_acks && path->replay;
}

/*
 * Has the open frame invalidate an rkey that the peer has exported on this path,
 * which spares the peer a work request and its completion. A frame can do that
 * for one. An iWARP device may not check the key, and is never trusted with this.
 */
static inline void fidfd_path_invalidate(struct fidfd_path *path, u32 rkey)
{
	path->open.invalidates = !path->local_acks;
	path->open.rkey = rkey;
}

/* The @len bytes just committed may wait while the device has other work. */
static inline void fidfd_path_cork(struct fidfd_path *path, u32 len)
{
	path->open.corked_len += len;
	path->open.corked++;
}

/*
 * If the @len bytes just committed at @rec stay alone in their frame, it may go
 * bare: without the frame's header and the record's first @head bytes, for
 * which @flags stand in.
 */
static inline void fidfd_path_may_bare(struct fidfd_path *path, const void *rec,
				       u32 len, u32 head, u8 flags)
{
	const u32 first = sizeof(struct fidfd_frame_hdr);

	/* To some devices, a buffer of no bytes means one of 2 GiB. */
	if (rec != path->open.buf + first || !path->can_bare || len == head)
		return;
	path->open.bare.frame_len = path->open.len;
	path->open.bare.offset = first + head;
	path->open.bare.len = len - head;
	path->open.bare.flags = flags;
}

/* Asks for ->writable() when the open frame is complete; returns its number. */
static inline u32 fidfd_path_signal(struct fidfd_path *path)
{
	path->open.signalled = true;
	return path->frames_sent;
}

/* True once the frame with the number from fidfd_path_signal() is complete. */
static inline bool fidfd_path_frame_done(const struct fidfd_path *path,
					 u32 frame)
{
	return fidfd_seq_before(frame, path->frames_done);
}

#endif
