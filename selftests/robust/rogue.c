// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <arpa/inet.h>
#include <stddef.h>
#include <string.h>

#include "rogue.h"
#include "system.h"

#define RECEIVES FIDFD_MAX_BUFFERS
#define SENDS 16

/* What slub_debug fills fresh and freed memory with. */
#define POISON_IN_USE 0x5a5a5a5a5a5a5a5a
#define POISON_FREE 0x6b6b6b6b6b6b6b6b

struct fidfd_private_data rogue_pdata(bool rdm, uint16_t port)
{
	static uint64_t incarnations;
	const struct fidfd_rdm_private_data part = {
		.incarnation = ++incarnations,
		.count = FIDFD_CREDIT_COUNT,
		.bytes = FIDFD_CREDIT_BYTES,
	};
	struct fidfd_private_data pdata = {
		.magic = FIDFD_WIRE_MAGIC,
		.version_min = FIDFD_WIRE_VERSION,
		.version_max = FIDFD_WIRE_VERSION,
		.code = rdm ? FIDFD_SERVICE_RDM : FIDFD_SERVICE_MSG,
		.uid = geteuid(),
	};

	if (rdm) {
		pdata.port = htons(port);
		pdata.len = sizeof(part);
		memcpy(pdata.data, &part, sizeof(part));
	}
	return pdata;
}

struct fidfd_addr rogue_reserve_name(void)
{
	struct raw_node node;
	int pep;

	raw_node_open(&node);
	pep = must(CALL(node.fabric, FIDFD_PEP_CREATE, fidfd_pep_create));
	must(ep_set_name(pep, node.addr));
	return ep_name(pep);
}

struct rdma_cm_event *rogue_next_event(struct rdma_event_channel *events)
{
	struct rdma_cm_event *event;

	CHECK(poll_fd(events->fd, POLLIN, patience_ms()));
	CHECK(!rdma_get_cm_event(events, &event));
	return event;
}

static void expect_event(struct rdma_event_channel *events,
			 enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event = rogue_next_event(events);

	CHECK_EQ(type, event->event);
	rdma_ack_cm_event(event);
}

struct rdma_cm_id *rogue_resolve(struct rdma_event_channel *events,
				 const struct fidfd_addr *name,
				 enum rdma_port_space space)
{
	struct sockaddr_in sin = { AF_INET, name->port, {}, {} };
	struct rdma_cm_id *id;

	memcpy(&sin.sin_addr, &name->ip[12], sizeof(sin.sin_addr));
	CHECK(!rdma_create_id(events, &id, NULL, space));
	CHECK(!rdma_resolve_addr(id, NULL, (void *)&sin, patience_ms()));
	expect_event(events, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(!rdma_resolve_route(id, patience_ms()));
	expect_event(events, RDMA_CM_EVENT_ROUTE_RESOLVED);
	return id;
}

static struct ibv_mr *register_new(struct ibv_pd *pd, size_t len, int access)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer_alloc(len), len,
				       IBV_ACCESS_LOCAL_WRITE | access);

	CHECK(mr);
	return mr;
}

