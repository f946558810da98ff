// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A peer that breaks a rule of the protocol loses its channel, with EPROTO. */
#include "harness.h"

#include "rogue.h"

#define ASKING (FIDFD_REC_F_ANSWER | FIDFD_REC_F_TAGGED)
#define EAGER (FIDFD_REC_F_EAGER | FIDFD_REC_F_TAGGED)

static struct rogue rogue;

/* Tagged, so that no receive of the flow takes it. */
static struct fidfd_rec_op *add_message(struct frame *frame, uint8_t flags,
					uint32_t size, uint32_t payload)
{
	struct fidfd_rec_op *op = frame_add(frame, FIDFD_REC_SEND, flags, 0,
					    sizeof(*op) + 8 + payload);

	op->size = size;
	return op;
}

static void add_bare(struct frame *frame, uint8_t type, uint8_t flags)
{
	frame_add(frame, type, flags, 0, sizeof(struct fidfd_rec));
}

static void next_frame(struct frame *frame)
{
	rogue_send(&rogue, frame);
	CHECK(rogue_begin(&rogue, frame, patience_ms()));
	frame->hdr.flags = FIDFD_FRAME_HUNGRY;
}

static void replayed_frame(struct frame *frame)
{
	add_message(frame, EAGER, 0, 0);
	rogue_send(&rogue, frame);
	frame->hdr.credits = 0;
}

static void frame_shorter_than_its_header(struct frame *frame)
{
	frame->len--;
}

static void unknown_frame_flag(struct frame *frame)
{
	frame->hdr.flags = 0x8000;
}

static void too_much_buffer_credit(struct frame *frame)
{
	frame->hdr.credits = FIDFD_MAX_BUFFERS + 1;
}

static void record_longer_than_its_frame(struct frame *frame)
{
	add_message(frame, EAGER, 8, 0)->rec.len += 8;
}

static void record_of_no_length(struct frame *frame)
{
	add_message(frame, EAGER, 0, 0)->rec.len = 0;
}

static void unknown_record(struct frame *frame)
{
	add_bare(frame, 0xff, 0);
}

static void payload_longer_than_its_message(struct frame *frame)
{
	add_message(frame, EAGER, 8, 16);
}

static void payload_with_no_message(struct frame *frame)
{
	add_bare(frame, FIDFD_REC_MORE, 0);
}

static void message_inside_a_message(struct frame *frame)
{
	add_message(frame, EAGER, 16, 8);
	add_message(frame, EAGER, 0, 0);
}

static void id_in_use(struct frame *frame)
{
	add_message(frame, ASKING, MiB, 0);
	add_message(frame, ASKING, MiB, 0);
}

static void offer_that_was_not_granted(struct frame *frame)
{
	struct fidfd_rec_rts *rts;

	add_message(frame, ASKING, MiB, 0);
	rts = frame_add(frame, FIDFD_REC_RTS, 0, 0, sizeof(*rts));
	rts->rts.len = 1;
}

static void answer_to_no_question(struct frame *frame)
{
	add_bare(frame, FIDFD_REC_DONE, 0);
}

static void too_much_message_credit(struct frame *frame)
{
	struct fidfd_rec_credit *credit =
		frame_add(frame, FIDFD_REC_CREDIT, 0, 0, sizeof(*credit));

	credit->count = 1;
}

static void more_bytes_than_credit(struct frame *frame)
{
	const uint32_t size = 8000;

	for (uint32_t i = 0; i < FIDFD_CREDIT_BYTES / size; i++) {
		add_message(frame, EAGER, size, size);
		next_frame(frame);
	}
	add_message(frame, EAGER, size, size);
}

static void more_messages_than_credit(struct frame *frame)
{
	for (uint32_t i = 0; i <= FIDFD_CREDIT_COUNT; i++) {
		if (frame_room(frame) < 32)
			next_frame(frame);
		add_message(frame, EAGER, 0, 0);
	}
}

static void retiring_a_connected_endpoint(struct frame *frame)
{
	add_bare(frame, FIDFD_REC_CLOSE, FIDFD_CLOSE_RETIRE);
}

