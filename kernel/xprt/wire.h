/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The transports' part of the wire protocol: the private data of connection
 * requests, and the frame header. Documentation/protocol.rst has the rules.
 */
#ifndef FIDFD_XPRT_WIRE_H
#define FIDFD_XPRT_WIRE_H

#include <linux/fidfd.h>
#include <linux/types.h>

#define FIDFD_WIRE_MAGIC 0x66646966 /* "fidf" */
#define FIDFD_WIRE_VERSION_MIN 1
#define FIDFD_WIRE_VERSION 1

enum fidfd_service {
	FIDFD_SERVICE_MSG = 1,
	FIDFD_SERVICE_RDM,
	FIDFD_SERVICE_DGRAM,
	FIDFD_SERVICE_RESUME, /* a new path for a connection that has a ticket */
	FIDFD_SERVICE_PART, /* brings or fetches a part of connection data */
	FIDFD_SERVICE_VERBS, /* the verbs protocol; never on the wire */
};

enum fidfd_reject_reason {
	FIDFD_REJECT_NONE,
	FIDFD_REJECT_REFUSED,
	FIDFD_REJECT_BUSY,
	FIDFD_REJECT_VERSION,
	FIDFD_REJECT_SERVICE,
	FIDFD_REJECT_KEY,
	FIDFD_REJECT_PROBED, /* a request that only asked would have been accepted */
	FIDFD_REJECT_PART, /* a part was taken, or here is one and more follow */
};

/* Additions to version 1. A connection has those that both sides name. */
enum fidfd_wire_feature {
	/* Extended records, and more statuses and ids. */
	FIDFD_WIRE_EXT = 1 << 0,
	/* Operations above FIDFD_BASE_MSG_SIZE. */
	FIDFD_WIRE_LARGE = 1 << 1,
	/* With FIDFD_WIRE_EXT: a MSG connection starts with the most credit. */
	FIDFD_WIRE_FULL_CREDIT = 1 << 2,
	/* Each urgent frame is sent with the solicited event bit. */
	FIDFD_WIRE_SOLICITS = 1 << 3,
	/* Frames are confirmed, and the connection can go on over a new path. */
	FIDFD_WIRE_REPLAY = 1 << 4,
	/* With that: pushes, chunks ahead, remote invalidation and stripes. */
	FIDFD_WIRE_BULK = 1 << 5,
	/* With replay: the next two, and records that are void. */
	FIDFD_WIRE_DIRECT = 1 << 6,
	/*
	 * These are not agreed on. Each says that, on this one path, the other side
	 * may post READs or WRITEs to the pinned regions of the side that names it.
	 */
	FIDFD_WIRE_GRANTS_READ = 1 << 7,
	FIDFD_WIRE_GRANTS_WRITE = 1 << 8,
	/*
	 * Nor are these. A MSG request: the answer may have long data. Its acceptance:
	 * it has, in the first record.
	 */
	FIDFD_WIRE_LONG_DATA = 1 << 9,
	/* A MSG request: its data is the last part. */
	FIDFD_WIRE_LAST_PART = 1 << 10,
};

#define FIDFD_WIRE_GRANTS (FIDFD_WIRE_GRANTS_READ | FIDFD_WIRE_GRANTS_WRITE)

#define FIDFD_BASE_MSG_SIZE 0x40000000U /* 1 GiB */

/* The private data of a connection request, and of its answer. */
struct fidfd_private_data {
	__le32 magic;
	__u8 version_min;
	__u8 version_max; /* an acceptance names one version in both */
	__u8 code; /* a request's service, or an answer's reject reason */
	__u8 len; /* of data */
	__le16 features; /* an acceptance keeps those that both sides have */
	__be16 port; /* the sender's name; zero for the connection's own port */
	union {
		__le32 uid;
		__be16 resume_port; /* in a MSG request with FIDFD_WIRE_REPLAY */
	};
	__u8 data[FIDFD_MAX_CM_DATA];
};

#define FIDFD_PART_SIZE 32
#define FIDFD_MAX_PARTS 8

/* A piece of connection data that exceeds FIDFD_MAX_CM_DATA. */
struct fidfd_wire_part {
	__le64 id; /* random, but its low three bits number the parts */
	__u8 data[FIDFD_PART_SIZE];
} __packed;

/* Its place in the verbs protocol. The length is never the magic's first byte. */
struct fidfd_verbs_private_data {
	__u8 len;
	__u8 data[FIDFD_MAX_VERBS_CM_DATA];
};

/* What lets the two sides of a connection, and nobody else, resume it. */
struct fidfd_wire_ticket {
	__le64 id;
	__le64 key[2];
	__be16 resume_port; /* where the acceptor takes requests to resume, or 0 */
	__u8 reserved[6];
};

/* The private data of an acceptance with FIDFD_WIRE_REPLAY. */
struct fidfd_acceptance {
	struct fidfd_private_data pdata;
	struct fidfd_wire_ticket ticket;
};

#define FIDFD_PRIVATE_DATA_HEAD offsetof(struct fidfd_private_data, data)

/* The data of a datagram endpoint's lookup: how its datagrams will arrive. */
struct fidfd_ud_private_data {
	__le32 qpn;
	__le32 qkey;
	__u8 origin[16]; /* source GID; without a GRH, the LID, big-endian */
};

/* The one byte of data in a lookup's answer: the format that the QP takes. */
enum fidfd_ud_format {
	FIDFD_UD_BARE,
	FIDFD_UD_PREFIXED,
};

#define FIDFD_UD_TAGGED 1ULL

struct fidfd_ud_prefix {
	__le64 flags; /* FIDFD_UD_TAGGED */
	__le64 tag;
};

#define FIDFD_FRAME_SIZE 8192
#define FIDFD_MIN_BUFFERS 3 /* also each side's credit at the start */
#define FIDFD_MAX_BUFFERS 64

enum fidfd_frame_flags {
	FIDFD_FRAME_HUNGRY = 1 << 0, /* the sender is short of credit */
	FIDFD_FRAME_SHRINK = 1 << 1, /* the sender needs this buffer no more */
	FIDFD_FRAME_PING = 1 << 2, /* the sender wants a frame in return */
	FIDFD_FRAME_FLAGS = (1 << 3) - 1,
};

/* Begins every SEND; records follow. */
struct fidfd_frame_hdr {
	__le16 credits; /* receive buffers posted since the last frame */
	__le16 flags;
	/*
	 * The frames sent before this one. With FIDFD_WIRE_REPLAY, the frames with
	 * records that its sender has taken from this path, which it so confirms.
	 */
	__le32 seq;
};

/*
 * A bare frame's immediate. It replaces the frame header and the record header.
 */
struct fidfd_bare_hdr {
	__u8 credits;
	__u8 flags;
	__u8 seq; /* the low byte */
	__u8 record_flags;
};

#define FIDFD_FRAME_PAYLOAD (FIDFD_FRAME_SIZE - sizeof(struct fidfd_frame_hdr))

#endif
