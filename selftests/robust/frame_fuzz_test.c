// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A rogue peer talks at random to an endpoint that posts at random, and now and then
 * resumes on a new path. Whatever it says, each operation there ends once, and no
 * byte changes that it was not given.
 */
#include "dice.h"
#include "guest.h"
#include "script.h"

#define OUTSTANDING 24
#define GUARD (4 * KiB)
#define GUARD_BYTE 0x3c

/* The open region, the buffers, and the read-only region; guards around each. */
#define PART (SCRIPT_REGION + GUARD)
enum {
	OPEN_PART,
	BUFFER_PART,
	READ_ONLY_PART,
	PARTS
};

static struct rogue rogue = { .received = script_heard };
static struct fidfd_addr rogue_name;
static struct flow victim;
static uint8_t *memory;
static bool outstanding[OUTSTANDING];
static unsigned long frames, mutated, connections, completions, resumed;

static uint8_t *part(int which)
{
	return memory + GUARD + which * PART;
}

static void add_region(uint64_t key, int which, uint32_t access)
{
	must(CALL(victim.node.domain, FIDFD_MR_CREATE, fidfd_mr_create,
		  .access = access, .key = key, .iov_count = 1,
		  .iov[0] = { PTR(part(which)), SCRIPT_REGION }));
}

static void check_guards(void)
{
	for (int i = 0; i <= PARTS; i++)
		CHECK(all_bytes_are(part(i) - GUARD, GUARD, GUARD_BYTE));
	CHECK(all_bytes_are(part(READ_ONLY_PART), SCRIPT_REGION, GUARD_BYTE));
}

static void post_something(uint32_t slot)
{
	uint8_t opcode = slot % 2 ? FIDFD_OP_RECV : below(6);
	uint32_t len = opcode >= FIDFD_OP_ATOMIC ? 8 * below(8) :
						   some_length(SCRIPT_MAX_LEN);
	struct fidfd_iov buf = { PTR(part(BUFFER_PART)), len };
	struct fidfd_op_extra extra = {
		.remote_count = 1,
		.remote[0].len = len,
		.atomic_type = FIDFD_UINT32,
		.atomic_op = FIDFD_ATOMIC_SUM,
		.result_count = 1,
	};
	struct fidfd_op op = {
		.opcode = opcode,
		.context = slot + 1,
		.tag = below(4),
		.ignore = ONE_OF(0, 3, -1),
		.extra = PTR(&extra),
	};

	/* At the end of its part, where one byte too many would show. */
	buf.addr += SCRIPT_REGION - len;
	op.buf = buf;
	extra.result[0] = buf;
	if (opcode <= FIDFD_OP_RECV)
		op.flags |= some_bits(FIDFD_OP_TAGGED, 2);
	if (opcode != FIDFD_OP_RECV)
		op.flags |= some_bits(FIDFD_OP_FENCE | FIDFD_OP_MATCH_COMPLETE |
					      FIDFD_OP_DELIVERY_COMPLETE,
				      6);
	outstanding[slot] = post(victim.ep, &op, 1) == 1;
}

static void take_completions(void)
{
	struct fidfd_cqe cqes[16];
	long len = read_now(victim.cq, cqes, sizeof(cqes));

	for (int i = 0; i < len / (long)sizeof(*cqes); i++) {
		uint64_t slot = cqes[i].context - 1;

		completions += !cqes[i].error;
		if (cqes[i].flags & FIDFD_CQE_REMOTE_WRITE)
			continue;
		CHECK(slot < OUTSTANDING && outstanding[slot]);
		outstanding[slot] = false;
	}
}

static bool all_have_ended(void)
{
	bool cut_off = fdinfo_value(0, victim.ep, "fidfd-channels") <= 0;

	for (int slot = 0; slot < OUTSTANDING; slot++)
		if (outstanding[slot])
			CALL(victim.ep, FIDFD_EP_CANCEL, fidfd_cancel,
			     .context = slot + 1);
	while (readiness(victim.cq))
		take_completions();
	return cut_off &&
	       all_bytes_are(outstanding, sizeof(outstanding), false);
}

