// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <string.h>

#include "dice.h"
#include "script.h"

#define IDS 64
#define HEAD sizeof(struct fidfd_rec)
#define LONGEST_HEAD 168

/**
 * struct op - an operation that has an id, the rogue's or the module's
 * @type: of its record; zero while the id is free
 * @eager: its payload came with it
 * @whole: its payload must be offered in one chunk
 * @size: as in its record
 * @payload: what a grant may ask for
 * @asked: a grant waits for its offer
 * @copy: that grant was for a copy
 * @left: bytes that are due in DATA, RESULT or DONE records
 * @chunks: that the rogue may still add to its run
 */
struct op {
	uint8_t type;
	bool eager;
	bool whole;
	uint32_t size;
	uint32_t payload;
	uint32_t asked;
	bool copy;
	uint32_t left;
	uint32_t chunks;
};

static struct {
	struct op ours[IDS];
	struct op theirs[IDS];
	uint32_t more; /* of our eager payload */
	uint32_t count; /* credit that we owe */
	uint32_t bytes;
	uint32_t resumes; /* that we owe */
	bool ext;
	bool bulk;
	bool owes_open;
} script;

void script_reset(uint16_t features, bool rdm)
{
	memset(&script, 0, sizeof(script));
	script.ext = features & FIDFD_WIRE_EXT;
	script.bulk = features & FIDFD_WIRE_BULK;
	script.owes_open = script.ext && rdm;
}

