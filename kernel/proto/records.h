/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The endpoints' part of the wire protocol: the records in a frame.
 * Documentation/protocol.rst has the rules.
 */
#ifndef FIDFD_PROTO_RECORDS_H
#define FIDFD_PROTO_RECORDS_H

#include <linux/fidfd.h>
#include <linux/types.h>

/* The tests build this file in user space, and include that one themselves. */
#ifdef __KERNEL__
#include "conn/wire.h"
#endif

#define FIDFD_EAGER_MAX 16384 /* payload that follows its record */
/* Programs written for ofi_rxm count on a send of this size needing no receive. */
#define FIDFD_PULL_MAX SZ_128K
#define FIDFD_PUSH_MAX \
	262144 /* payload that may come unasked, in DATA records */
#define FIDFD_MAX_CHUNKS 8 /* that one operation has exported at a time */
#define FIDFD_COPY_MAX \
	65536 /* a chunk that is copied, without FIDFD_WIRE_BULK */
#define FIDFD_MAX_IDS 65536 /* half as many without FIDFD_WIRE_EXT */

/* The id of a SEND that asks for no answer, but has a completion still to come. */
#define FIDFD_ID_COMPLETES 1

enum fidfd_record_flags {
	FIDFD_REC_F_TAGGED = 1 << 0, /* a tag follows */
	FIDFD_REC_F_DATA = 1 << 1, /* completion data follows */
	FIDFD_REC_F_RTS = 1 << 2, /* the RTS of the first chunk follows */
	FIDFD_REC_F_COPY = 1 << 3, /* the chunk goes through frames */
	FIDFD_REC_F_EAGER = 1 << 4, /* the payload follows */
	FIDFD_REC_F_ANSWER = 1 << 5, /* id is valid, and DONE is owed */
	FIDFD_REC_F_ORDERED = 1 << 6, /* earlier RMA and atomics finish first */
	FIDFD_REC_F_EXT = 1 << 7, /* a struct fidfd_wire_ext follows */
};

/* Both are for a SEND that comes without its payload; the first may have an RTS. */
enum fidfd_ext_flags {
	FIDFD_EXT_PULL = 1 << 0, /* it may be fetched before it is matched */
	FIDFD_EXT_ABORTED = 1 << 1, /* it only fails its receive */
};

/* What the SEND of a bare frame can have, beside FIDFD_REC_F_EAGER. */
#define FIDFD_BARE_FLAGS \
	(FIDFD_REC_F_TAGGED | FIDFD_REC_F_DATA | FIDFD_REC_F_ORDERED)

/* In the flags of a FAIL or a DONE */
enum fidfd_status {
	FIDFD_STATUS_OK,
	FIDFD_STATUS_CLOSED,
	FIDFD_STATUS_FAULT,
	FIDFD_STATUS_KEY,
	FIDFD_STATUS_RANGE,
	FIDFD_STATUS_ACCESS,
	FIDFD_STATUS_INVALID,
	FIDFD_STATUS_NO_MEMORY,
	FIDFD_STATUS_ABORTED,
	FIDFD_STATUS_DENIED = 16, /* plus an enum fidfd_denial; like ACCESS */
	FIDFD_STATUS_DENIED_LAST = 31,
};

/* Beside a DONE's status: ORDERED operations are aborted until a RESUME. */
#define FIDFD_DONE_TORN 0x80

/* Then extension, tag, data, remote ranges, RTS and payload, if present. */
struct fidfd_rec_op {
	struct fidfd_rec rec;
	__le32 size;
	__u8 remote_count;
	__u8 atomic_type;
	__u8 atomic_op;
	__u8 is_void; /* with FIDFD_WIRE_DIRECT: the target is to abort it */
};

struct fidfd_wire_ext {
	__le32 size_high;
	__le32 flags; /* enum fidfd_ext_flags */
};

struct fidfd_wire_range {
	__le64 addr;
	__le64 len;
	__le64 key;
};

struct fidfd_wire_rts {
	__le64 addr;
	__le32 rkey;
	__le32 len;
};

struct fidfd_rec_rts {
	struct fidfd_rec rec;
	struct fidfd_wire_rts rts;
};

/* It begins where the last one ended. One of no bytes says that none follows. */
struct fidfd_rec_chunk {
	struct fidfd_rec rec;
	struct fidfd_wire_rts rts;
	__le32 stripe; /* the path of its rkey: a stripe's number, or 0 for this one */
	__le32 reserved;
};

