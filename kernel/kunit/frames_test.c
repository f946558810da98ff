// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Frame headers and records. */
#include <linux/module.h>

#include "kunit/tests.h"
#include "proto/records.h"
#include "xprt/rdma/frames.h"

static int parse(struct fidfd_rdma_path *rp, u16 credits, u16 flags, u32 seq)
{
	const struct fidfd_frame_hdr hdr = {
		.credits = cpu_to_le16(credits),
		.flags = cpu_to_le16(flags),
		.seq = cpu_to_le32(seq),
	};

	return fidfd_frame_parse(rp, &hdr, sizeof(hdr));
}

static struct fidfd_rdma_path *new_path(struct kunit *test)
{
	struct fidfd_rdma_path *rp = test_alloc(test, sizeof(*rp));

	rp->rx.buffers = FIDFD_MIN_BUFFERS;
	return rp;
}

static void frame_numbers_wrap_and_do_not_repeat(struct kunit *test)
{
	struct fidfd_rdma_path *rp = new_path(test);

	rp->rx.seq = U32_MAX;
	KUNIT_EXPECT_EQ(test, 0, parse(rp, 0, 0, U32_MAX));
	KUNIT_EXPECT_EQ(test, 0, parse(rp, 0, 0, 0));
	KUNIT_EXPECT_EQ(test, -EPROTO, parse(rp, 0, 0, 0));
	KUNIT_EXPECT_TRUE(test, fidfd_seq_before(U32_MAX, 0));
	KUNIT_EXPECT_FALSE(test, fidfd_seq_before(0, U32_MAX));
	KUNIT_EXPECT_FALSE(test, fidfd_seq_before(7, 7));
}

static void buffer_credit_is_bounded_both_ways(struct kunit *test)
{
	struct fidfd_rdma_path *rp = new_path(test);

	KUNIT_EXPECT_EQ(test, 0, parse(rp, FIDFD_MAX_BUFFERS, 0, 0));
	KUNIT_EXPECT_EQ(test, FIDFD_MAX_BUFFERS, rp->tx.credits);
	KUNIT_EXPECT_EQ(test, -EPROTO, parse(rp, 1, 0, 1));

	rp = new_path(test);
	rp->rx.owed = rp->rx.buffers - 1;
	KUNIT_EXPECT_EQ(test, 0, parse(rp, 0, 0, 0));
	rp->rx.owed++;
	KUNIT_EXPECT_EQ(test, -EPROTO, parse(rp, 0, 0, 1));
}

/* A random valid record without a payload; returns its length. */
static u32 make_record(struct kunit *test, struct fidfd_rec *rec,
		       struct fidfd_arrival *op)
{
	struct fidfd_header *hdr = &op->hdr;

	memset(op, 0, sizeof(*op));
	hdr->type = FIDFD_REC_SEND + test_below(test, 3);
	hdr->flags = FIDFD_REC_F_ANSWER;
	hdr->id = test_below(test, FIDFD_MAX_IDS);
	hdr->size = 1 + test_below(test, FIDFD_BASE_MSG_SIZE);
	if (test_below(test, 2)) {
		hdr->flags |= FIDFD_REC_F_EXT;
		hdr->size += (u64)test_below(test, 256) << 32;
	}
	if (hdr->type == FIDFD_REC_SEND) {
		hdr->flags |= FIDFD_REC_F_TAGGED | FIDFD_REC_F_DATA;
		prandom_bytes_state(test->priv, &hdr->tag, sizeof(hdr->tag));
		prandom_bytes_state(test->priv, &hdr->data, sizeof(hdr->data));
	} else {
		hdr->remote_count = 2;
		prandom_bytes_state(test->priv, op->remote,
				    2 * sizeof(*op->remote));
		op->remote[0].len = test_below(test, lower_32_bits(hdr->size));
		op->remote[1].len = hdr->size - op->remote[0].len;
	}
	if (test_below(test, 2)) {
		hdr->flags |= FIDFD_REC_F_RTS;
		op->rts.addr = test_below(test, PAGE_SIZE);
		op->rts.rkey = test_below(test, U32_MAX);
		op->rts.len = 1 + test_below(test, lower_32_bits(hdr->size));
	}
	rec->type = hdr->type;
	rec->flags = hdr->flags;
	rec->id = cpu_to_le32(hdr->id);
	fidfd_header_encode(rec, hdr, op->remote, &op->rts);
	return fidfd_header_len(hdr);
}