static uint32_t least(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static uint32_t payload_of(const struct fidfd_rec_op *op)
{
	if (op->rec.type < FIDFD_REC_ATOMIC)
		return op->rec.type == FIDFD_REC_READ ? 0 : op->size;
	if (op->atomic_op == FIDFD_ATOMIC_READ)
		return 0;
	return op->size << (op->atomic_op >= FIDFD_ATOMIC_CSWAP);
}

static struct op describe(const struct fidfd_rec_op *rec)
{
	return (struct op){
		.type = rec->rec.type,
		.eager = rec->rec.flags & FIDFD_REC_F_EAGER,
		.size = rec->size,
		.payload = rec->rec.type == FIDFD_REC_READ ? rec->size :
							     payload_of(rec),
	};
}

static bool is_pushed(const struct fidfd_rec *rec)
{
	return rec->type != FIDFD_REC_READ && (rec->flags & FIDFD_REC_F_COPY);
}

static void heard_op(const struct fidfd_rec_op *rec)
{
	struct op op = describe(rec);

	script.count++;
	script.bytes += op.eager ? op.payload : 0;
	if (is_pushed(&rec->rec)) {
		script.bytes += op.payload;
		op.eager = true;
		op.asked = op.payload;
	} else if (op.type == FIDFD_REC_FETCH ||
		   (rec->rec.flags & FIDFD_REC_F_COPY)) {
		op.left = op.size;
	}
	if ((rec->rec.flags & FIDFD_REC_F_ANSWER) && rec->rec.id < IDS)
		script.theirs[rec->rec.id] = op;
}

void script_heard(struct rogue *rogue, const struct fidfd_rec *rec)
{
	const struct fidfd_rec_rts *rts = (const void *)rec;
	const struct fidfd_rec_cts *cts = (const void *)rec;
	struct op *theirs = &script.theirs[rec->id % IDS];
	struct op *ours = &script.ours[rec->id % IDS];
	bool copy = rec->flags & FIDFD_REC_F_COPY;

	switch (rec->type) {
	case FIDFD_REC_SEND ... FIDFD_REC_FETCH:
		heard_op((const void *)rec);
		break;
	case FIDFD_REC_RTS:
		theirs->asked = 0;
		if (copy && theirs->type == FIDFD_REC_READ)
			theirs->left = rts->rts.len;
		else if (copy)
			theirs->asked = rts->rts.len;
		break;
	case FIDFD_REC_DATA:
		theirs->asked -= least(theirs->asked, rec->len - HEAD);
		break;
	case FIDFD_REC_CTS:
		ours->asked = cts->len;
		ours->copy = copy;
		ours->chunks = 0;
		break;
	case FIDFD_REC_DONE:
		script.resumes += !!(rec->flags & FIDFD_DONE_TORN);
		*ours = (struct op){};
		break;
	}
}

static void add_bytes(struct frame *frame, uint8_t type, uint8_t flags,
		      uint32_t id, uint32_t *left)
{
	uint32_t len = least(*left, frame_room(frame) - HEAD);
	struct fidfd_rec *rec;

	if (type != FIDFD_REC_DONE && one_in(4))
		len = below(len + 1);
	rec = frame_add(frame, type, flags, id, HEAD + len);
	pattern_fill(rec + 1, len, dice);
	*left -= len;
}

static struct fidfd_wire_rts some_rts(struct rogue *rogue, uint32_t len)
{
	return (struct fidfd_wire_rts){
		.addr = PTR(rogue->memory->addr) +
			below(ROGUE_MEMORY - SCRIPT_MAX_LEN),
		.rkey = rogue->memory->rkey,
		.len = len,
	};
}

/* Keys and addresses are often wrong, which is only an error in the answer. */
static void *put_ranges(struct fidfd_rec_op *op, struct fidfd_wire_range *range)
{
	uint32_t left = op->size;

	op->remote_count = one_in(4) ? 1 + below(FIDFD_MAX_IOV) : 1;
	for (int i = 1; i <= op->remote_count; i++, range++) {
		range->len = i < op->remote_count ? below(left + 1) & ~15 :
						    left;
		range->key = one_in(4) ? SCRIPT_OPEN_KEY + below(3) :
					 SCRIPT_OPEN_KEY;
		range->addr = below(SCRIPT_REGION - SCRIPT_MAX_LEN) & ~15;
		if (one_in(6))
			range->addr = ONE_OF(SCRIPT_REGION - range->len, 0,
					     -range->len) +
				      below(3) - 1;
		left -= range->len;
	}
	return range;
}

static void choose_op(struct fidfd_rec_op *op)
{
	uint8_t type = one_in(3) ? FIDFD_REC_SEND : FIDFD_REC_SEND + below(5);

	op->rec.type = type;
	op->rec.flags = some_bits(FIDFD_REC_F_ORDERED, 10);
	op->size = some_length(SCRIPT_MAX_LEN);
	if (type == FIDFD_REC_SEND)
		op->rec.flags |= some_bits(FIDFD_REC_F_TAGGED, 2);
	if (type != FIDFD_REC_READ)
		op->rec.flags |= some_bits(FIDFD_REC_F_DATA, 4);
	if (type < FIDFD_REC_ATOMIC)
		return;
	op->size = 8 * below(one_in(20) ? 257 : 5);
	op->atomic_type = below(FIDFD_UINT64 + 1);
	op->atomic_op = below(type == FIDFD_REC_FETCH ? FIDFD_ATOMIC_MSWAP + 1 :
							FIDFD_ATOMIC_READ);
	if (one_in(4)) {
		op->atomic_type = FIDFD_FLOAT + below(3);
		op->atomic_op = FIDFD_ATOMIC_SUM + below(2);
	}
}

/* Now and then a message is only a header, to be pulled or aborted. */
static uint32_t choose_ext(const struct fidfd_rec_op *op)
{
	if (!script.ext || op->rec.type != FIDFD_REC_SEND || !one_in(4))
		return 0;
	if (op->size && op->size <= FIDFD_EAGER_MAX && !one_in(4))
		return FIDFD_EXT_PULL;
	return FIDFD_EXT_ABORTED;
}

static void start_op(struct rogue *rogue, struct frame *frame, uint32_t id)
{
	uint64_t head[LONGEST_HEAD / 8] = {};
	struct fidfd_rec_op *op = (void *)head;
	uint64_t *word = (void *)(op + 1);
	uint32_t payload, len, ext, with = 0;
	uint8_t *flags = &op->rec.flags;
	struct fidfd_rec *rec;

	choose_op(op);
	payload = payload_of(op);
	ext = choose_ext(op);
	if (ext) {
		*flags |= FIDFD_REC_F_EXT;
		*word++ = (uint64_t)ext << 32;
	}
	if (*flags & FIDFD_REC_F_TAGGED)
		*word++ = below(4);
	if (*flags & FIDFD_REC_F_DATA)
		*word++ = below(100);
	if (op->rec.type != FIDFD_REC_SEND)
		word = put_ranges(op, (void *)word);

	if (!ext && op->rec.type != FIDFD_REC_READ && !one_in(5) &&
	    payload <= least(rogue->bytes, FIDFD_EAGER_MAX)) {
		*flags |= FIDFD_REC_F_EAGER;
		with = least(one_in(8) ? below(payload + 1) : payload,
			     frame_room(frame) - LONGEST_HEAD);
		script.more = payload - with;
		rogue->bytes -= payload;
	} else if (!ext && op->size && op->rec.type < FIDFD_REC_ATOMIC &&
		   one_in(2)) {
		struct fidfd_wire_rts rts =
			some_rts(rogue, 1 + below(op->size));

		*flags |= FIDFD_REC_F_RTS;
		if (op->rec.type == FIDFD_REC_READ &&
		    op->size <= FIDFD_COPY_MAX && one_in(2)) {
			*flags |= FIDFD_REC_F_COPY;
			rts.len = op->size;
		} else if (script.bulk && op->rec.type != FIDFD_REC_READ &&
			   payload > FIDFD_EAGER_MAX &&
			   payload <= rogue->bytes && one_in(2)) {
			*flags |= FIDFD_REC_F_COPY;
			rts.len = payload;
			rogue->bytes -= payload;
		}
		word = mempcpy(word, &rts, sizeof(rts));
	}
	if (ext != FIDFD_EXT_ABORTED &&
	    (op->rec.type != FIDFD_REC_SEND || !(*flags & FIDFD_REC_F_EAGER) ||
	     one_in(4))) {
		*flags |= FIDFD_REC_F_ANSWER;
		script.ours[id] = describe(op);
		script.ours[id].whole = ext || op->rec.type >= FIDFD_REC_ATOMIC;
		if (is_pushed(&op->rec))
			script.ours[id].left = payload;
		else if (script.bulk && (*flags & FIDFD_REC_F_RTS))
			script.ours[id].chunks = 1 + below(FIDFD_MAX_CHUNKS);
	}
	rogue->count--;

	len = (void *)word - (void *)head;
	rec = frame_add(frame, op->rec.type, *flags, id, len + with);
	pattern_fill(mempcpy(rec + 1, &head[1], len - HEAD), with, dice);
}

static void add_rts(struct rogue *rogue, struct frame *frame, uint32_t id)
{
	struct op *op = &script.ours[id];
	bool copy = op->copy || one_in(3);
	uint32_t len = least(op->asked, FIDFD_COPY_MAX);
	struct fidfd_rec_rts *rec;

	if (!op->whole && one_in(3))
		len = 1 + below(len);
	rec = frame_add(frame, FIDFD_REC_RTS, copy ? FIDFD_REC_F_COPY : 0, id,
			sizeof(*rec));
	rec->rts = some_rts(rogue, len);
	op->asked = 0;
	op->left = copy && op->type != FIDFD_REC_READ ? len : 0;
	op->chunks = script.bulk && !copy ? 1 + below(FIDFD_MAX_CHUNKS) : 0;
}

/* The last one ends the run. */
static void add_chunk(struct rogue *rogue, struct frame *frame, uint32_t id)
{
	struct fidfd_rec_chunk *rec =
		frame_add(frame, FIDFD_REC_CHUNK, 0, id, sizeof(*rec));
	struct op *op = &script.ours[id];

	if (--op->chunks)
		rec->rts = some_rts(rogue, 1 + below(op->size));
	rec->stripe = one_in(100);
}

static bool act_as_initiator(struct rogue *rogue, struct frame *frame,
			     uint32_t id)
{
	struct op *op = &script.ours[id];

	if (!op->type)
		return false;
	if (one_in(100))
		frame_add(frame, FIDFD_REC_FAIL, below(10), id, HEAD);
	else if (op->asked)
		add_rts(rogue, frame, id);
	else if (op->left)
		add_bytes(frame, FIDFD_REC_DATA, 0, id, &op->left);
	else if (op->chunks)
		add_chunk(rogue, frame, id);
	else
		return false;
	return true;
}

static void add_cts(struct frame *frame, uint32_t id)
{
	struct op *op = &script.theirs[id];
	struct fidfd_rec_cts *rec;

	rec = frame_add(frame, FIDFD_REC_CTS, some_bits(FIDFD_REC_F_COPY, 2),
			id, sizeof(*rec));
	rec->offset = below(op->payload + 1);
	rec->len = some_length(op->payload - rec->offset);
	op->asked = rec->len;
}

static bool act_as_target(struct frame *frame, uint32_t id)
{
	struct op *op = &script.theirs[id];
	uint32_t nothing = 0;

	if (!op->type)
		return false;
	if (one_in(30)) {
		add_bytes(frame, FIDFD_REC_DONE,
			  (1 + below(20)) | some_bits(FIDFD_DONE_TORN, 4), id,
			  &nothing);
		op->type = 0;
	} else if (op->asked) {
		return false;
	} else if (op->left > frame_room(frame) - HEAD ||
		   (op->left && one_in(2))) {
		add_bytes(frame, FIDFD_REC_RESULT, 0, id, &op->left);
	} else if (script.bulk && !op->eager && one_in(8)) {
		frame_add(frame, FIDFD_REC_MOVED, 0, id,
			  sizeof(struct fidfd_rec_moved));
	} else if (!op->eager && !op->left && !one_in(3)) {
		add_cts(frame, id);
	} else {
		add_bytes(frame, FIDFD_REC_DONE, 0, id, &op->left);
		op->type = 0;
	}
	return true;
}

static void return_credit(struct frame *frame)
{
	struct fidfd_rec_credit *rec =
		frame_add(frame, FIDFD_REC_CREDIT, 0, 0, sizeof(*rec));

	rec->count = below(script.count + 1);
	rec->bytes = below(script.bytes + 1);
	script.count -= rec->count;
	script.bytes -= rec->bytes;
}

void script_add(struct rogue *rogue, struct frame *frame)
{
	uint32_t first = below(IDS);

	if (frame_room(frame) < LONGEST_HEAD)
		return;
	if (script.owes_open) {
		script.owes_open = false;
		frame_add(frame, FIDFD_REC_CLOSE, FIDFD_CLOSE_OPEN, 0, HEAD);
		return;
	}
	if (script.resumes && one_in(4)) {
		script.resumes--;
		frame_add(frame, FIDFD_REC_RESUME, 0, 0, HEAD);
		return;
	}
	if (one_in(30)) {
		return_credit(frame);
		return;
	}
	if (script.more && !one_in(4)) {
		add_bytes(frame, FIDFD_REC_MORE, 0, 0, &script.more);
		return;
	}
	for (uint32_t i = 0; i < IDS; i++)
		if (act_as_target(frame, (first + i) % IDS) ||
		    (one_in(2) &&
		     act_as_initiator(rogue, frame, (first + i) % IDS)))
			return;
	if (!script.more && rogue->count && !script.ours[first].type)
		start_op(rogue, frame, first);
}
