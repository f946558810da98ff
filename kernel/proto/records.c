// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Encoding, decoding and checking an operation's record. Nothing here has state
 * or needs a lock, and nothing that a peer has sent is trusted.
 */
#include <linux/errno.h>

#include "mm/memory.h"
#include "proto/records.h"

#define FIDFD_F_ANY (FIDFD_REC_F_ANSWER | FIDFD_REC_F_ORDERED)
#define FIDFD_F_BULK \
	(FIDFD_F_ANY | FIDFD_REC_F_RTS | FIDFD_REC_F_COPY | FIDFD_REC_F_EXT)

/* The flags that each type of record may have. */
static const u8 fidfd_header_flags[] = {
	[FIDFD_REC_SEND] = FIDFD_F_BULK | FIDFD_REC_F_EAGER | FIDFD_REC_F_DATA |
			   FIDFD_REC_F_TAGGED,
	[FIDFD_REC_WRITE] = FIDFD_F_BULK | FIDFD_REC_F_EAGER | FIDFD_REC_F_DATA,
	[FIDFD_REC_READ] = FIDFD_F_BULK,
	[FIDFD_REC_ATOMIC] = FIDFD_F_ANY | FIDFD_REC_F_EAGER | FIDFD_REC_F_DATA,
	[FIDFD_REC_FETCH] = FIDFD_F_ANY | FIDFD_REC_F_EAGER | FIDFD_REC_F_DATA,
};

static int fidfd_atomic_check(const struct fidfd_header *hdr)
{
	if (hdr->atomic_op > FIDFD_ATOMIC_MSWAP ||
	    !(fidfd_atomic_ops(hdr->atomic_type) & BIT(hdr->atomic_op)))
		return -EOPNOTSUPP;
	if (hdr->type == FIDFD_REC_ATOMIC &&
	    (hdr->atomic_op == FIDFD_ATOMIC_READ ||
	     hdr->atomic_op >= FIDFD_ATOMIC_CSWAP))
		return -EOPNOTSUPP;
	if (hdr->size > FIDFD_MAX_ATOMIC)
		return -EMSGSIZE;
	return (u32)hdr->size % fidfd_atomic_size(hdr->atomic_type) ? -EINVAL :
								      0;
}

/**
 * fidfd_header_check() - check an RMA or atomic, posted here or by a peer
 * @hdr: the operation's header
 * @remote: its remote ranges
 *
 * Context: Any.
 * Return: 0; -EINVAL if the ranges do not add up to the size, or an atomic has
 * a partial element; -EOPNOTSUPP or -EMSGSIZE for an atomic that is not
 * supported or too large.
 */
int fidfd_header_check(const struct fidfd_header *hdr,
		       const struct fidfd_rma_iov *remote)
{
	u64 left = hdr->size;
	unsigned int i;

	for (i = 0; i < hdr->remote_count; i++) {
		if (remote[i].len > left)
			return -EINVAL;
		left -= remote[i].len;
	}
	if (left)
		return -EINVAL;
	return fidfd_header_is_atomic(hdr) ? fidfd_atomic_check(hdr) : 0;
}

/**
 * fidfd_rts_encode() - write an RTS in wire format
 * @wire: where to write it
 * @rts: the RTS
 *
 * Whether the chunk is copied goes in the record's flags, which the caller
 * sets.
 *
 * Context: Any.
 */
void fidfd_rts_encode(struct fidfd_wire_rts *wire, const struct fidfd_rts *rts)
{
	wire->addr = cpu_to_le64(rts->addr);
	wire->rkey = cpu_to_le32(rts->rkey);
	wire->len = cpu_to_le32(rts->len);
}

/**
 * fidfd_rts_decode() - read an RTS, without checking it
 * @rts: the result
 * @wire: the RTS as received
 * @flags: the flags of the record that has it
 *
 * Context: Any.
 */
void fidfd_rts_decode(struct fidfd_rts *rts, const struct fidfd_wire_rts *wire,
		      u8 flags)
{
	rts->addr = le64_to_cpu(wire->addr);
	rts->rkey = le32_to_cpu(wire->rkey);
	rts->len = le32_to_cpu(wire->len);
	rts->stripe = 0;
	rts->copy = flags & FIDFD_REC_F_COPY;
}

/**
 * fidfd_header_encode() - write an operation's record, up to its payload
 * @rec: room for fidfd_header_len() bytes
 * @hdr: the operation's header
 * @remote: its remote ranges, if it has any
 * @rts: its first RTS, if it has FIDFD_REC_F_RTS
 *
 * The struct fidfd_rec itself is left for fidfd_rec_commit() to fill in.
 *
 * Context: Any.
 */
