/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A channel is one RC QP that carries frames in order, and pieces of user
 * memory beside them. Everything here needs the hub's engine locked, unless it
 * says otherwise.
 */
#ifndef FIDFD_XPRT_RDMA_PATH_H
#define FIDFD_XPRT_RDMA_PATH_H

#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "xprt/rdma/dma.h"
#include "mm/memory.h"
#include "core/progress.h"
#include "xprt/rdma/quarantine.h"
#include "xprt/wire.h"

/* The send queue has room for all of these at once, so no post can fail. */
#define FIDFD_PATH_FRAMES 64
#define FIDFD_PATH_MRS 40
#define FIDFD_WRS_PER_MR 4
#define FIDFD_SQ_DEPTH \
	(FIDFD_PATH_FRAMES + FIDFD_PATH_MRS * FIDFD_WRS_PER_MR + 1)

#define FIDFD_POLL_BATCH 8

/* Time is counted in ticks, so that a stall of this node blames no peer. */
#define FIDFD_TIMEOUT_TICKS 10

struct fidfd_path;

/**
 * struct fidfd_path_ops - how a channel calls its user, with the engine locked
 * @up: it is connected; chan->pdata is the peer's. Non-zero fails it.
 * @frame: a frame's payload arrived. Non-zero fails the channel.
 * @bare: likewise, for what fidfd_path_may_bare() left of one
 * @writable: after arrivals or completions: there may be room to send
 * @down: it has failed with chan->error, and its QP and keys are destroyed or in
 *	quarantine. The channel is freed on return.
 */
struct fidfd_path_ops {
	int (*up)(struct fidfd_path *path);
	int (*frame)(struct fidfd_path *path, const void *payload, u32 len);
	int (*bare)(struct fidfd_path *path, u8 flags, const void *body,
		    u32 len);
	void (*writable)(struct fidfd_path *path);
	void (*down)(struct fidfd_path *path);
};

/**
 * struct fidfd_xprt - what the channels of one endpoint share
 * @progress: their lock; set by the user, like the next four
 * @ops: their user
 * @attachment: the hold on the device
 * @tos: IP traffic class, or -1 for the site's default
 * @vector: completion vector, taken modulo the number that the device has
 * @pd: keys hold across a PD, so no other endpoint has this one
 * @spare_mrs: registrations that are not in use; valid ones first, by last use
 * @mrs: registrations in all
 * @mr_size: bytes that one can cover
 * @mr_page_size: in pages of this size
 * @buffers: frame buffers in all
 * @wcs: for polling; on the stack they would be zeroed each time
 */
struct fidfd_xprt {
	struct fidfd_progress *progress;
	const struct fidfd_path_ops *ops;
	struct fidfd_attachment attachment;
	int tos;
	u32 vector;
	struct ib_pd *pd;
	struct list_head spare_mrs;
	u32 mrs;
	u32 mr_size;
	u32 mr_page_size;
	u32 buffers;
	struct ib_wc wcs[FIDFD_POLL_BATCH];
};

static inline u32 fidfd_xprt_vector(const struct fidfd_xprt *xprt)
{
	int cpu = READ_ONCE(xprt->progress->cpu);

	return (cpu < 0 ? xprt->vector : cpu) %
	       xprt->attachment.ibdev->num_comp_vectors;
}

enum fidfd_path_state {
	FIDFD_PATH_REQUESTED,
	FIDFD_PATH_RESOLVING_ADDR,
	FIDFD_PATH_RESOLVING_ROUTE,
	FIDFD_PATH_CONNECTING,
	FIDFD_PATH_ACCEPTING,
	FIDFD_PATH_UP,
	FIDFD_PATH_DOWN,
};

struct fidfd_frame {
	struct list_head node;
	struct fidfd_frame_hdr *hdr;
	struct fidfd_dma dma;
	u32 wr; /* its place in the send queue */
	bool signalled;
};

struct fidfd_bare {
	u32 frame_len;
	u32 offset;
	u32 len;
	u8 flags;
};