static void a_record_decodes_to_what_was_encoded(struct kunit *test)
{
	struct fidfd_rec *rec = test_alloc(test, SZ_256);
	struct fidfd_arrival sent, seen;
	int round;
	u32 len;

	for (round = 0; round < 500; round++) {
		len = make_record(test, rec, &sent);
		memset(&seen, 0, sizeof(seen));
		KUNIT_ASSERT_EQ(test, 0, fidfd_header_decode(&seen, rec, len));
		KUNIT_ASSERT_EQ(test, 0, seen.payload_len);
		KUNIT_ASSERT_EQ(
			test, 0,
			memcmp(&sent, &seen,
			       offsetof(struct fidfd_arrival, payload)));
	}
}

/* Each copy is exactly as long as it claims, so KASAN sees a read past it. */
static void a_record_that_is_cut_short_is_refused(struct kunit *test)
{
	struct fidfd_rec *rec = test_alloc(test, SZ_256);
	struct fidfd_arrival op;
	int round, err;
	void *copy;
	u32 len;

	for (round = 0; round < 20; round++) {
		for (len = make_record(test, rec, &op) - 1; len >= sizeof(*rec);
		     len--) {
			copy = kmemdup(rec, len, GFP_KERNEL);
			KUNIT_ASSERT_NOT_NULL(test, copy);
			err = fidfd_header_decode(&op, copy, len);
			kfree(copy);
			KUNIT_ASSERT_EQ(test, -EPROTO, err);
		}
	}
}

static void a_bare_frame_is_one_whole_eager_send(struct kunit *test)
{
	const u8 both = FIDFD_REC_F_EAGER | FIDFD_REC_F_TAGGED |
			FIDFD_REC_F_DATA;
	const __le64 body[] = { cpu_to_le64(7), cpu_to_le64(9), 0 };
	struct fidfd_arrival op;
	int flags, good = 0;

	KUNIT_ASSERT_EQ(test, 0, fidfd_bare_decode(&op, both, body, 19));
	KUNIT_EXPECT_EQ(test, 7, op.hdr.tag);
	KUNIT_EXPECT_EQ(test, 9, op.hdr.data);
	KUNIT_EXPECT_EQ(test, 3, op.hdr.size);
	KUNIT_EXPECT_TRUE(test, op.payload == body + 2 && op.payload_len == 3);
	KUNIT_EXPECT_EQ(test, -EPROTO, fidfd_bare_decode(&op, both, body, 15));

	for (flags = 0; flags <= U8_MAX; flags++)
		good += !fidfd_bare_decode(&op, flags, body, sizeof(body));
	KUNIT_EXPECT_EQ(test, 1 << hweight8(FIDFD_BARE_FLAGS), good);
}

static void ranges_cannot_add_up_by_wrapping(struct kunit *test)
{
	const struct fidfd_rma_iov remote[] = { { .len = -8 }, { .len = 16 } };
	const struct fidfd_header hdr = { .size = 8, .remote_count = 2 };
	struct fidfd_rec *rec = test_alloc(test, SZ_256);
	struct fidfd_arrival op;

	rec->type = FIDFD_REC_WRITE;
	rec->flags = FIDFD_REC_F_ANSWER;
	fidfd_header_encode(rec, &hdr, remote, NULL);
	KUNIT_EXPECT_EQ(test, -EPROTO,
			fidfd_header_decode(&op, rec, fidfd_header_len(&hdr)));
}

static void no_failure_crosses_the_wire_as_success(struct kunit *test)
{
	int code;

	KUNIT_EXPECT_EQ(test, 0, fidfd_status_decode(fidfd_status_encode(0)));
	for (code = 1; code <= U8_MAX; code++) {
		KUNIT_EXPECT_LT(test, fidfd_status_decode(code), 0);
		KUNIT_EXPECT_NE(test, fidfd_status_encode(-code), 0);
	}
}

static struct kunit_case frames_cases[] = {
	KUNIT_CASE(frame_numbers_wrap_and_do_not_repeat),
	KUNIT_CASE(buffer_credit_is_bounded_both_ways),
	KUNIT_CASE(a_record_decodes_to_what_was_encoded),
	KUNIT_CASE(a_record_that_is_cut_short_is_refused),
	KUNIT_CASE(a_bare_frame_is_one_whole_eager_send),
	KUNIT_CASE(ranges_cannot_add_up_by_wrapping),
	KUNIT_CASE(no_failure_crosses_the_wire_as_success),
	{}
};

static struct kunit_suite frames_suite = {
	.name = "fidfd_frames",
	.init = test_seed,
	.test_cases = frames_cases,
};

kunit_test_suite(frames_suite);

MODULE_DESCRIPTION("KUnit tests of fidfd");
MODULE_LICENSE("Dual BSD/GPL");