static void rogue_equip(struct rogue *rogue)
{
	struct ibv_context *verbs = rogue->id->verbs;
	struct ibv_pd *pd = ibv_alloc_pd(verbs);

	rogue->completions = ibv_create_comp_channel(verbs);
	CHECK(pd && rogue->completions);
	rogue->cq = ibv_create_cq(verbs, 2 * (RECEIVES + SENDS), NULL,
				  rogue->completions, 0);
	CHECK(rogue->cq && !ibv_req_notify_cq(rogue->cq, 0));
	rogue->buffers =
		register_new(pd, (RECEIVES + SENDS) * sizeof(struct frame), 0);
	rogue->memory =
		register_new(pd, ROGUE_MEMORY,
			     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
}

static struct frame *rogue_buffer(struct rogue *rogue, uint32_t index)
{
	return (struct frame *)rogue->buffers->addr + index;
}

static void rogue_receive(struct rogue *rogue, uint32_t index)
{
	struct ibv_sge sge = { PTR(rogue_buffer(rogue, index)),
			       FIDFD_FRAME_SIZE, rogue->buffers->lkey };
	struct ibv_recv_wr wr = { index, NULL, &sge, 1 }, *bad;

	rogue->owed += !ibv_post_recv(rogue->id->qp, &wr, &bad);
}

void rogue_call(struct rogue *rogue, const struct fidfd_addr *name,
		const struct fidfd_private_data *pdata)
{
	struct ibv_qp_init_attr attr = {
		.cap = { SENDS, RECEIVES, 1, 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = true,
	};
	struct rdma_conn_param param = {
		.private_data = pdata,
		.private_data_len = sizeof(*pdata),
		.responder_resources = 16,
		.initiator_depth = 16,
		.retry_count = 6,
	};

	rogue->events = rogue->events ?: rdma_create_event_channel();
	CHECK(rogue->events);
	rogue->id = rogue_resolve(rogue->events, name, RDMA_PS_TCP);
	if (!rogue->cq)
		rogue_equip(rogue);
	attr.send_cq = rogue->cq;
	attr.recv_cq = rogue->cq;
	CHECK(!rdma_create_qp(rogue->id, rogue->buffers->pd, &attr));

	memset(&rogue->up, 0, sizeof(*rogue) - offsetof(struct rogue, up));
	for (int i = 0; i < RECEIVES; i++)
		rogue_receive(rogue, i);
	rogue->owed -= FIDFD_MIN_BUFFERS;
	rogue->credits = FIDFD_MIN_BUFFERS;
	rogue->peak = rogue->credits;
	CHECK(!rdma_connect(rogue->id, &param));
}

static void rogue_take_ticket(struct rogue *rogue,
			      const struct fidfd_acceptance *answer)
{
	struct rogue_ticket *ticket = &rogue->ticket;
	struct frame *kept = ticket->kept;

	*ticket = (struct rogue_ticket){
		.features = answer->pdata.features,
		.kept = kept ?: buffer_alloc(ROGUE_KEPT * sizeof(*kept)),
	};
	if (ticket->features & FIDFD_WIRE_REPLAY)
		ticket->wire = answer->ticket;
}

/* On iWARP, the side that accepts has no credit until it is sent some. */
static void rogue_greet(struct rogue *rogue)
{
	static const struct frame first = {
		.hdr.credits = FIDFD_MIN_BUFFERS,
		.len = sizeof(first.hdr),
	};

	if (rogue->up &&
	    rogue->id->verbs->device->transport_type == IBV_TRANSPORT_IWARP)
		rogue_send(rogue, &first);
}

bool rogue_answered(struct rogue *rogue)
{
	struct rdma_cm_event *event = rogue_next_event(rogue->events);
	const struct fidfd_private_data *pdata = event->param.conn.private_data;
	struct fidfd_rdm_private_data rdm = {
		.count = FIDFD_CREDIT_COUNT,
		.bytes = FIDFD_CREDIT_BYTES,
	};

	rogue->up = event->event == RDMA_CM_EVENT_ESTABLISHED;
	if (rogue->up) {
		CHECK_EQ(FIDFD_WIRE_MAGIC, pdata->magic);
		if (pdata->len >= sizeof(rdm))
			memcpy(&rdm, pdata->data, sizeof(rdm));
		rogue->count = rdm.count;
		rogue->bytes = rdm.bytes;
		rogue_take_ticket(rogue, (const void *)pdata);
	}
	rdma_ack_cm_event(event);
	rogue_greet(rogue);
	return rogue->up;
}

void rogue_ask_for_ticket(struct fidfd_private_data *pdata, uint16_t port)
{
	pdata->features |= FIDFD_WIRE_REPLAY;
	if (pdata->code == FIDFD_SERVICE_MSG)
		pdata->uid = port;
	else
		((struct fidfd_rdm_private_data *)pdata->data)->resume_port =
			port;
}

static void sip_rounds(uint64_t v[4], int rounds)
{
	static const int turns[2][2] = { { 13, 16 }, { 17, 21 } };

	for (int half = 0; half < 2 * rounds; half++) {
		uint64_t *a = &v[half % 2 * 2], *c = &v[2 - half % 2 * 2];
		const int *turn = turns[half % 2];

		*a += v[1];
		*c += v[3];
		v[1] = (v[1] << turn[0] | v[1] >> (64 - turn[0])) ^ *a;
		v[3] = (v[3] << turn[1] | v[3] >> (64 - turn[1])) ^ *c;
		*a = *a << 32 | *a >> 32;
	}
}

/* SipHash-2-4 of the three words before the proof. */
void rogue_sign(const struct rogue *rogue, struct fidfd_private_data *pdata)
{
	const __le64 *key = rogue->ticket.wire.key;
	uint64_t v[4] = { key[0] ^ 0x736f6d6570736575,
			  key[1] ^ 0x646f72616e646f6d,
			  key[0] ^ 0x6c7967656e657261,
			  key[1] ^ 0x7465646279746573 };
	uint64_t words[4] = { [3] = 24ULL << 56 }, proof;

	memcpy(words, pdata->data, 24);
	for (int i = 0; i < 4; i++) {
		v[3] ^= words[i];
		sip_rounds(v, 2);
		v[0] ^= words[i];
	}
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	proof = v[0] ^ v[1] ^ v[2] ^ v[3];
	memcpy(pdata->data + 24, &proof, sizeof(proof));
}

struct fidfd_private_data rogue_resume_pdata(struct rogue *rogue)
{
	struct fidfd_private_data pdata = rogue_pdata(false, 0);
	const struct fidfd_resume_private_data resume = {
		.id = rogue->ticket.wire.id,
		.requests = ++rogue->ticket.requests,
		.taken = rogue->ticket.taken,
	};

	pdata.code = FIDFD_SERVICE_RESUME;
	pdata.features = rogue->ticket.features;
	pdata.len = sizeof(resume);
	memcpy(pdata.data, &resume, sizeof(resume));
	rogue_sign(rogue, &pdata);
	return pdata;
}

/* Returns how many of our frames the module has taken, if it has accepted. */
static uint32_t rogue_await_resumption(struct rogue *rogue)
{
	struct rdma_cm_event *event = rogue_next_event(rogue->events);
	struct fidfd_resume_private_data resume = {};
	struct fidfd_private_data answer, signed_again;

	rogue->up = event->event == RDMA_CM_EVENT_ESTABLISHED;
	if (rogue->up) {
		memcpy(&answer, event->param.conn.private_data, sizeof(answer));
		memcpy(&resume, answer.data, sizeof(resume));
		signed_again = answer;
		rogue_sign(rogue, &signed_again);
		CHECK(!memcmp(&answer, &signed_again, sizeof(answer)));
	}
	rdma_ack_cm_event(event);
	rogue_greet(rogue);
	return resume.taken;
}

bool rogue_resume(struct rogue *rogue, const struct fidfd_addr *name,
		  const struct fidfd_private_data *pdata)
{
	struct rdma_event_channel *old_events = rogue->events;
	struct rogue_ticket *ticket = &rogue->ticket;
	uint32_t count = rogue->count, bytes = rogue->bytes,
		 sent = ticket->sent;
	struct rdma_cm_id *old = rogue->id;
	struct fidfd_addr at = *name;
	struct frame frame;
	struct ibv_wc wc;

	rdma_destroy_qp(old);
	while (ibv_poll_cq(rogue->cq, 1, &wc) > 0)
		;
	at.port = ticket->wire.resume_port;
	rogue->events = NULL;
	rogue_call(rogue, &at, pdata);
	rogue->count = count;
	rogue->bytes = bytes;
	ticket->sent = rogue_await_resumption(rogue);
	CHECK(!rdma_destroy_id(old));
	rdma_destroy_event_channel(old_events);

	while (ticket->sent < sent &&
	       rogue_begin(rogue, &frame, patience_ms())) {
		const struct frame *kept =
			&ticket->kept[ticket->sent % ROGUE_KEPT];

		memcpy(frame.records, kept->records, sizeof(frame.records));
		frame.len = kept->len;
		rogue_send(rogue, &frame);
	}
	return rogue->up;
}

void rogue_connect(struct rogue *rogue, struct flow *flow)
{
	struct fidfd_private_data pdata = rogue_pdata(false, 0);

	if (rogue->bulk) {
		rogue_ask_for_ticket(&pdata, 0);
		pdata.features |= FIDFD_WIRE_BULK;
	}
	rogue_call(rogue, &flow->name, &pdata);
	FLOWS_UNTIL(flow, 1, flow->linked);
	CHECK(rogue_answered(rogue));
	FLOWS_UNTIL(flow, 1, flow->up);
}

void rogue_disconnect(struct rogue *rogue)
{
	struct ibv_wc wc;

	rdma_disconnect(rogue->id);
	rdma_destroy_qp(rogue->id);
	CHECK(!rdma_destroy_id(rogue->id));
	while (ibv_poll_cq(rogue->cq, 1, &wc) > 0)
		;
	rogue->up = false;
}

/* A payload may look like an address by chance, but hardly like poison. */
static void check_leaks(const struct fidfd_rec *rec)
{
	bool payload = rec->type <= FIDFD_REC_FETCH ?
			       rec->flags & FIDFD_REC_F_EAGER :
			       rec->type != FIDFD_REC_RTS &&
				       rec->type != FIDFD_REC_CHUNK;
	const uint64_t *words = (const void *)rec;

	CHECK(all_bytes_are((const void *)rec + rec->len, -rec->len & 7, 0));
	for (uint32_t i = 0; i < rec->len / sizeof(*words); i++)
		if (words[i] == POISON_IN_USE || words[i] == POISON_FREE ||
		    (!payload && is_kernel_address(words[i])))
			FAIL("record %u has %#lx in word %u", rec->type,
			     words[i], i);
}

static void rogue_record(struct rogue *rogue, const struct fidfd_rec *rec)
{
	const struct fidfd_rec_credit *credit = (const void *)rec;

	if (rec->type == FIDFD_REC_PAD && rogue->ticket.wire.id)
		return;
	if (rec->type == FIDFD_REC_CHUNK || rec->type == FIDFD_REC_MOVED)
		CHECK(rogue->ticket.features & FIDFD_WIRE_BULK);
	else
		CHECK(rec->type >= FIDFD_REC_SEND &&
		      rec->type <= FIDFD_REC_RESUME);
	check_leaks(rec);
	if (rec->type == FIDFD_REC_CREDIT) {
		rogue->count += credit->count;
		rogue->bytes += credit->bytes;
	}
	if (rogue->received)
		rogue->received(rogue, rec);
}

static void rogue_frame(struct rogue *rogue, const struct frame *frame,
			uint32_t len)
{
	CHECK(len >= sizeof(frame->hdr) && !(len % FIDFD_RECORD_ALIGN));
	if (!rogue->ticket.wire.id)
		CHECK_EQ(rogue->peer_seq, frame->hdr.seq);
	rogue->peer_seq++;
	rogue->taken += len > sizeof(frame->hdr);
	rogue->ticket.taken += len > sizeof(frame->hdr);
	rogue->credits += frame->hdr.credits;
	if (rogue->credits > rogue->peak)
		rogue->peak = rogue->credits;

	for (uint32_t pos = sizeof(frame->hdr); pos < len;) {
		const struct fidfd_rec *rec = (const void *)frame + pos;

		CHECK(rec->len >= sizeof(*rec) && rec->len <= len - pos);
		rogue_record(rogue, rec);
		pos += (rec->len + 7) & ~7;
	}
}

/* Gives a bare frame its headers back, and returns its new length. */
static uint32_t rogue_clothe(struct rogue *rogue, struct frame *frame,
			     const struct ibv_wc *wc)
{
	struct fidfd_rec_op *op = (void *)frame->records;
	uint32_t len = wc->byte_len, words;
	struct fidfd_bare_hdr bare;

	memcpy(&bare, &wc->imm_data, sizeof(bare));
	words = 8 * __builtin_popcount(bare.record_flags &
				       (FIDFD_REC_F_TAGGED | FIDFD_REC_F_DATA));
	CHECK(len >= words && BARE_OFFSET + len <= FIDFD_FRAME_SIZE);
	CHECK_EQ(FIDFD_REC_F_EAGER, bare.record_flags & ~FIDFD_BARE_FLAGS);
	if (!rogue->ticket.wire.id)
		CHECK_EQ(rogue->peer_seq & 0xff, bare.seq);
	memmove(op + 1, frame, len);
	memset((void *)(op + 1) + len, 0, -len & 7);
	frame->hdr = (struct fidfd_frame_hdr){ bare.credits, bare.flags,
					       rogue->peer_seq };
	*op = (struct fidfd_rec_op){
		.rec = { FIDFD_REC_SEND, bare.record_flags, sizeof(*op) + len },
		.size = len - words,
	};
	rogue->bare_frames++;
	return BARE_OFFSET + len + (-len & 7);
}

static bool rogue_reap(struct rogue *rogue)
{
	struct ibv_wc wc;
	bool any = false;

	for (; ibv_poll_cq(rogue->cq, 1, &wc) > 0; any = true) {
		if (wc.status) {
			rogue->status = rogue->status ?: wc.status;
			rogue->up = false;
		} else if (wc.wr_id == ROGUE_SEND_ID) {
			rogue->sending--;
		} else {
			struct frame *frame = rogue_buffer(rogue, wc.wr_id);

			if (wc.wc_flags & IBV_WC_WITH_IMM)
				wc.byte_len = rogue_clothe(rogue, frame, &wc);
			rogue_frame(rogue, frame, wc.byte_len);
			rogue_receive(rogue, wc.wr_id);
		}
	}
	return any;
}

bool rogue_poll(struct rogue *rogue, int timeout_ms)
{
	struct pollfd fds[] = { { rogue->completions->fd, POLLIN, 0 },
				{ rogue->events->fd, POLLIN, 0 } };
	struct ibv_cq *cq;
	void *context;

	if (rogue_reap(rogue))
		return true;
	if (TEMP_FAILURE_RETRY(poll(fds, 2, timeout_ms)) <= 0)
		return false;
	if (fds[0].revents) {
		CHECK(!ibv_get_cq_event(rogue->completions, &cq, &context));
		ibv_ack_cq_events(cq, 1);
		CHECK(!ibv_req_notify_cq(cq, 0));
	}
	rogue_reap(rogue);
	if (fds[1].revents) {
		rdma_ack_cm_event(rogue_next_event(rogue->events));
		rogue->up = false;
	}
	return true;
}

bool rogue_begin(struct rogue *rogue, struct frame *frame, int timeout_ms)
{
	rogue_reap(rogue);
	while (rogue->up && (rogue->credits < 2 || rogue->sending == SENDS))
		if (!rogue_poll(rogue, timeout_ms))
			return false;
	frame->hdr = (struct fidfd_frame_hdr){ rogue->owed, 0,
					       rogue->ticket.wire.id ?
						       rogue->taken :
						       rogue->seq };
	frame->len = sizeof(frame->hdr);
	frame->bare = false;
	frame->invalidate = 0;
	rogue->owed = 0;
	return rogue->up;
}

static void rogue_post(struct rogue *rogue, struct ibv_send_wr *wr,
		       struct ibv_sge sge)
{
	struct ibv_send_wr *bad;

	wr->wr_id = ROGUE_SEND_ID;
	wr->sg_list = &sge;
	wr->num_sge = !!sge.length;
	if (ibv_post_send(rogue->id->qp, wr, &bad))
		rogue->up = false;
	else
		rogue->sending++;
	wr->sg_list = NULL;
}

void rogue_send(struct rogue *rogue, const struct frame *frame)
{
	struct frame *copy = rogue_buffer(rogue, RECEIVES + rogue->seq % SENDS);
	struct ibv_sge sge = { PTR(copy), frame->len, rogue->buffers->lkey };
	const struct fidfd_rec *rec = (const void *)frame->records;
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND };

	if (frame->bare) {
		const struct fidfd_bare_hdr bare = { frame->hdr.credits,
						     frame->hdr.flags,
						     frame->hdr.seq,
						     rec->flags };

		wr.opcode = IBV_WR_SEND_WITH_IMM;
		memcpy(&wr.imm_data, &bare, sizeof(bare));
		sge.addr += BARE_OFFSET;
		sge.length = rec->len - sizeof(struct fidfd_rec_op);
	}
	if (frame->invalidate) {
		wr.opcode = IBV_WR_SEND_WITH_INV;
		wr.invalidate_rkey = frame->invalidate;
	}
	while (rogue->up && rogue->sending == SENDS)
		CHECK(rogue_poll(rogue, patience_ms()));
	memcpy(copy, frame, frame->len);
	if (rogue->ticket.wire.id && frame->len > sizeof(frame->hdr))
		rogue->ticket.kept[rogue->ticket.sent++ % ROGUE_KEPT] = *frame;
	rogue_post(rogue, &wr, sge);
	rogue->seq++;
	rogue->credits -= !!rogue->credits;
}

enum ibv_wc_status rogue_rdma(struct rogue *rogue, enum ibv_wr_opcode opcode,
			      const struct fidfd_wire_rts *rts, uint32_t len)
{
	struct ibv_send_wr wr = {
		.opcode = opcode,
		.wr.rdma = { rts->addr, rts->rkey },
	};

	rogue_post(rogue, &wr,
		   (struct ibv_sge){ PTR(rogue->memory->addr), len,
				     rogue->memory->lkey });
	while (rogue->sending && !rogue->status)
		CHECK(rogue_poll(rogue, patience_ms()));
	return rogue->status;
}

bool rogue_has_immediates(void)
{
	return strcmp(test_env("DRIVER"), "siw");
}

uint32_t frame_room(const struct frame *frame)
{
	return FIDFD_FRAME_SIZE - frame->len;
}

void *frame_add(struct frame *frame, uint8_t type, uint8_t flags, uint32_t id,
		uint32_t len)
{
	struct fidfd_rec *rec = (void *)frame + frame->len;
	uint32_t padded = (len + 7) & ~7;

	CHECK(padded <= frame_room(frame));
	memset(rec, 0, padded);
	*rec = (struct fidfd_rec){ type, flags, len, id };
	frame->len += padded;
	return rec;
}