/* Most of these end the connection, so they have to be rare. */
static void spoil(struct frame *frame)
{
	static struct frame earlier = { .len = sizeof(earlier.hdr) };
	uint32_t len = frame->len - sizeof(frame->hdr);
	struct fidfd_frame_hdr hdr = frame->hdr;

	mutated++;
	switch (below(16)) {
	case 0:
		mutate(&frame->hdr, sizeof(frame->hdr));
		break;
	case 1:
		frame->len = ONE_OF(below(frame->len), FIDFD_FRAME_SIZE + 8);
		break;
	case 2:
		*frame = earlier;
		frame->hdr = hdr;
		break;
	case 3 ... 5:
		if (frame_room(frame) >= 32)
			frame_add(frame, FIDFD_REC_MORE + below(15), below(5),
				  below(8), 8 + 8 * below(3));
		break;
	case 6:
		if (frame_room(frame))
			frame_add(frame, FIDFD_REC_CLOSE, below(7), 0, 8);
		break;
	default:
		earlier = *frame;
		mutate(frame->records, len < 64 || one_in(4) ? len : 64);
	}
}

/* Now and then the private data is spoilt too. False if that was refused. */
static bool connect_rogue(bool rdm)
{
	struct fidfd_private_data pdata = rogue_pdata(rdm, 0);

	if (!one_in(3))
		pdata.features = FIDFD_WIRE_EXT | FIDFD_WIRE_FULL_CREDIT;
	if (pdata.features && !one_in(4)) {
		rogue_ask_for_ticket(&pdata, rogue_name.port);
		pdata.features |= one_in(3) ? 0 : FIDFD_WIRE_BULK;
	}
	script_reset(pdata.features, rdm);
	if (in_guest())
		swap_parameter("eager_limit", one_in(2) ? 16 * KiB : 48 * KiB);
	if (one_in(6))
		mutate(&pdata,
		       offsetof(struct fidfd_private_data, data) + pdata.len);
	pdata.port = rogue_name.port;
	flow_listen(&victim);
	rogue_call(&rogue, &victim.name, &pdata);
	if (!rdm)
		FLOWS_UNTIL(&victim, 1,
			    victim.linked ||
				    poll_fd(rogue.events->fd, POLLIN, 0));
	else
		flow_connect(&victim, &rogue_name);
	return rogue_answered(&rogue);
}

/* A spoilt frame may still look like one eager SEND with flags of any kind. */
static bool may_go_bare(const struct frame *frame)
{
	const struct fidfd_rec *rec = (const void *)frame->records;

	return rogue_has_immediates() && frame->len >= BARE_OFFSET &&
	       frame->len == sizeof(frame->hdr) + ((rec->len + 7) & ~7) &&
	       rec->type == FIDFD_REC_SEND &&
	       !(rec->flags & FIDFD_REC_F_ANSWER) &&
	       rec->len >= sizeof(struct fidfd_rec_op) +
				   ((const struct fidfd_rec_op *)rec)->size;
}

/* Frames whose credit has not come back may never have been parsed. */
static void count_frames(void)
{
	if (rogue.seq > rogue.peak - rogue.credits)
		frames += rogue.seq - (rogue.peak - rogue.credits);
}

/* A request may be signed nonsense. One that is not signed must be refused. */
static void resume(void)
{
	struct fidfd_private_data pdata = rogue_resume_pdata(&rogue), good;

	if (one_in(4)) {
		mutate(pdata.data, sizeof(struct fidfd_resume_private_data));
		if (!one_in(3))
			rogue_sign(&rogue, &pdata);
	}
	good = pdata;
	rogue_sign(&rogue, &good);
	count_frames();
	if (!rogue_resume(&rogue, &victim.name, &pdata))
		return;
	CHECK(!memcmp(&good, &pdata, sizeof(good)));
	resumed++;
}

static void talk(unsigned long most, unsigned int odds)
{
	struct frame frame;

	while (most-- && rogue_begin(&rogue, &frame, 10 * quiet_ms())) {
		uint32_t slot = below(OUTSTANDING);

		do {
			script_add(&rogue, &frame);
		} while (one_in(3));
		if (one_in(20))
			frame.hdr.flags = ONE_OF(FIDFD_FRAME_HUNGRY,
						 FIDFD_FRAME_SHRINK,
						 FIDFD_FRAME_PING);
		if (one_in(odds))
			spoil(&frame);
		frame.bare = may_go_bare(&frame) && one_in(2);
		rogue_send(&rogue, &frame);

		if (!outstanding[slot] && one_in(2))
			post_something(slot);
		if (one_in(4))
			take_completions();
		if (rogue.ticket.wire.id && one_in(odds / 2))
			resume();
	}
	count_frames();
}

