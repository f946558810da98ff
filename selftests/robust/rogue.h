/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A peer on rdma-core that speaks the wire protocol by hand, and so can break
 * its rules. It checks the form of every frame that the module sends it.
 */
#ifndef FIDFD_TEST_ROGUE_H
#define FIDFD_TEST_ROGUE_H

#include <rdma/rdma_cma.h>

#include "flow.h"

#include "../../kernel/conn/wire.h"
#include "../../kernel/proto/records.h"
#define __packed __attribute__((packed))
#include "../../kernel/xprt/wire.h"

#define BARE_OFFSET \
	(sizeof(struct fidfd_frame_hdr) + sizeof(struct fidfd_rec_op))
#define ROGUE_SEND_ID FIDFD_MAX_BUFFERS /* those below are of receives */
#define ROGUE_MEMORY (256 * KiB)

/* The structs of the wire are used as they are, so this is for little-endian. */
struct frame {
	struct fidfd_frame_hdr hdr;
	uint8_t records[FIDFD_FRAME_PAYLOAD + FIDFD_RECORD_ALIGN];
	uint32_t len; /* with the header */
	bool bare; /* the header and the first struct fidfd_rec_op stay behind */
	uint32_t invalidate; /* an rkey of the module's, or 0 */
};

#define ROGUE_KEPT (2 * FIDFD_MAX_BUFFERS)

/**
 * struct rogue_ticket - what outlasts a path, if there is FIDFD_WIRE_REPLAY
 * @wire: from the acceptance; its id is 0 if there was none
 * @features: likewise
 * @requests: to resume, that it has made
 * @taken: frames with records, over all paths
 * @sent: likewise
 * @kept: the last ROGUE_KEPT of those
 */
struct rogue_ticket {
	struct fidfd_wire_ticket wire;
	uint16_t features;
	uint32_t requests;
	uint32_t taken;
	uint32_t sent;
	struct frame *kept;
};

/**
 * struct rogue - the peer
 * @events: of @id
 * @id: the connection
 * @completions: of @cq
 * @cq: for both directions
 * @buffers: frames to receive in, then frames to send from
 * @memory: ROGUE_MEMORY bytes that it may offer
 * @received: gets each record of the module's, unless it is NULL
 * @ticket: see there
 * @bulk: rogue_connect() asks for FIDFD_WIRE_BULK
 * @up: connected
 * @status: the first failure of a work request
 * @sending: work requests that have not completed
 * @seq: frames sent
 * @peer_seq: frames received
 * @taken: of those, the ones with records
 * @bare_frames: of those, the ones that were bare
 * @credits: the module's buffers that it may fill
 * @peak: the most of those that it has had
 * @owed: its own buffers that the module has not been told of
 * @count: message credit that the module has given
 * @bytes: likewise
 */
struct rogue {
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct ibv_comp_channel *completions;
	struct ibv_cq *cq;
	struct ibv_mr *buffers;
	struct ibv_mr *memory;
	void (*received)(struct rogue *rogue, const struct fidfd_rec *rec);
	struct rogue_ticket ticket;
	bool bulk;
	bool up;
	enum ibv_wc_status status;
	uint32_t sending;
	uint32_t seq;
	uint32_t peer_seq;
	uint32_t taken;
	uint32_t bare_frames;
	uint32_t credits;
	uint32_t peak;
	uint32_t owed;
	uint32_t count;
	uint32_t bytes;
};

/* Good private data. For RDM it comes from the name with @port. */
struct fidfd_private_data rogue_pdata(bool rdm, uint16_t port);

/* A name of ours that takes no calls, should an RDM endpoint call back. */
struct fidfd_addr rogue_reserve_name(void);

/* Waits for it; the caller acknowledges it. */
struct rdma_cm_event *rogue_next_event(struct rdma_event_channel *events);

/* An id whose route to @name is known. */
struct rdma_cm_id *rogue_resolve(struct rdma_event_channel *events,
				 const struct fidfd_addr *name,
				 enum rdma_port_space space);

/* A zeroed rogue can connect, and again after each disconnect. */
void rogue_call(struct rogue *rogue, const struct fidfd_addr *name,
		const struct fidfd_private_data *pdata);
bool rogue_answered(struct rogue *rogue); /* waits; false if refused */
void rogue_connect(struct rogue *rogue, struct flow *flow); /* which listens */
void rogue_disconnect(struct rogue *rogue);

/* Asks for FIDFD_WIRE_REPLAY. The module is to ask at @port, in network order. */
void rogue_ask_for_ticket(struct fidfd_private_data *pdata, uint16_t port);

/* A good request to resume. If its data is changed, it can be signed again. */
struct fidfd_private_data rogue_resume_pdata(struct rogue *rogue);
void rogue_sign(const struct rogue *rogue, struct fidfd_private_data *pdata);

/* Drops its QP without a word, asks, and sends again what the module lacks. */
bool rogue_resume(struct rogue *rogue, const struct fidfd_addr *name,
		  const struct fidfd_private_data *pdata);

/* Takes in what has come. False if nothing did within the time. */
bool rogue_poll(struct rogue *rogue, int timeout_ms);

/* Waits for credit. False if the connection ends or none comes in time. */
bool rogue_begin(struct rogue *rogue, struct frame *frame, int timeout_ms);
void rogue_send(struct rogue *rogue, const struct frame *frame);

bool rogue_has_immediates(void);

/* Appends a record of @len bytes, zero after its head. */
void *frame_add(struct frame *frame, uint8_t type, uint8_t flags, uint32_t id,
		uint32_t len);
uint32_t frame_room(const struct frame *frame);

/* Moves @len bytes between its @memory and a key of the module's. */
enum ibv_wc_status rogue_rdma(struct rogue *rogue, enum ibv_wr_opcode opcode,
			      const struct fidfd_wire_rts *rts, uint32_t len);

#endif
