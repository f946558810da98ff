/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Datagrams: one UD QP, the lookups that find a peer's, and the names of those
 * who have looked ours up. Everything here needs the hub's engine locked, unless
 * it says otherwise.
 */
#ifndef FIDFD_XPRT_UD_UD_H
#define FIDFD_XPRT_UD_UD_H

#include <linux/rbtree.h>

#include "xprt/rdma/path.h"

struct fidfd_lookup;
struct fidfd_ud;

/* A QP as its peers address it. No QP of ours has the number zero. */
struct fidfd_ud_id {
	u32 qpn;
	u32 qkey;
};

/* What a datagram's headers say of its sender. */
struct fidfd_origin {
	union ib_gid port; /* a GID, or else a LID in the last bytes */
	u32 qpn;
};

static inline union ib_gid fidfd_lid_as_gid(u32 lid)
{
	return (union ib_gid){ .global.interface_id = cpu_to_be64(lid) };
}

/**
 * struct fidfd_senders - the names of those who have looked a QP up
 * @lock: guards all the rest, against the listener's handler
 * @self: what they are told; zero while there is no QP
 * @tree: by origin
 * @lru: longest silent first
 * @news: those that fidfd_senders_news() has yet to give
 * @count: how many in all
 */
struct fidfd_senders {
	spinlock_t lock; /* see above */
	struct fidfd_ud_id self;
	struct rb_root tree;
	struct list_head lru;
	struct list_head news;
	u32 count;
};

/**
 * struct fidfd_dest - the way to a peer's QP
 * @ah: on the hub's PD
 * @peer: that QP
 * @mtu: bounds a datagram, with its prefix
 * @prefixed: the peer's datagrams have one
 * @refs: its user's, and one for each send that the device has
 */
struct fidfd_dest {
	struct ib_ah *ah;
	struct fidfd_ud_id peer;
	u32 mtu;
	bool prefixed;
	u32 refs;
};

/**
 * struct fidfd_datagram - one that is to go, or has come
 * @from: of one that has come, the sender's name; zero if it is unknown
 * @payload: its bytes
 * @len: how many
 * @has_data: @data is valid
 * @tagged: @tag is valid
 * @data: for the receiver's completion
 * @tag: for its matching
 */
struct fidfd_datagram {
	struct fidfd_addr from;
	void *payload;
	u32 len;
	bool has_data;
	bool tagged;
	u32 data;
	u64 tag;
};

/**
 * struct fidfd_ud_ops - how a UD QP calls its user
 * @received: the payload is valid until this returns
 * @sent: the device is done with a datagram that had an owner
 * @writable: after either: there may be room to send, or the QP may have failed
 * @news: there is something for fidfd_senders_news(). From the listener's
 *	handler, without the engine.
 */
struct fidfd_ud_ops {
	void (*received)(struct fidfd_ud *ud, const struct fidfd_datagram *dg);
	void (*sent)(void *owner, int err);
	void (*writable)(struct fidfd_ud *ud);
	void (*news)(struct fidfd_ud *ud);
};

/**
 * struct fidfd_ud - a UD QP and its buffers
 * @xprt: its device, PD and engine
 * @ops: its user
 * @prefixed: the datagrams that it takes begin with a struct fidfd_ud_prefix
 * @name: the address that it is found by
 * @port_num: the device's port that has @name
 * @pkey_index: and its partition
 * @max_payload: that port's MTU, less the prefix
 * @qp: NULL while it is closed
 * @cq: the QP's own, for both directions
 * @failed: the QP is in error, and only closing it is left
 * @poll_work: kicked by the CQ
 * @receiving: posted buffers, oldest first
 * @sending: buffers that the device sends, oldest first
 * @spare: buffers to send in
 * @send_buffers: length of those two
 * @buffer_bytes: of all buffers
 * @senders: see there
 */
struct fidfd_ud {
	struct fidfd_xprt *xprt;
	const struct fidfd_ud_ops *ops;
	bool prefixed;
	struct fidfd_addr name;
	u32 port_num;
	u16 pkey_index;
	u32 max_payload;
	struct ib_qp *qp;
	struct ib_cq *cq;
	bool failed;
	struct fidfd_work poll_work;
	struct list_head receiving;
	struct list_head sending;
	struct list_head spare;
	u32 send_buffers;
	u32 buffer_bytes;
	struct fidfd_senders senders;
};

/* ud.c; the first three need no lock */
int fidfd_ud_cache_init(void);
void fidfd_ud_cache_exit(void);
void fidfd_ud_init(struct fidfd_ud *ud, struct fidfd_xprt *xprt,
		   const struct fidfd_ud_ops *ops, bool prefixed);

/* Takes its name, port and partition from @port, which may be closed later. */
int fidfd_ud_place(struct fidfd_ud *ud, const struct fidfd_listener *port);

/* Each opening gives a new QP. Closing ends the sends under way with @err. */
int fidfd_ud_open(struct fidfd_ud *ud);
void fidfd_ud_close(struct fidfd_ud *ud, int err);

/*
 * Room for a payload, which the next fidfd_ud_send() sends; or ERR_PTR(-EAGAIN)
 * until a later ->writable(); or ERR_PTR(-ENOMEM).
 */
void *fidfd_ud_reserve(struct fidfd_ud *ud);

/* Unless it fails, ->sent() follows for an @owner that is not NULL. */
int fidfd_ud_send(struct fidfd_ud *ud, struct fidfd_dest *dest,
		  const struct fidfd_datagram *dg, void *owner);

/* lookup.c */

/* Kicks @work when it has an answer. Returns an ERR_PTR if it cannot begin. */
struct fidfd_lookup *fidfd_lookup_start(struct fidfd_ud *ud,
					const struct fidfd_addr *to,
					struct fidfd_work *work);

/* A new path, or an ERR_PTR: -EINPROGRESS while there is no answer. */
struct fidfd_dest *fidfd_lookup_result(struct fidfd_lookup *lookup);

/* At any stage. The job is not kicked once this has returned. */
void fidfd_lookup_end(struct fidfd_lookup *lookup);
void fidfd_dest_put(struct fidfd_dest *dest);

/* senders.c; none of these needs the engine */
void fidfd_senders_init(struct fidfd_senders *senders);
void fidfd_senders_destroy(struct fidfd_senders *senders);
void fidfd_senders_tell(struct fidfd_senders *senders, struct fidfd_ud_id self);

/* From the listener's handler, which has @id destroyed afterwards. */
void fidfd_ud_answer(struct fidfd_ud *ud, struct rdma_cm_id *id,
		     const struct rdma_conn_param *request);

/* Leaves @name as it is for a stranger. */
void fidfd_senders_name(struct fidfd_senders *senders,
			const struct fidfd_origin *origin,
			struct fidfd_addr *name);

/* The next who has looked us up, and the QP that it claims; false if none. */
bool fidfd_senders_news(struct fidfd_senders *senders, struct fidfd_addr *name,
			struct fidfd_ud_id *id);

#endif