/**
 * struct fidfd_path - one connection
 * @xprt: NULL while it is a request that nobody has taken
 * @owner: the user's
 * @state: how far it has come
 * @error: why it is down, a negative errno
 * @established: it is or was up
 * @iwarp: a send's completion says nothing of the peer
 * @qp: made once the route is known
 * @cq: the QP's own, for both directions
 * @poll_work: kicked by the CQ
 * @wrs_posted: work requests put on the send queue
 * @open: the frame being filled
 * @open_len: bytes in it
 * @corked_len: of those, how many may wait
 * @corked: and how many records they hold
 * @bare: what to send of it if @open_len is still @bare.frame_len
 * @sending: frames that the device has
 * @spare: frames to send in
 * @frames_sent: also the number that @open will have
 * @frames_done: of those, known to be complete
 * @unsignalled: frames since the last that asked for a completion
 * @signalled: frames in @sending that ask for one
 * @credits: the peer's buffers that we may fill
 * @receiving: our posted buffers, oldest first
 * @buffers: how many
 * @owed: of those, not yet told to the peer
 * @pinged: and it has asked to be told now
 * @frames_received: checks each frame's number
 * @busy_mrs: keys that wait for a completion, oldest first
 * @idle_mrs: its other keys
 * @mrs: how many in all
 * @moves: busy keys whose pieces the device is moving
 * @silent_ticks: since the peer was last heard, or connecting began
 * @idle_ticks: since the last frame with a payload
 * @patience: ticks that connecting may take
 * @probing: a probe is outstanding
 * @probe_wr: its place in the send queue
 * @cm_lock: guards @xprt, @id and @cm_events against the cm's handler
 * @id: NULL if a request was withdrawn before anybody took it
 * @claimed: @id is ours to destroy, not the handler's
 * @awaits_answer: the next hello from the cm answers ours
 * @charged: it counts against its user's limit
 * @cm_events: what the handler has seen
 * @cm_error: with FIDFD_CM_FAILED
 * @cm_work: acts on them
 * @call: sends the connection request
 * @caller: the worker that is doing so; under @cm_lock
 * @called_at: since when; likewise
 * @teardown: destroys the cm id, the QP and the CQ
 * @remains: what must wait for a QP that could not be destroyed
 * @pdata: ours until it is sent, then the peer's if there was one
 * @reads: RDMA READs that a request lets us have outstanding
 * @peer_reads: RDMA READs that it asks us to take
 * @device: index of the device that a request arrived on
 * @local: our address
 * @peer: the peer's name
 * @node: the user's, while it is a request
 */
struct fidfd_path {
	struct fidfd_xprt *xprt;
	void *owner;
	enum fidfd_path_state state;
	int error;
	bool established;
	bool iwarp;
	struct ib_qp *qp;
	struct ib_cq *cq;
	struct fidfd_work poll_work;
	u32 wrs_posted;

	struct fidfd_frame *open;
	u32 open_len;
	u32 corked_len;
	u32 corked;
	struct fidfd_bare bare;
	struct list_head sending;
	struct list_head spare;
	u32 frames_sent;
	u32 frames_done;
	u32 unsignalled;
	u32 signalled;
	u32 credits;

	struct list_head receiving;
	u32 buffers;
	u32 owed;
	bool pinged;
	u32 frames_received;

	struct list_head busy_mrs;
	struct list_head idle_mrs;
	u32 mrs;
	u32 moves;

	u32 silent_ticks;
	u32 idle_ticks;
	u32 patience;
	bool probing;
	u32 probe_wr;

	spinlock_t cm_lock; /* see above */
	struct rdma_cm_id *id;
	bool claimed;
	bool awaits_answer;
	bool charged;
	unsigned int cm_events;
	int cm_error;
	struct fidfd_work cm_work;
	struct work_struct call;
	struct task_struct *caller;
	unsigned long called_at;
	struct work_struct teardown;
	struct fidfd_teardown remains;
	struct fidfd_private_data pdata;
	u8 reads;
	u8 peer_reads;
	u32 device;
	struct fidfd_addr local;
	struct fidfd_addr peer;
	struct list_head node;
};

/* Sequence numbers wrap. */
static inline bool fidfd_seq_before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

/* hello.c; these need no engine */

void fidfd_private_data_stamp(struct fidfd_private_data *pdata, u8 min, u8 max);
int fidfd_private_data_parse(struct fidfd_private_data *pdata,
			     const struct rdma_conn_param *param);
int fidfd_private_data_rejection(struct fidfd_private_data *pdata,
				 const struct rdma_conn_param *param);
