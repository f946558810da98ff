/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The connection's part of the wire protocol: the head of a record, the steps of
 * a close, and the private data of RDM endpoints and of resuming. proto/records.h
 * has the other records, and Documentation/protocol.rst the rules.
 */
#ifndef FIDFD_CONN_WIRE_H
#define FIDFD_CONN_WIRE_H

#include <linux/types.h>

#define FIDFD_RECORD_ALIGN 8
#define FIDFD_CREDIT_COUNT 16384 /* most unspent credit: operations */
#define FIDFD_CREDIT_BYTES 1048576 /* and their payload */

enum fidfd_record_type {
	/* From an operation's initiator */
	FIDFD_REC_SEND = 1,
	FIDFD_REC_WRITE,
	FIDFD_REC_READ,
	FIDFD_REC_ATOMIC,
	FIDFD_REC_FETCH,
	FIDFD_REC_MORE,
	FIDFD_REC_RTS,
	FIDFD_REC_DATA,
	FIDFD_REC_FAIL,
	/* From its target */
	FIDFD_REC_CTS,
	FIDFD_REC_RESULT,
	FIDFD_REC_DONE,
	/* About the connection */
	FIDFD_REC_CREDIT,
	FIDFD_REC_CLOSE,
	FIDFD_REC_RESUME, /* answers FIDFD_DONE_TORN */
	/* With FIDFD_WIRE_REPLAY */
	FIDFD_REC_RAILS, /* the sender's other IP addresses, of 16 bytes each */
	FIDFD_REC_PAD, /* means nothing */
	/* With FIDFD_WIRE_BULK */
	FIDFD_REC_CHUNK, /* from the initiator: the next one, unasked */
	FIDFD_REC_MOVED, /* from the target: the chunks so far may be released */
	/* With FIDFD_WIRE_LONG_DATA */
	FIDFD_REC_ACCEPT, /* the connection data of the side that has accepted */
};

/* Begins every record in a frame. */
struct fidfd_rec {
	__u8 type;
	__u8 flags;
	__le16 len; /* of the whole record; the next one is aligned */
	__le32 id; /* the initiator's name for the operation */
};

/* In the flags of a CLOSE */
enum fidfd_close_step {
	FIDFD_CLOSE_SOON, /* start nothing more; I am finishing what I owe */
	FIDFD_CLOSE_RETIRE, /* I have nothing outstanding: may the path go? */
	FIDFD_CLOSE_STAY, /* no, I have work for it */
	FIDFD_CLOSE_BYE, /* my last record: disconnect */
	FIDFD_CLOSE_KILLED, /* the same, from an endpoint that nobody closed */
	FIDFD_CLOSE_OPEN, /* the connecting side is not closing */
};

#define FIDFD_CTX_TX 0x8000 /* a transmit context, which nobody addresses */

/* The data in an RDM endpoint's request, and in the answer. */
struct fidfd_rdm_private_data {
	__le64 incarnation;
	__le64 token; /* proof of the authorization key, or zero */
	__le32 count; /* the first credit */
	__le32 bytes;
	__le16 from_ctx; /* contexts of scalable endpoints; else zero */
	__le16 to_ctx;
	__be16 resume_port; /* in a request with FIDFD_WIRE_REPLAY */
	__le16 reserved;
};

enum fidfd_resume_flags {
	FIDFD_RESUME_FROM_ACCEPTOR = 1
				     << 0, /* of the connection's first path */
	FIDFD_RESUME_PROBE = 1 << 1, /* only asks whether this way works */
	FIDFD_RESUME_STRIPE = 1
			      << 2, /* asks for a path beside the present one */
	FIDFD_RESUME_FLAGS = (1 << 3) - 1,
};

/* The data in a request to resume, and in its acceptance. */
struct fidfd_resume_private_data {
	__le64 id; /* of the ticket */
	__le32 requests; /* that the sender has made to resume, this one included */
	__le32 taken; /* frames with records that it has taken, from all paths */
	__le32 flags;
	__le32 answers; /* an acceptance: the request's count; else zero */
	__le64 proof; /* SipHash of the above, under the ticket's key */
};

#endif