static void one_connection(unsigned long most, unsigned int odds)
{
	bool rdm = connections++ % 2;
	struct raw_node node;

	/* A spoilt request may leave the module nowhere to ask whether we are gone. */
	raw_node_open_railed(&node, test_env("ADDR"), NULL,
			     slowdown() > 1 ? 10 : 2);
	flow_open_on(&victim, &node, rdm, 1);
	victim.may_fail = true;
	/* The flow only makes the connection: it is to post nothing itself. */
	victim.error = ECANCELED;
	add_region(SCRIPT_OPEN_KEY, OPEN_PART,
		   FIDFD_MR_REMOTE_READ | FIDFD_MR_REMOTE_WRITE);
	add_region(SCRIPT_READ_ONLY_KEY, READ_ONLY_PART, FIDFD_MR_REMOTE_READ);
	if (connect_rogue(rdm))
		talk(most, odds);
	if (!rdm && one_in(4))
		plain(victim.ep, FIDFD_EP_SHUTDOWN);
	rogue_disconnect(&rogue);

	WAIT_UNTIL(all_have_ended());
	flow_close(&victim);
	check_guards();
}

TEST_SIZED(random_frames_hurt_nobody)
{
	unsigned long goal = test_size("frames", 400 + scaled(1200));
	unsigned int odds = test_size("odds", 60);
	struct child bystander;

	dice = random_seed();
	rogue_name = rogue_reserve_name();
	memory = buffer_alloc(GUARD + PARTS * PART);
	memset(memory, GUARD_BYTE, GUARD + PARTS * PART);
	bystander_start(&bystander);
	while (frames < goal)
		one_connection(10 * odds, odds);
	bystander_stop(&bystander);

	printf("# %lu frames, %lu of them spoilt, on %lu connections\n", frames,
	       mutated, connections);
	printf("# %lu operations succeeded all the same\n", completions);
	printf("# %lu times it resumed\n", resumed);
	EXPECT_GT(completions, frames / 100);
	/* On iWARP the module sees the QP go, and is refused before we have asked. */
	if (rogue_has_immediates())
		EXPECT_GT(resumed, 0);
}

static bool is_accepted(struct rogue *from,
			const struct fidfd_private_data *pdata)
{
	struct fidfd_addr at = victim.name;
	bool accepted;

	at.port = rogue.ticket.wire.resume_port;
	rogue_call(from, &at, pdata);
	accepted = rogue_answered(from);
	rogue_disconnect(from);
	return accepted;
}

TEST_F(guest, only_the_peer_can_resume)
{
	struct fidfd_private_data pdata = rogue_pdata(false, 0), overheard;
	struct rogue thief = {};

	rogue.received = NULL;
	rogue_ask_for_ticket(&pdata, 0);
	flow_open(&victim, test_env("ADDR"), false, 1);
	flow_listen(&victim);
	rogue_call(&rogue, &victim.name, &pdata);
	FLOWS_UNTIL(&victim, 1, victim.linked);
	ASSERT_TRUE(rogue_answered(&rogue));
	FLOWS_UNTIL(&victim, 1, victim.up);

	overheard = rogue_resume_pdata(&rogue);
	ASSERT_TRUE(rogue_resume(&rogue, &victim.name, &overheard));
	WAIT_UNTIL(fdinfo_value(0, victim.ep, "fidfd-failovers") == 1);
	EXPECT_FALSE(is_accepted(&thief, &overheard));
	for (size_t byte = 0; byte < overheard.len; byte += 4) {
		pdata = rogue_resume_pdata(&rogue);
		pdata.data[byte] ^= 1;
		EXPECT_FALSE(is_accepted(&thief, &pdata));
	}

	rogue_poll(&rogue, quiet_ms());
	EXPECT_TRUE(rogue.up);
	flows_step(&victim, 1, 0);
	EXPECT_EQ(1, fdinfo_value(0, victim.ep, "fidfd-failovers"));
}

TEST_HARNESS_MAIN