static void staying_unasked(struct frame *frame)
{
	add_bare(frame, FIDFD_REC_CLOSE, FIDFD_CLOSE_STAY);
}

static void resuming_unasked(struct frame *frame)
{
	add_bare(frame, FIDFD_REC_RESUME, 0);
}

static void opening_a_connected_endpoint(struct frame *frame)
{
	add_bare(frame, FIDFD_REC_CLOSE, FIDFD_CLOSE_OPEN);
}

/* The rogue's private data has no features. */
static void extension_that_was_not_agreed(struct frame *frame)
{
	add_message(frame, ASKING | FIDFD_REC_F_EXT, MiB,
		    sizeof(struct fidfd_wire_ext));
}

static void size_that_was_not_agreed(struct frame *frame)
{
	add_message(frame, ASKING, FIDFD_BASE_MSG_SIZE + 1, 0);
}

static void id_that_was_not_agreed(struct frame *frame)
{
	add_message(frame, ASKING, MiB, 0)->rec.id = FIDFD_MAX_IDS / 2;
}

static void replayed_bare_frame(struct frame *frame)
{
	frame->bare = true;
	replayed_frame(frame);
}

static void bare_frame_that_asks(struct frame *frame)
{
	frame->bare = true;
	add_message(frame, EAGER | ASKING, 8, 8);
}

static void bare_frame_shorter_than_its_tag(struct frame *frame)
{
	frame->bare = true;
	add_message(frame, EAGER, 0, 0)->rec.len--;
}

/* It uses a buffer up, and is said to have filled it. */
static void write_with_an_immediate(struct frame *frame)
{
	const struct fidfd_bare_hdr bare = { .record_flags =
						     FIDFD_REC_F_EAGER };
	struct ibv_send_wr *bad, wr = {
		.wr_id = ROGUE_SEND_ID,
		.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
	};

	memcpy(&wr.imm_data, &bare, sizeof(bare));
	CHECK(!ibv_post_send(rogue.id->qp, &wr, &bad));
	rogue.sending++;
	frame->hdr.seq++;
}

/* With its first RTS, which is a push if it has FIDFD_REC_F_COPY. */
static void add_transfer(struct frame *frame, uint8_t flags, uint32_t size,
			 uint32_t first)
{
	struct fidfd_wire_rts rts = { .len = first };
	struct fidfd_rec_op *op = add_message(
		frame, ASKING | FIDFD_REC_F_RTS | flags, size, sizeof(rts));

	memcpy((char *)(op + 1) + sizeof(uint64_t), &rts, sizeof(rts));
}

static void push(struct frame *frame)
{
	add_transfer(frame, FIDFD_REC_F_COPY, 20000, 20000);
}

static void push_that_is_too_long(struct frame *frame)
{
	add_transfer(frame, FIDFD_REC_F_COPY, FIDFD_PUSH_MAX + 1,
		     FIDFD_PUSH_MAX + 1);
}

static void more_data_than_was_pushed(struct frame *frame)
{
	push(frame);
	for (int i = 0; i < 3; i++) {
		next_frame(frame);
		frame_add(frame, FIDFD_REC_DATA, 0, 0, 8000);
	}
}

static void more_pushes_than_credit(struct frame *frame)
{
	for (uint32_t i = 0; i <= FIDFD_CREDIT_BYTES / FIDFD_PUSH_MAX; i++) {
		struct fidfd_rec *rec = (void *)frame + frame->len;

		add_transfer(frame, FIDFD_REC_F_COPY, FIDFD_PUSH_MAX,
			     FIDFD_PUSH_MAX);
		rec->id = i;
	}
}

static void add_chunk(struct frame *frame)
{
	struct fidfd_rec_chunk *chunk =
		frame_add(frame, FIDFD_REC_CHUNK, 0, 0, sizeof(*chunk));

	chunk->rts.len = 1;
}

static void too_many_chunks(struct frame *frame)
{
	add_transfer(frame, 0, MiB, 1);
	for (int i = 0; i <= FIDFD_MAX_CHUNKS; i++)
		add_chunk(frame);
}

