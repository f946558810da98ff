// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Operations, by ioctl and through the receive ring. */
#include "fuzzer.h"

#define BATCH 3
#define ANY_FLAGS (FIDFD_OP_COMPLETION | FIDFD_OP_SILENT | FIDFD_OP_MORE)
#define RARE_FLAGS (FIDFD_OP_TRIGGER | FIDFD_OP_DEFERRED)
#define TX_FLAGS                                                   \
	(FIDFD_OP_FENCE | FIDFD_OP_INJECT_COMPLETE |               \
	 FIDFD_OP_TRANSMIT_COMPLETE | FIDFD_OP_DELIVERY_COMPLETE | \
	 FIDFD_OP_MATCH_COMPLETE)
#define RX_FLAGS                                                \
	(FIDFD_OP_MULTI_RECV | FIDFD_OP_PEEK | FIDFD_OP_CLAIM | \
	 FIDFD_OP_DISCARD)

/* What an operation points to. */
struct parts {
	struct fidfd_op_extra extra;
	struct fidfd_iov iov[FIDFD_MAX_IOV];
};

static struct fidfd_iov some_buffer(uint32_t len)
{
	return (struct fidfd_iov){ PTR(arena_pick(len)), len };
}

static uint8_t split(struct fidfd_iov *iov, uint32_t len)
{
	uint8_t count = 1 + below(FIDFD_MAX_IOV);

	for (int i = 0; i < count; i++) {
		iov[i] = some_buffer(i + 1 < count ? below(len + 1) : len);
		len -= iov[i].len;
	}
	return count;
}

static void make_extra(struct fidfd_op_extra *extra, uint32_t len)
{
	uint32_t first = one_in(4) ? below(len + 1) & ~15 : len;

	*extra = (struct fidfd_op_extra){
		.remote_count = 1 + (first < len),
		.atomic_type = below(FIDFD_UINT128 + 1),
		.atomic_op = below(FIDFD_ATOMIC_MSWAP + 1),
		.trigger_fd = pick(CNTRS),
		.cntr_fd = one_in(2) ? -1 : pick(CNTRS),
		.threshold = below(16),
	};
	for (int i = 0; i < 2; i++)
		extra->remote[i] = (struct fidfd_rma_iov){
			.addr = below(64 * KiB) & (one_in(8) ? ~0 : ~15),
			.len = i ? len - first : first,
			.key = one_in(2) ? 0 : below(REGIONS),
		};
	extra->result_count = split(extra->result, len);
	extra->compare_count = split(extra->compare, len);
	if (one_in(8))
		mutate(extra, sizeof(*extra));
}

static uint32_t some_flags(uint8_t opcode)
{
	uint32_t flags = some_bits(ANY_FLAGS, 5) | some_bits(RARE_FLAGS, 20);

	if (opcode <= FIDFD_OP_RECV)
		flags |= some_bits(FIDFD_OP_TAGGED, 2);
	if (opcode == FIDFD_OP_RECV)
		return flags | some_bits(RX_FLAGS, 10);
	if (opcode != FIDFD_OP_READ)
		flags |= some_bits(FIDFD_OP_INJECT | FIDFD_OP_DATA, 3);
	return flags | some_bits(TX_FLAGS, 10);
}

static void make_op(struct fidfd_op *op, uint8_t opcode, struct parts *parts)
{
	uint32_t len = opcode >= FIDFD_OP_ATOMIC ? 16 * below(4) :
						   some_length(ARENA_SIZE / 2);

	*op = (struct fidfd_op){
		.opcode = opcode,
		.flags = some_flags(opcode),
		.context = below(8),
		.buf = some_buffer(len),
		.peer = below(HANDLES),
		.tag = below(4),
		.ignore = ONE_OF(0, 0, 1, -1),
	};
	if (opcode == FIDFD_OP_RECV && !one_in(4))
		op->peer = FIDFD_PEER_NONE;
	if (parts) {
		make_extra(&parts->extra, len);
		op->extra = PTR(&parts->extra);
	}
	if (parts && one_in(4)) {
		op->iov_count = split(parts->iov, len);
		op->buf = (struct fidfd_iov){ PTR(parts->iov), 0 };
	}
	if (!one_in(4))
		return;
	mutate(op, sizeof(*op));
	/* The vector is on our stack, and must not turn into a buffer. */
	if (parts && !op->iov_count && op->buf.addr > UINT32_MAX / 4)
		op->buf.addr = BAD_PTR;
}

void post_ops(void)
{
	struct parts parts[BATCH];
	struct fidfd_op ops[BATCH + 1] = { [BATCH].opcode = 0xff };
	uint32_t count = one_in(4) ? below(BATCH + 1) : 1;

	for (uint32_t i = 0; i < BATCH; i++)
		make_op(&ops[i],
			one_in(3) ? FIDFD_OP_RECV :
				    ONE_OF(FIDFD_OP_SEND, below(6)),
			&parts[i]);
	ISSUE(pick(EPS), FIDFD_EP_POST, fidfd_post, .count = count,
	      .ops = PTR(ops));
}

/* Several threads fill one ring at a time, which is a scribble in itself. */
void scribble_rx_ring(void)
{
	struct fidfd_rx_ring *ring = pick_page(EPS);
	uint32_t tail = __atomic_load_n(&ring->tail, __ATOMIC_RELAXED);

	make_op(&ring->ops[tail % FIDFD_RX_RING_OPS], FIDFD_OP_RECV, NULL);
	if (one_in(20))
		mutate(one_in(2) ? &tail : &ring->head, sizeof(tail));
	else if (one_in(4))
		tail = __atomic_load_n(&ring->head, __ATOMIC_RELAXED);
	else
		tail++;
	__atomic_store_n(&ring->tail, tail, __ATOMIC_RELEASE);
	tally.scribbles++;
}
