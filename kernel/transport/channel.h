/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A channel is one RC QP that carries frames in order, and pieces of user
 * memory beside them. Everything here needs the hub's engine locked, unless it
 * says otherwise.
 */
#ifndef FIDFD_CHANNEL_H
#define FIDFD_CHANNEL_H

#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "memory/dma.h"
#include "memory/memory.h"
#include "transport/engine.h"
#include "transport/quarantine.h"
#include "transport/wire.h"

/* The send queue has room for all of these at once, so no post can fail. */
#define FIDFD_CHAN_FRAMES 64
#define FIDFD_CHAN_KEYS 40
#define FIDFD_WRS_PER_KEY 4
#define FIDFD_SQ_DEPTH \
	(FIDFD_CHAN_FRAMES + FIDFD_CHAN_KEYS * FIDFD_WRS_PER_KEY + 1)

#define FIDFD_POLL_BATCH 8

/* Time is counted in ticks, so that a stall of this node blames no peer. */
#define FIDFD_TIMEOUT_TICKS 10

struct fidfd_chan;

/**
 * struct fidfd_chan_ops - how a channel calls its user, with the engine locked
 * @up: it is connected; chan->hello is the peer's. Non-zero fails it.
 * @frame: a frame's payload arrived. Non-zero fails the channel.
 * @bare: likewise, for what fidfd_chan_may_bare() left of one
 * @progress: after arrivals or completions: there may be room to send
 * @down: it has failed with chan->error, and its QP and keys are destroyed or in
 *	quarantine. The channel is freed on return.
 */
struct fidfd_chan_ops {
	int (*up)(struct fidfd_chan *chan);
	int (*frame)(struct fidfd_chan *chan, const void *payload, u32 len);
	int (*bare)(struct fidfd_chan *chan, u8 flags, const void *body,
		    u32 len);
	void (*progress)(struct fidfd_chan *chan);
	void (*down)(struct fidfd_chan *chan);
};

/**
 * struct fidfd_hub - what the channels of one endpoint share
 * @engine: their lock; set by the user, like the next four
 * @ops: their user
 * @attachment: the hold on the device
 * @tos: IP traffic class, or -1 for the site's default
 * @vector: completion vector, taken modulo the number that the device has
 * @pd: keys hold across a PD, so no other endpoint has this one
 * @spare_keys: registrations that are not in use; valid ones first, by last use
 * @keys: registrations in all
 * @key_size: bytes that one can cover
 * @key_page_size: in pages of this size
 * @buffers: frame buffers in all
 * @wcs: for polling; on the stack they would be zeroed each time
 */
struct fidfd_hub {
	struct fidfd_engine *engine;
	const struct fidfd_chan_ops *ops;
	struct fidfd_attachment attachment;
	int tos;
	u32 vector;
	struct ib_pd *pd;
	struct list_head spare_keys;
	u32 keys;
	u32 key_size;
	u32 key_page_size;
	u32 buffers;
	struct ib_wc wcs[FIDFD_POLL_BATCH];
};

static inline u32 fidfd_hub_vector(const struct fidfd_hub *hub)
{
	int cpu = READ_ONCE(hub->engine->cpu);

	return (cpu < 0 ? hub->vector : cpu) %
	       hub->attachment.ibdev->num_comp_vectors;
}

enum fidfd_chan_state {
	FIDFD_CHAN_REQUESTED,
	FIDFD_CHAN_RESOLVING_ADDR,
	FIDFD_CHAN_RESOLVING_ROUTE,
	FIDFD_CHAN_CONNECTING,
	FIDFD_CHAN_ACCEPTING,
	FIDFD_CHAN_UP,
	FIDFD_CHAN_DOWN,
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
 * struct fidfd_chan - one connection
 * @hub: NULL while it is a request that nobody has taken
 * @owner: the user's
 * @state: how far it has come
 * @error: why it is down, a negative errno
 * @established: it is or was up
 * @iwarp: a send's completion says nothing of the peer
 * @qp: made once the route is known
 * @cq: the QP's own, for both directions
 * @poll_job: kicked by the CQ
 * @wrs_posted: work requests put on the send queue
 * @open: the frame being filled
 * @open_len: bytes in it
 * @patient_len: of those, how many may wait
 * @patient: and how many records they hold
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
 * @busy_keys: keys that wait for a completion, oldest first
 * @idle_keys: its other keys
 * @keys: how many in all
 * @moves: busy keys whose pieces the device is moving
 * @silent_ticks: since the peer was last heard, or connecting began
 * @idle_ticks: since the last frame with a payload
 * @patience: ticks that connecting may take
 * @probing: a probe is outstanding
 * @probe_wr: its place in the send queue
 * @cm_lock: guards @hub, @id and @cm_events against the cm's handler
 * @id: NULL if a request was withdrawn before anybody took it
 * @claimed: @id is ours to destroy, not the handler's
 * @awaits_answer: the next hello from the cm answers ours
 * @charged: it counts against its user's limit
 * @cm_events: what the handler has seen
 * @cm_error: with FIDFD_CM_FAILED
 * @cm_job: acts on them
 * @call: sends the connection request
 * @caller: the worker that is doing so; under @cm_lock
 * @called_at: since when; likewise
 * @teardown: destroys the cm id, the QP and the CQ
 * @remains: what must wait for a QP that could not be destroyed
 * @hello: ours until it is sent, then the peer's if there was one
 * @reads: RDMA READs that a request lets us have outstanding
 * @peer_reads: RDMA READs that it asks us to take
 * @device: index of the device that a request arrived on
 * @local: our address
 * @peer: the peer's name
 * @node: the user's, while it is a request
 */
struct fidfd_chan {
	struct fidfd_hub *hub;
	void *owner;
	enum fidfd_chan_state state;
	int error;
	bool established;
	bool iwarp;
	struct ib_qp *qp;
	struct ib_cq *cq;
	struct fidfd_job poll_job;
	u32 wrs_posted;