void fidfd_cm_refuse(struct rdma_cm_id *id, enum fidfd_reject_reason reason,
		     const void *data, u8 len);

/* cm.c */

unsigned long fidfd_tick(void);

/**
 * struct fidfd_listener - a reserved address, which may listen
 * @request: a peer wants a channel; chan->pdata is valid and shares a version
 *	with us. Returns FIDFD_REJECT_NONE to keep the request, until
 *	fidfd_path_accept() or fidfd_path_reject(). Called from the cm's handler:
 *	may take spinlocks only.
 * @lookup: in place of @request for datagrams: answers a peer's lookup, whose
 *	id is then destroyed. Likewise.
 * @lost: the device is going, and the port must be closed soon. Likewise.
 * @service: what it listens for
 * @id: NULL while it is closed
 * @listening: peers can connect
 * @memcg: while listening, pays for their requests
 * @addr: its name
 */
struct fidfd_listener {
	enum fidfd_reject_reason (*request)(struct fidfd_listener *port,
					    struct fidfd_path *path);
	void (*lookup)(struct fidfd_listener *port, struct rdma_cm_id *id,
		       const struct rdma_conn_param *request);
	void (*lost)(struct fidfd_listener *port);
	enum fidfd_service service;
	struct rdma_cm_id *id;
	bool listening;
	struct mem_cgroup *memcg;
	struct fidfd_addr addr;
};

/* These need no engine. Once closing has returned, no callback is running. */
int fidfd_listener_open(struct fidfd_listener *port, struct net *net,
			const struct fidfd_addr *addr, struct ib_device *ibdev);
int fidfd_listener_listen(struct fidfd_listener *port, int tos);
void fidfd_listener_close(struct fidfd_listener *port);

struct fidfd_path *fidfd_path_request(struct rdma_cm_id *id,
				      const struct rdma_conn_param *param,
				      enum fidfd_service service,
				      enum fidfd_reject_reason *reason);

/* Needs no engine, and frees the request. */
void fidfd_path_reject(struct fidfd_path *path, enum fidfd_reject_reason reason,
		       const void *data, u8 len);

/*
 * The caller has filled in @pdata's code, len, port and data. A channel that is
 * returned, or given to accept, ends in ->down(), whatever goes wrong.
 */
struct fidfd_path *fidfd_path_connect(struct fidfd_xprt *xprt,
				      const struct fidfd_addr *from,
				      const struct fidfd_addr *to,
				      const struct fidfd_private_data *pdata);
void fidfd_path_accept(struct fidfd_path *path, struct fidfd_xprt *xprt,
		       const struct fidfd_private_data *pdata);

/* True once the peer has answered a connect, even if that is not yet acted on. */
bool fidfd_path_answered(struct fidfd_path *path);

/* Disconnects; ->down() follows, never from within this call. */
void fidfd_path_fail(struct fidfd_path *path, int err);

/* tclass.c */

int fidfd_accept_in_class(struct rdma_cm_id *id, struct rdma_conn_param *param,
			  int tos);

/* qp.c */

#define FIDFD_RECV_WR_ID U64_MAX
/* Plus its place in the queue. bnxt_re swallows one id of 32 bits as its own. */
#define FIDFD_SEND_WR_ID BIT_ULL(32)

int fidfd_path_create_qp(struct fidfd_path *path);
void fidfd_path_destroy_qp(struct fidfd_path *path);
void fidfd_path_poll_work(struct fidfd_work *work);

/* channel.c */

int fidfd_path_first_buffers(struct fidfd_path *path);
void fidfd_path_free_frames(struct fidfd_path *path);
int fidfd_path_received(struct fidfd_path *path, const struct ib_wc *wc);
void fidfd_path_sent(struct fidfd_path *path, u32 wr);
int fidfd_path_parse(struct fidfd_path *path, const struct fidfd_frame_hdr *hdr,
		     u32 len);
int fidfd_path_post(struct fidfd_path *path, struct ib_send_wr *wr);

void *fidfd_path_open_frame(struct fidfd_path *path);

static inline u32 fidfd_path_room(const struct fidfd_path *path)
{
	return FIDFD_FRAME_SIZE - path->open_len;
}