/* @offend leaves in the frame what is to be the peer's last. */
static int cause_of_end(void (*offend)(struct frame *frame))
{
	struct frame frame;
	struct event event;
	struct flow flow;

	flow_open(&flow, test_env("ADDR"), false, 1);
	flow_listen(&flow);
	rogue_connect(&rogue, &flow);
	/* The first credit is then more than the bounds, and so the last. */
	must(CALL(flow.ep, FIDFD_EP_SETOPT, fidfd_ep_opt,
		  .option = FIDFD_OPT_MAX_UNEXPECTED, .value = 1024));
	must(CALL(flow.ep, FIDFD_EP_SETOPT, fidfd_ep_opt,
		  .option = FIDFD_OPT_MAX_UNEXPECTED_BYTES, .value = 64 * KiB));
	CHECK(rogue_begin(&rogue, &frame, patience_ms()));
	offend(&frame);
	rogue_send(&rogue, &frame);

	eq_next(flow.eq, &event);
	CHECK_EQ(FIDFD_EVENT_SHUTDOWN, event.head.type);
	rogue_disconnect(&rogue);
	flow_close(&flow);
	return event.head.value;
}

static uint32_t heard_size;

static void note_size(struct rogue *rogue, const struct fidfd_rec *rec)
{
	if (rec->type == FIDFD_REC_SEND)
		heard_size = ((const struct fidfd_rec_op *)rec)->size;
}

TEST(frames)
{
	EXPECT_EQ(EPROTO, cause_of_end(replayed_frame));
	EXPECT_EQ(EPROTO, cause_of_end(frame_shorter_than_its_header));
	EXPECT_EQ(EPROTO, cause_of_end(unknown_frame_flag));
}

TEST(immediates)
{
	if (!rogue_has_immediates())
		SKIP(return, "iWARP has none");
	EXPECT_EQ(EPROTO, cause_of_end(replayed_bare_frame));
	EXPECT_EQ(EPROTO, cause_of_end(bare_frame_that_asks));
	EXPECT_EQ(EPROTO, cause_of_end(bare_frame_shorter_than_its_tag));
	EXPECT_EQ(EPROTO, cause_of_end(write_with_an_immediate));
}

TEST(a_lone_message_goes_bare_and_keeps_its_length)
{
	struct flow flow;

	if (!rogue_has_immediates())
		SKIP(return, "iWARP has no immediates");
	flow_open(&flow, test_env("ADDR"), false, 1);
	flow_listen(&flow);
	rogue_connect(&rogue, &flow);
	rogue.received = note_size;
	flow_start(&flow, FLOW_SEND, 4 * KiB - 1);
	while (!heard_size)
		ASSERT_TRUE(rogue_poll(&rogue, patience_ms()));
	EXPECT_EQ(4 * KiB - 1, heard_size);
	EXPECT_EQ(1, rogue.bare_frames);
}

TEST(a_peer_that_takes_no_answers_cannot_keep_its_messages)
{
	const struct fidfd_op recv = { FIDFD_OP_RECV, .flags = FIDFD_OP_TAGGED,
				       .context = 7 };
	struct fidfd_cqe cqe;
	struct frame frame;
	struct flow flow;

	flow_open(&flow, test_env("ADDR"), false, 1);
	flow_listen(&flow);
	rogue_connect(&rogue, &flow);
	/* It runs out of credit when the module has none left to answer with. */
	for (int i = 0; rogue_begin(&rogue, &frame, quiet_ms()); i++) {
		ASSERT_LT(i, 2 * FIDFD_MAX_BUFFERS);
		if (i)
			frame.hdr.credits = 0;
		add_message(&frame, EAGER | ASKING, 0, 0)->rec.id = i;
		rogue_send(&rogue, &frame);
		WAIT_UNTIL(fdinfo_value(0, flow.ep, "fidfd-held") == i + 1);
	}
	ASSERT_EQ(1, post(flow.ep, &recv, 1));
	ASSERT_EQ(0, wait_for(flow.cq, 1, patience_ms()));
	ASSERT_EQ(sizeof(cqe), read_now(flow.cq, &cqe, sizeof(cqe)));
	EXPECT_EQ(7, cqe.context);
	EXPECT_EQ(0, cqe.error);
	/* Had the channel been given up, that would have let it through. */
	EXPECT_EQ(1, fdinfo_value(0, flow.ep, "fidfd-channels"));
}