	struct fidfd_frame *open;
	u32 open_len;
	u32 patient_len;
	u32 patient;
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

	struct list_head busy_keys;
	struct list_head idle_keys;
	u32 keys;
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
	struct fidfd_job cm_job;
	struct work_struct call;
	struct task_struct *caller;
	unsigned long called_at;
	struct work_struct teardown;
	struct fidfd_teardown remains;
	struct fidfd_hello hello;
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

void fidfd_hello_stamp(struct fidfd_hello *hello, u8 min, u8 max);
int fidfd_hello_parse(struct fidfd_hello *hello,
		      const struct rdma_conn_param *param);
int fidfd_hello_rejection(struct fidfd_hello *hello,
			  const struct rdma_conn_param *param);
void fidfd_cm_refuse(struct rdma_cm_id *id, enum fidfd_verdict verdict,
		     const void *data, u8 len);

/* cm.c */

unsigned long fidfd_tick(void);

/**
 * struct fidfd_port - a reserved address, which may listen
 * @request: a peer wants a channel; chan->hello is valid and shares a version
 *	with us. Returns FIDFD_VERDICT_ACCEPTED to keep the request, until
 *	fidfd_chan_accept() or fidfd_chan_reject(). Called from the cm's handler:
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
struct fidfd_port {
	enum fidfd_verdict (*request)(struct fidfd_port *port,
				      struct fidfd_chan *chan);
	void (*lookup)(struct fidfd_port *port, struct rdma_cm_id *id,
		       const struct rdma_conn_param *request);
	void (*lost)(struct fidfd_port *port);
	enum fidfd_service service;
	struct rdma_cm_id *id;
	bool listening;
	struct mem_cgroup *memcg;
	struct fidfd_addr addr;
};

/* These need no engine. Once closing has returned, no callback is running. */
int fidfd_port_open(struct fidfd_port *port, struct net *net,
		    const struct fidfd_addr *addr, struct ib_device *ibdev);
int fidfd_port_listen(struct fidfd_port *port, int tos);
void fidfd_port_close(struct fidfd_port *port);

struct fidfd_chan *fidfd_chan_request(struct rdma_cm_id *id,
				      const struct rdma_conn_param *param,
				      enum fidfd_service service,
				      enum fidfd_verdict *verdict);

/* Needs no engine, and frees the request. */
void fidfd_chan_reject(struct fidfd_chan *chan, enum fidfd_verdict verdict,
		       const void *data, u8 len);

/*
 * The caller has filled in @hello's code, len, port and data. A channel that is
 * returned, or given to accept, ends in ->down(), whatever goes wrong.
 */
struct fidfd_chan *fidfd_chan_connect(struct fidfd_hub *hub,
				      const struct fidfd_addr *from,
				      const struct fidfd_addr *to,
				      const struct fidfd_hello *hello);
void fidfd_chan_accept(struct fidfd_chan *chan, struct fidfd_hub *hub,
		       const struct fidfd_hello *hello);

/* True once the peer has answered a connect, even if that is not yet acted on. */
bool fidfd_chan_answered(struct fidfd_chan *chan);

/* Disconnects; ->down() follows, never from within this call. */
void fidfd_chan_fail(struct fidfd_chan *chan, int err);

/* tclass.c */

int fidfd_accept_in_class(struct rdma_cm_id *id, struct rdma_conn_param *param,
			  int tos);

/* qp.c */

#define FIDFD_RECV_WR_ID U64_MAX
/* Plus its place in the queue. bnxt_re swallows one id of 32 bits as its own. */
#define FIDFD_SEND_WR_ID BIT_ULL(32)

int fidfd_chan_create_qp(struct fidfd_chan *chan);
void fidfd_chan_destroy_qp(struct fidfd_chan *chan);
void fidfd_chan_poll_job(struct fidfd_job *job);

/* channel.c */

int fidfd_chan_first_buffers(struct fidfd_chan *chan);
void fidfd_chan_free_frames(struct fidfd_chan *chan);
int fidfd_chan_received(struct fidfd_chan *chan, const struct ib_wc *wc);
void fidfd_chan_sent(struct fidfd_chan *chan, u32 wr);
int fidfd_chan_parse(struct fidfd_chan *chan, const struct fidfd_frame_hdr *hdr,
		     u32 len);
int fidfd_chan_post(struct fidfd_chan *chan, struct ib_send_wr *wr);

void *fidfd_chan_open_frame(struct fidfd_chan *chan);

static inline u32 fidfd_chan_room(const struct fidfd_chan *chan)
{
	return FIDFD_FRAME_SIZE - chan->open_len;
}

/*
 * Room for at least @len bytes in a frame, and fidfd_chan_room() in all; or
 * NULL until a later ->progress(). Nothing is taken until the commit.
 */
static inline void *fidfd_chan_reserve(struct fidfd_chan *chan, u32 len)
{
	if (chan->open && len <= fidfd_chan_room(chan))
		return (void *)chan->open->hdr + chan->open_len;
	return fidfd_chan_open_frame(chan);
}

static inline void fidfd_chan_commit(struct fidfd_chan *chan, u32 len)
{
	chan->open_len += len;
	chan->idle_ticks = 0;
}

/* After a commit of @len bytes: they may wait while the device is kept busy. */
static inline void fidfd_chan_may_wait(struct fidfd_chan *chan, u32 len)
{
	chan->patient_len += len;
	chan->patient++;
}

/*
 * After a commit of the @len bytes at @rec: if they stay alone in their frame,
 * all but the first @head may be sent with just @flags to describe them.
 */
static inline void fidfd_chan_may_bare(struct fidfd_chan *chan, const void *rec,
				       u32 len, u32 head, u8 flags)
{
	/* iWARP has no immediates, and an SGE of no bytes can mean 2 GiB. */
	if (rec != chan->open->hdr + 1 || chan->iwarp || len == head)
		return;
	chan->bare.frame_len = chan->open_len;
	chan->bare.offset = sizeof(struct fidfd_frame_hdr) + head;
	chan->bare.len = len - head;
	chan->bare.flags = flags;
}

/* After a commit: ->progress() is to follow when that frame is complete. */
static inline u32 fidfd_chan_signal(struct fidfd_chan *chan)
{
	chan->open->signalled = true;
	return chan->frames_sent;
}

static inline bool fidfd_chan_frame_done(const struct fidfd_chan *chan,
					 u32 frame)
{
	return fidfd_seq_before(frame, chan->frames_done);
}

/* Sends the open frame, and credit if it is due. Must follow every commit. */
void fidfd_chan_flush(struct fidfd_chan *chan);
void fidfd_chan_probe(struct fidfd_chan *chan);
void fidfd_chan_tick(struct fidfd_chan *chan);

/* keys.c */

/**
 * struct fidfd_key - a fast registration, and the piece that it covers
 * @node: in a list of the hub or the channel
 * @mr: the registration
 * @piece: pinned while the key is in use; afterwards, what @mr was made for
 * @valid: @mr must be invalidated before it is registered again
 * @reused: it was valid for this very piece already
 * @exposed: it has remote rights, so that must happen before the piece is let go
 * @busy: it waits for the completion of @wr
 * @moving: which is a READ or a WRITE
 * @wr: a place in the send queue
 * @done: the user's: it has stopped being busy
 * @owner: the user's
 */
struct fidfd_key {
	struct list_head node;
	struct ib_mr *mr;
	struct fidfd_piece piece;
	bool valid;
	bool reused;
	bool exposed;
	bool busy;
	bool moving;
	u32 wr;
	void (*done)(struct fidfd_key *key);
	void *owner;
};

/* These two need no lock. */
int fidfd_hub_open(struct fidfd_hub *hub);
void fidfd_hub_close(struct fidfd_hub *hub);
void fidfd_hub_trim(struct fidfd_hub *hub);

/*
 * Pins and maps what it can of the range; @flags are FIDFD_PIN_*. Fails like
 * fidfd_piece_pin(), with -ENOBUFS too if the channel has @max_keys already.
 */
struct fidfd_key *fidfd_key_get(struct fidfd_chan *chan,
				const struct fidfd_ubuf *ubuf, u64 offset,
				u32 len, unsigned int flags, u32 max_keys);

/* One of these follows. The peer may then use key->mr's iova and rkey... */
void fidfd_key_offer(struct fidfd_chan *chan, struct fidfd_key *key,
		     bool writable);

/* ...or the piece is moved to or from the peer's, and the key is busy. */
void fidfd_key_move(struct fidfd_chan *chan, struct fidfd_key *key, bool write,
		    u64 remote_addr, u32 rkey);

/* False if the device is not done with it yet: try again after ->done(). */
bool fidfd_key_put(struct fidfd_chan *chan, struct fidfd_key *key);

void fidfd_keys_complete(struct fidfd_chan *chan, u32 wr);
void fidfd_keys_destroy(struct fidfd_chan *chan);

#endif