/*
 * Room for at least @len bytes in a frame, and fidfd_path_room() in all; or
 * NULL until a later ->writable(). Nothing is taken until the commit.
 */
static inline void *fidfd_path_reserve(struct fidfd_path *path, u32 len)
{
	if (path->open && len <= fidfd_path_room(path))
		return (void *)path->open->hdr + path->open_len;
	return fidfd_path_open_frame(path);
}

static inline void fidfd_path_commit(struct fidfd_path *path, u32 len)
{
	path->open_len += len;
	path->idle_ticks = 0;
}

/* After a commit of @len bytes: they may wait while the device is kept busy. */
static inline void fidfd_path_cork(struct fidfd_path *path, u32 len)
{
	path->corked_len += len;
	path->corked++;
}

/*
 * After a commit of the @len bytes at @rec: if they stay alone in their frame,
 * all but the first @head may be sent with just @flags to describe them.
 */
static inline void fidfd_path_may_bare(struct fidfd_path *path, const void *rec,
				       u32 len, u32 head, u8 flags)
{
	/* iWARP has no immediates, and an SGE of no bytes can mean 2 GiB. */
	if (rec != path->open->hdr + 1 || path->iwarp || len == head)
		return;
	path->bare.frame_len = path->open_len;
	path->bare.offset = sizeof(struct fidfd_frame_hdr) + head;
	path->bare.len = len - head;
	path->bare.flags = flags;
}

/* After a commit: ->writable() is to follow when that frame is complete. */
static inline u32 fidfd_path_signal(struct fidfd_path *path)
{
	path->open->signalled = true;
	return path->frames_sent;
}

static inline bool fidfd_path_frame_done(const struct fidfd_path *path,
					 u32 frame)
{
	return fidfd_seq_before(frame, path->frames_done);
}

/* Sends the open frame, and credit if it is due. Must follow every commit. */
void fidfd_path_flush(struct fidfd_path *path);
void fidfd_path_probe(struct fidfd_path *path);
void fidfd_path_tick(struct fidfd_path *path);

/* keys.c */

/**
 * struct fidfd_mr - a fast registration, and the piece that it covers
 * @node: in a list of the hub or the channel
 * @ibmr: the registration
 * @chunk: pinned while the key is in use; afterwards, what @ibmr was made for
 * @valid: @ibmr must be invalidated before it is registered again
 * @reused: it was valid for this very piece already
 * @exposed: it has remote rights, so that must happen before the piece is let go
 * @busy: it waits for the completion of @wr
 * @moving: which is a READ or a WRITE
 * @wr: a place in the send queue
 * @done: the user's: it has stopped being busy
 * @owner: the user's
 */
struct fidfd_mr {
	struct list_head node;
	struct ib_mr *ibmr;
	struct fidfd_chunk chunk;
	bool valid;
	bool reused;
	bool exposed;
	bool busy;
	bool moving;
	u32 wr;
	void (*done)(struct fidfd_mr *mr);
	void *owner;
};

/* These two need no lock. */
int fidfd_xprt_open(struct fidfd_xprt *xprt);
void fidfd_xprt_close(struct fidfd_xprt *xprt);
void fidfd_xprt_trim(struct fidfd_xprt *xprt);

/*
 * Pins and maps what it can of the range; @flags are FIDFD_PIN_*. Fails like
 * fidfd_chunk_pin(), with -ENOBUFS too if the channel has @max_mrs already.
 */
struct fidfd_mr *fidfd_mr_get(struct fidfd_path *path,
			      const struct fidfd_ubuf *ubuf, u64 offset,
			      u32 len, unsigned int flags, u32 max_mrs);

/* One of these follows. The peer may then use key->ibmr's iova and rkey... */
void fidfd_mr_offer(struct fidfd_path *path, struct fidfd_mr *mr,
		    bool writable);

/* ...or the piece is moved to or from the peer's, and the key is busy. */
void fidfd_mr_move(struct fidfd_path *path, struct fidfd_mr *mr, bool write,
		   u64 remote_addr, u32 rkey);

/* False if the device is not done with it yet: try again after ->done(). */
bool fidfd_mr_put(struct fidfd_path *path, struct fidfd_mr *mr);

void fidfd_mrs_complete(struct fidfd_path *path, u32 wr);
void fidfd_mrs_destroy(struct fidfd_path *path);

#endif