void fidfd_header_encode(struct fidfd_rec *rec, const struct fidfd_header *hdr,
			 const struct fidfd_rma_iov *remote,
			 const struct fidfd_rts *rts)
{
	struct fidfd_rec_op *op = container_of(rec, struct fidfd_rec_op, rec);
	__le64 *word = (__le64 *)(op + 1);
	unsigned int i;

	op->size = cpu_to_le32(lower_32_bits(hdr->size));
	op->remote_count = hdr->remote_count;
	op->atomic_type = hdr->atomic_type;
	op->atomic_op = hdr->atomic_op;
	op->is_void = false;
	if (unlikely(hdr->flags & FIDFD_REC_F_EXT)) {
		struct fidfd_wire_ext *ext = (struct fidfd_wire_ext *)word++;

		ext->size_high = cpu_to_le32(upper_32_bits(hdr->size));
		ext->flags = cpu_to_le32(hdr->ext);
	}
	if (hdr->flags & FIDFD_REC_F_TAGGED)
		*word++ = cpu_to_le64(hdr->tag);
	if (hdr->flags & FIDFD_REC_F_DATA)
		*word++ = cpu_to_le64(hdr->data);
	for (i = 0; i < hdr->remote_count; i++) {
		*word++ = cpu_to_le64(remote[i].addr);
		*word++ = cpu_to_le64(remote[i].len);
		*word++ = cpu_to_le64(remote[i].key);
	}
	if (hdr->flags & FIDFD_REC_F_RTS)
		fidfd_rts_encode((struct fidfd_wire_rts *)word, rts);
}

static int fidfd_ext_decode(struct fidfd_header *hdr,
			    const struct fidfd_wire_ext *ext)
{
	u32 flags = le32_to_cpu(ext->flags);
	bool header_only =
		hdr->type == FIDFD_REC_SEND &&
		!(hdr->flags & (FIDFD_REC_F_EAGER | FIDFD_REC_F_RTS));

	hdr->size |= (u64)le32_to_cpu(ext->size_high) << 32;
	hdr->ext = flags;
	if (hdr->size > FIDFD_MAX_MSG_SIZE)
		return -EPROTO;
	if (flags == FIDFD_EXT_PULL) {
		if (!hdr->size || hdr->size > FIDFD_PUSH_MAX)
			return -EPROTO;
		if (hdr->size > FIDFD_EAGER_MAX &&
		    hdr->type == FIDFD_REC_SEND &&
		    !(hdr->flags & FIDFD_REC_F_COPY))
			return 0;
		return header_only ? 0 : -EPROTO;
	}
	if (flags == FIDFD_EXT_ABORTED)
		return header_only ? 0 : -EPROTO;
	return flags ? -EPROTO : 0;
}

static bool fidfd_copy_valid(const struct fidfd_arrival *op)
{
	if (!fidfd_header_is_pushed(&op->hdr))
		return op->rts.len <= FIDFD_COPY_MAX;
	return op->rts.len > FIDFD_EAGER_MAX && op->rts.len <= FIDFD_PUSH_MAX;
}

static bool fidfd_arrival_valid(const struct fidfd_arrival *op)
{
	const struct fidfd_header *hdr = &op->hdr;
	const struct fidfd_rts *rts = &op->rts;
	u64 payload = fidfd_header_payload(hdr);

	if (hdr->flags & FIDFD_REC_F_EAGER) {
		if (payload > FIDFD_EAGER_MAX || op->payload_len > payload ||
		    (hdr->flags & FIDFD_REC_F_RTS))
			return false;
	} else if (op->payload_len || !(hdr->flags & FIDFD_REC_F_ANSWER) !=
					      (hdr->ext == FIDFD_EXT_ABORTED)) {
		return false;
	}
	if ((hdr->flags & FIDFD_REC_F_RTS) &&
	    (!rts->len || rts->len > hdr->size ||
	     (rts->copy && rts->len != hdr->size)))
		return false;
	if (unlikely(hdr->flags & FIDFD_REC_F_COPY) && !fidfd_copy_valid(op))
		return false;
	if (hdr->type == FIDFD_REC_SEND)
		return !hdr->remote_count;
	return (hdr->flags & FIDFD_REC_F_ANSWER) &&
	       !fidfd_header_check(hdr, op->remote);
}

/**
 * fidfd_header_decode() - parse and check an operation's record
 * @op: the result, whose payload points into @rec; hdr.uid is not set
 * @rec: a SEND, WRITE, READ, ATOMIC or FETCH
 * @len: its length, checked to lie within the frame
 *
 * Context: Any.
 * Return: 0 or -EPROTO.
 */