static bool answered;

static void note_answer(struct rogue *rogue, const struct fidfd_rec *rec)
{
	answered |= rec->type == FIDFD_REC_DONE;
}

/* The rogue begins to close, and gives up a write. No RESUME follows that. */
static void tear_write(void)
{
	struct fidfd_wire_range range = { .len = 64 * KiB, .key = FLOW_KEY };
	struct fidfd_rec_op *write;
	struct frame frame;

	CHECK(rogue_begin(&rogue, &frame, patience_ms()));
	write = frame_add(&frame, FIDFD_REC_WRITE, FIDFD_REC_F_ANSWER, 0,
			  sizeof(*write) + sizeof(range));
	write->size = range.len;
	write->remote_count = 1;
	memcpy(write + 1, &range, sizeof(range));
	add_bare(&frame, FIDFD_REC_CLOSE, FIDFD_CLOSE_SOON);
	add_bare(&frame, FIDFD_REC_FAIL, FIDFD_STATUS_CLOSED);
	rogue.received = note_answer;
	rogue_send(&rogue, &frame);
	while (!answered)
		CHECK(rogue_poll(&rogue, patience_ms()));
}

static void inject(uint8_t flags, uint64_t tag)
{
	struct frame frame;

	CHECK(rogue_begin(&rogue, &frame, patience_ms()));
	memcpy(add_message(&frame, EAGER | flags, 0, 0) + 1, &tag, sizeof(tag));
	rogue_send(&rogue, &frame);
}

/* The error with which an ordered message ends the receive that awaits it. */
static int fate_of_ordered_inject(struct flow *flow)
{
	const struct fidfd_op recv = { FIDFD_OP_RECV, .flags = FIDFD_OP_TAGGED,
				       .context = 7, .peer = FIDFD_PEER_NONE };
	struct fidfd_cqe cqe;

	CHECK_EQ(1, post(flow->ep, &recv, 1));
	inject(FIDFD_REC_F_ORDERED, 0);
	CHECK_EQ(0, wait_for(flow->cq, 1, patience_ms()));
	CHECK_EQ(sizeof(cqe), read_now(flow->cq, &cqe, sizeof(cqe)));
	CHECK_EQ(7, cqe.context);
	return cqe.error;
}

/* A peer with no features aborts nothing itself, and asks for no answer. */
TEST(an_ordered_inject_behind_a_closing_peers_torn_write_fails)
{
	struct flow flow;

	flow_open(&flow, test_env("ADDR"), false, 1);
	flow_listen(&flow);
	rogue_connect(&rogue, &flow);
	tear_write();
	EXPECT_EQ(ECONNABORTED, fate_of_ordered_inject(&flow));
}

static void call_from(const struct fidfd_addr *name, struct flow *flow)
{
	struct fidfd_private_data pdata = rogue_pdata(true, ntohs(name->port));

	rogue_call(&rogue, &flow->name, &pdata);
	CHECK(rogue_answered(&rogue));
}

TEST(a_torn_write_aborts_nothing_of_the_peers_successor)
{
	struct fidfd_addr name = rogue_reserve_name();
	struct flow flow;

	flow_open(&flow, test_env("ADDR"), true, 1);
	call_from(&name, &flow);
	/* While it holds this, the endpoint keeps what it knows of the name. */
	inject(0, 1);
	tear_write();
	rogue_disconnect(&rogue);
	WAIT_UNTIL(!fdinfo_value(0, flow.ep, "fidfd-channels"));
	ASSERT_EQ(1, fdinfo_value(0, flow.ep, "fidfd-held"));

	call_from(&name, &flow);
	EXPECT_EQ(0, fate_of_ordered_inject(&flow));
}