struct fidfd_rec_moved {
	struct fidfd_rec rec;
	__le64 offset; /* the target is done with all bytes before this */
};

/* The target is done with all chunks, and asks for len more bytes, if any. */
struct fidfd_rec_cts {
	struct fidfd_rec rec;
	__le32 offset;
	__le32 len;
};

/* The same, for an offset of 4 GiB or more. */
struct fidfd_rec_long_cts {
	struct fidfd_rec_cts cts;
	__le32 offset_high;
	__le32 reserved;
};

struct fidfd_rec_credit {
	struct fidfd_rec rec;
	__le32 count;
	__le32 bytes;
};

#ifdef __KERNEL__

/* An RTS: a chunk of the initiator's memory, which the target may move once. */
struct fidfd_rts {
	u64 addr;
	u32 rkey;
	u32 len;
	u32 stripe;
	bool copy;
};

/* The fields of an operation's record that are kept until it ends. */
struct fidfd_header {
	u8 type;
	u8 flags;
	u8 remote_count;
	u8 atomic_type;
	u8 atomic_op;
	u8 is_void;
	u8 ext; /* enum fidfd_ext_flags */
	u32 id;
	u32 uid; /* of an arrival's sender; from its connection, not the record */
	u64 size;
	u64 tag;
	u64 data;
};

/* A whole record as it arrived. The payload points into the receive buffer. */
struct fidfd_arrival {
	struct fidfd_header hdr;
	struct fidfd_rma_iov remote[FIDFD_MAX_IOV];
	struct fidfd_rts rts;
	const void *payload;
	u32 payload_len;
};

/* A small message that is still in its sender's memory, and in no record. */
struct fidfd_offer {
	struct fidfd_header hdr;
	const void __user *data;
};

static inline bool fidfd_header_is_atomic(const struct fidfd_header *hdr)
{
	return hdr->type == FIDFD_REC_ATOMIC || hdr->type == FIDFD_REC_FETCH;
}

/* True if its payload follows in DATA records, which no CTS has asked for. */
static inline bool fidfd_header_is_pushed(const struct fidfd_header *hdr)
{
	return (hdr->flags & FIDFD_REC_F_COPY) && hdr->type != FIDFD_REC_READ;
}

/* Bytes that go from initiator to target: for an atomic, operand and compare. */
static inline u64 fidfd_header_payload(const struct fidfd_header *hdr)
{
	if (!fidfd_header_is_atomic(hdr))
		return hdr->type == FIDFD_REC_READ ? 0 : hdr->size;
	if (hdr->atomic_op == FIDFD_ATOMIC_READ)
		return 0;
	return hdr->atomic_op >= FIDFD_ATOMIC_CSWAP ? 2 * hdr->size : hdr->size;
}

/* Its length on the wire, without the payload. */
static inline u32 fidfd_header_len(const struct fidfd_header *hdr)
{
	u32 len = sizeof(struct fidfd_rec_op);

	if (hdr->flags & FIDFD_REC_F_EXT)
		len += sizeof(struct fidfd_wire_ext);
	if (hdr->flags & FIDFD_REC_F_TAGGED)
		len += sizeof(__le64);
	if (hdr->flags & FIDFD_REC_F_DATA)
		len += sizeof(__le64);
	if (hdr->flags & FIDFD_REC_F_RTS)
		len += sizeof(struct fidfd_wire_rts);
	return len + hdr->remote_count * sizeof(struct fidfd_wire_range);
}

int fidfd_header_check(const struct fidfd_header *hdr,
		       const struct fidfd_rma_iov *remote);
void fidfd_header_encode(struct fidfd_rec *rec, const struct fidfd_header *hdr,
			 const struct fidfd_rma_iov *remote,
			 const struct fidfd_rts *rts);
int fidfd_header_decode(struct fidfd_arrival *op, const struct fidfd_rec *rec,
			u32 len);
int fidfd_bare_decode(struct fidfd_arrival *op, u8 flags, const void *body,
		      u32 len);
void fidfd_rts_encode(struct fidfd_wire_rts *wire, const struct fidfd_rts *rts);
void fidfd_rts_decode(struct fidfd_rts *rts, const struct fidfd_wire_rts *wire,
		      u8 flags);

u8 fidfd_status_encode(int err);
int fidfd_status_decode(u8 status);

#endif

#endif