int fidfd_header_decode(struct fidfd_arrival *op, const struct fidfd_rec *rec,
			u32 len)
{
	const struct fidfd_rec_op *wire = (const struct fidfd_rec_op *)rec;
	const __le64 *word = (const __le64 *)(wire + 1);
	struct fidfd_header *hdr = &op->hdr;
	unsigned int i;
	u32 head;

	if (len < sizeof(*wire))
		return -EPROTO;
	hdr->type = rec->type;
	hdr->flags = rec->flags;
	hdr->ext = 0;
	hdr->id = le32_to_cpu(rec->id);
	hdr->size = le32_to_cpu(wire->size);
	hdr->remote_count = wire->remote_count;
	hdr->atomic_type = wire->atomic_type;
	hdr->atomic_op = wire->atomic_op;
	hdr->is_void = wire->is_void;
	head = fidfd_header_len(hdr);
	if (len < head || (hdr->flags & ~fidfd_header_flags[hdr->type]) ||
	    hdr->id >= FIDFD_MAX_IDS || hdr->remote_count > FIDFD_MAX_IOV)
		return -EPROTO;
	if (unlikely(hdr->flags & FIDFD_REC_F_EXT) &&
	    fidfd_ext_decode(hdr, (const struct fidfd_wire_ext *)word++))
		return -EPROTO;

	hdr->tag = hdr->flags & FIDFD_REC_F_TAGGED ? le64_to_cpup(word++) : 0;
	hdr->data = hdr->flags & FIDFD_REC_F_DATA ? le64_to_cpup(word++) : 0;
	for (i = 0; i < hdr->remote_count; i++) {
		op->remote[i].addr = le64_to_cpup(word++);
		op->remote[i].len = le64_to_cpup(word++);
		op->remote[i].key = le64_to_cpup(word++);
	}
	op->rts = (struct fidfd_rts){};
	if (hdr->flags & FIDFD_REC_F_RTS)
		fidfd_rts_decode(&op->rts, (const struct fidfd_wire_rts *)word,
				 hdr->flags);
	op->payload = (const void *)rec + head;
	op->payload_len = len - head;
	return fidfd_arrival_valid(op) ? 0 : -EPROTO;
}

/**
 * fidfd_bare_decode() - parse a bare frame, which is one whole eager SEND
 * @op: the result, whose payload points into @body
 * @flags: the record's flags, from the immediate
 * @body: what would follow the struct fidfd_rec_op: tag, data and payload
 * @len: the length of @body
 *
 * Context: Any.
 * Return: 0 or -EPROTO.
 */
int fidfd_bare_decode(struct fidfd_arrival *op, u8 flags, const void *body,
		      u32 len)
{
	struct fidfd_header *hdr = &op->hdr;
	const __le64 *word = body;
	u32 words;

	*hdr = (struct fidfd_header){ .type = FIDFD_REC_SEND, .flags = flags };
	words = fidfd_header_len(hdr) - sizeof(struct fidfd_rec_op);
	if ((flags & ~FIDFD_BARE_FLAGS) != FIDFD_REC_F_EAGER || len < words)
		return -EPROTO;
	if (flags & FIDFD_REC_F_TAGGED)
		hdr->tag = le64_to_cpup(word++);
	if (flags & FIDFD_REC_F_DATA)
		hdr->data = le64_to_cpup(word++);
	hdr->size = len - words;
	op->rts = (struct fidfd_rts){};
	op->payload = word;
	op->payload_len = hdr->size;
	return 0;
}

static const int fidfd_status_errnos[] = {
	[FIDFD_STATUS_OK] = 0,
	[FIDFD_STATUS_CLOSED] = -ECONNRESET,
	[FIDFD_STATUS_FAULT] = -EREMOTEIO,
	[FIDFD_STATUS_KEY] = -EKEYREJECTED,
	[FIDFD_STATUS_RANGE] = -ERANGE,
	[FIDFD_STATUS_ACCESS] = -EACCES,
	[FIDFD_STATUS_INVALID] = -EINVAL,
	[FIDFD_STATUS_NO_MEMORY] = -ENOMEM,
	[FIDFD_STATUS_ABORTED] = -ECONNABORTED,
};

/**
 * fidfd_status_encode() - turn an errno into the status of a FAIL or DONE
 * @err: 0 or a negative errno
 *
 * Errnos differ between architectures, so the wire has codes of its own.
 *
 * Context: Any.
 * Return: An enum fidfd_status; FIDFD_STATUS_CLOSED if @err has none.
 */
u8 fidfd_status_encode(int err)
{
	unsigned int status;

	if (err == -EFAULT)
		return FIDFD_STATUS_FAULT;
	for (status = 0; status < ARRAY_SIZE(fidfd_status_errnos); status++)
		if (fidfd_status_errnos[status] == err)
			return status;
	return FIDFD_STATUS_CLOSED;
}

/**
 * fidfd_status_decode() - turn the status of a FAIL or DONE into an errno
 * @status: an enum fidfd_status, as received
 *
 * Context: Any.
 * Return: 0 or a negative errno; -EREMOTEIO for an unknown status.
 */
int fidfd_status_decode(u8 status)
{
	if (status >= FIDFD_STATUS_DENIED && status <= FIDFD_STATUS_DENIED_LAST)
		return -EACCES;
	if (status >= ARRAY_SIZE(fidfd_status_errnos))
		return -EREMOTEIO;
	return fidfd_status_errnos[status];
}