TEST(records)
{
	EXPECT_EQ(EPROTO, cause_of_end(record_longer_than_its_frame));
	EXPECT_EQ(EPROTO, cause_of_end(record_of_no_length));
	EXPECT_EQ(EPROTO, cause_of_end(unknown_record));
	EXPECT_EQ(EPROTO, cause_of_end(payload_longer_than_its_message));
}

TEST(states)
{
	EXPECT_EQ(EPROTO, cause_of_end(payload_with_no_message));
	EXPECT_EQ(EPROTO, cause_of_end(message_inside_a_message));
	EXPECT_EQ(EPROTO, cause_of_end(id_in_use));
	EXPECT_EQ(EPROTO, cause_of_end(offer_that_was_not_granted));
	EXPECT_EQ(EPROTO, cause_of_end(answer_to_no_question));
	EXPECT_EQ(EPROTO, cause_of_end(retiring_a_connected_endpoint));
	EXPECT_EQ(EPROTO, cause_of_end(staying_unasked));
	EXPECT_EQ(EPROTO, cause_of_end(resuming_unasked));
	EXPECT_EQ(EPROTO, cause_of_end(opening_a_connected_endpoint));
}

TEST(bulk)
{
	rogue.bulk = true;
	EXPECT_EQ(EPROTO, cause_of_end(push_that_is_too_long));
	EXPECT_EQ(EPROTO, cause_of_end(more_data_than_was_pushed));
	EXPECT_EQ(EPROTO, cause_of_end(more_pushes_than_credit));
	EXPECT_EQ(EPROTO, cause_of_end(too_many_chunks));
}

static struct fidfd_wire_rts heard_rts;

static void note_rts(struct rogue *rogue, const struct fidfd_rec *rec)
{
	if (rec->type == FIDFD_REC_SEND)
		memcpy(&heard_rts, (char *)rec + rec->len - sizeof(heard_rts),
		       sizeof(heard_rts));
}

TEST(an_answer_may_invalidate_its_key)
{
	struct frame frame;
	struct flow flow;

	if (!rogue_has_immediates())
		SKIP(return, "iWARP is not trusted with that");
	flow_open(&flow, test_env("ADDR"), false, 1);
	flow_listen(&flow);
	rogue.bulk = true;
	rogue_connect(&rogue, &flow);
	rogue.received = note_rts;
	flow_start(&flow, FLOW_SEND, FLOW_MAX_LEN);
	while (!heard_rts.len)
		ASSERT_TRUE(rogue_poll(&rogue, patience_ms()));
	ASSERT_EQ(IBV_WC_SUCCESS,
		  rogue_rdma(&rogue, IBV_WR_RDMA_READ, &heard_rts, 8));

	CHECK(rogue_begin(&rogue, &frame, patience_ms()));
	add_bare(&frame, FIDFD_REC_DONE, 0);
	frame.invalidate = heard_rts.rkey;
	rogue_send(&rogue, &frame);
	FLOWS_UNTIL(&flow, 1, flow.done);
	EXPECT_NE(IBV_WC_SUCCESS,
		  rogue_rdma(&rogue, IBV_WR_RDMA_READ, &heard_rts, 8));
}

TEST(features)
{
	EXPECT_EQ(EPROTO, cause_of_end(push));
	EXPECT_EQ(EPROTO, cause_of_end(add_chunk));
	EXPECT_EQ(EPROTO, cause_of_end(extension_that_was_not_agreed));
	EXPECT_EQ(EPROTO, cause_of_end(size_that_was_not_agreed));
	EXPECT_EQ(EPROTO, cause_of_end(id_that_was_not_agreed));
}

TEST(credit)
{
	EXPECT_EQ(EPROTO, cause_of_end(too_much_buffer_credit));
	EXPECT_EQ(EPROTO, cause_of_end(too_much_message_credit));
	EXPECT_EQ(EPROTO, cause_of_end(more_bytes_than_credit));
	EXPECT_EQ(EPROTO, cause_of_end(more_messages_than_credit));
}

TEST_HARNESS_MAIN
