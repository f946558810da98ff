// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Sends and receives, tagged and untagged. Each call becomes one struct
 * fidfd_op for post.h; a plain receive goes through the receive ring if it can.
 * The module does the matching.
 */
#include "post.h"

/* fi_connect() and fi_accept() would enable it, but a receive may come first. */
static __attribute__((noinline)) ssize_t
enable_and_post(struct fid_ep *fid, const struct fidfd_op *op)
{
	struct fidfd_ep *ep = to_ep(fid);

	if (!fidfd_ep_is_connected(ep) || ep->enabled || fi_enable(fid))
		return -FI_EOPBADSTATE;
	return fidfd_post(fid, op, NULL);
}

static __always_inline ssize_t receive(struct fid_ep *ep, struct fidfd_op op)
{
	struct fidfd_op copy;
	ssize_t ret;

	if (likely(!(op.flags & FIDFD_NOT_PLAIN) && !op.iov_count &&
		   fidfd_ring_post(to_ep(ep), &op)))
		return 0;

	/* Only the copy's address escapes, so @op can stay in registers. */
	copy = op;
	ret = fidfd_post(ep, &copy, NULL);
	return unlikely(ret == -FI_EOPBADSTATE) ? enable_and_post(ep, &copy) :
						  ret;
}

static __always_inline ssize_t receive_buf(struct fid_ep *ep, void *buf,
					   size_t len, fi_addr_t peer,
					   uint64_t tag, uint64_t ignore,
					   void *context, uint32_t flags)
{
	struct fidfd_op op = {
		.opcode = FIDFD_OP_RECV,
		.flags = flags,
		.context = (uintptr_t)context,
		.buf = { (uintptr_t)buf, len },
		.peer = peer,
		.tag = tag,
		.ignore = ignore,
	};

	return receive(ep, op);
}

static __always_inline ssize_t send_buf(struct fid_ep *ep, const void *buf,
					size_t len, uint64_t data,
					fi_addr_t peer, uint64_t tag,
					void *context, uint32_t flags)
{
	struct fidfd_op op = {
		.opcode = FIDFD_OP_SEND,
		.flags = flags,
		.context = (uintptr_t)context,
		.buf = { (uintptr_t)buf, len },
		.peer = peer,
		.tag = tag,
		.data = data,
	};

	return fidfd_post(ep, &op, NULL);
}

/* @tagged is 0 or FIDFD_OP_TAGGED. */
static __always_inline ssize_t post_msg(struct fid_ep *ep,
					enum fidfd_opcode opcode,
					const struct fi_msg_tagged *msg,
					uint64_t flags, uint32_t tagged,
					const struct fi_deferred_work *work)
{
	bool is_send = opcode == FIDFD_OP_SEND;
	struct fidfd_iov iov[FIDFD_MAX_IOV];
	struct fidfd_op op = {
		.opcode = opcode,
		.flags = tagged | (is_send ? fidfd_tx_flags(flags) :
					     fidfd_rx_flags(flags)),
		.context = (uintptr_t)msg->context,
		.peer = msg->addr,
		.tag = msg->tag,
		.data = is_send ? msg->data : msg->ignore,
	};

	if (unlikely(flags & ~FIDFD_KNOWN_FLAGS))
		return -FI_EBADFLAGS;
	if (unlikely(msg->iov_count > FIDFD_MAX_IOV))
		return -FI_EINVAL;

	/* A peek has no buffer, and programs leave its vector unset. */
	if (!(op.flags & (FIDFD_OP_PEEK | FIDFD_OP_DISCARD))) {
		fidfd_iov_import(iov, msg->msg_iov, msg->iov_count);
		fidfd_op_set_iov(&op, iov, msg->iov_count);
	}
	return is_send || work ? fidfd_post(ep, &op, work) : receive(ep, op);
}

/**
 * fidfd_msg_post() - post an untagged send or receive
 * @ep: the endpoint
 * @opcode: FIDFD_OP_SEND or FIDFD_OP_RECV
 * @msg: the operation
 * @flags: libfabric's flags
 * @work: the deferred work that this is, or NULL
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
ssize_t fidfd_msg_post(struct fid_ep *ep, enum fidfd_opcode opcode,
		       const struct fi_msg *msg, uint64_t flags,
		       const struct fi_deferred_work *work)
{
	struct fi_msg_tagged general = {
		.msg_iov = msg->msg_iov,
		.iov_count = msg->iov_count,
		.addr = msg->addr,
		.context = msg->context,
		.data = msg->data,
	};

	return post_msg(ep, opcode, &general, flags, 0, work);
}

/**
 * fidfd_tagged_post() - post a tagged send or receive
 * @ep: the endpoint
 * @opcode: FIDFD_OP_SEND or FIDFD_OP_RECV
 * @msg: the operation
 * @flags: libfabric's flags
 * @work: the deferred work that this is, or NULL
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
ssize_t fidfd_tagged_post(struct fid_ep *ep, enum fidfd_opcode opcode,
			  const struct fi_msg_tagged *msg, uint64_t flags,
			  const struct fi_deferred_work *work)
{
	return post_msg(ep, opcode, msg, flags, FIDFD_OP_TAGGED, work);
}

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			fi_addr_t peer, void *context)
{
	return receive_buf(ep, buf, len, peer, 0, 0, context,
			   to_view(ep)->rx_flags);
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg,
			   uint64_t flags)
{
	return fidfd_msg_post(ep, FIDFD_OP_RECV, msg, flags, NULL);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t peer,
			 void *context)
{
	struct fi_msg msg = { iov, desc, count, peer, context, 0 };

	return msg_recvmsg(ep, &msg, to_view(ep)->rx_op_flags);
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t len,
			void *desc, fi_addr_t peer, void *context)
{
	return send_buf(ep, buf, len, 0, peer, 0, context,
			to_view(ep)->tx_flags);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg,
			   uint64_t flags)
{
	return fidfd_msg_post(ep, FIDFD_OP_SEND, msg, flags, NULL);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t peer,
			 void *context)
{
	struct fi_msg msg = { iov, desc, count, peer, context, 0 };

	return msg_sendmsg(ep, &msg, to_view(ep)->tx_op_flags);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buf, size_t len,
			  fi_addr_t peer)
{
	return send_buf(ep, buf, len, 0, peer, 0, NULL, FIDFD_INJECT_FLAGS);
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buf, size_t len,
			    void *desc, uint64_t data, fi_addr_t peer,
			    void *context)
{
	return send_buf(ep, buf, len, data, peer, 0, context,
			to_view(ep)->tx_flags | FIDFD_OP_DATA);
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buf, size_t len,
			      uint64_t data, fi_addr_t peer)
{
	return send_buf(ep, buf, len, data, peer, 0, NULL,
			FIDFD_INJECT_FLAGS | FIDFD_OP_DATA);
}

struct fi_ops_msg fidfd_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

/* A default FI_MULTI_RECV is meant for the endpoint's untagged receives. */
static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			   fi_addr_t peer, uint64_t tag, uint64_t ignore,
			   void *context)
{
	uint32_t flags = to_view(ep)->rx_flags & ~FIDFD_OP_MULTI_RECV;

	return receive_buf(ep, buf, len, peer, tag, ignore, context,
			   flags | FIDFD_OP_TAGGED);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	return fidfd_tagged_post(ep, FIDFD_OP_RECV, msg, flags, NULL);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t peer,
			    uint64_t tag, uint64_t ignore, void *context)
{
	struct fi_msg_tagged msg = { iov, desc,	  count,   peer,
				     tag, ignore, context, 0 };

	return tagged_recvmsg(ep, &msg,
			      to_view(ep)->rx_op_flags & ~FI_MULTI_RECV);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t len,
			   void *desc, fi_addr_t peer, uint64_t tag,
			   void *context)
{
	return send_buf(ep, buf, len, 0, peer, tag, context,
			to_view(ep)->tx_flags | FIDFD_OP_TAGGED);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	return fidfd_tagged_post(ep, FIDFD_OP_SEND, msg, flags, NULL);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t peer,
			    uint64_t tag, void *context)
{
	struct fi_msg_tagged msg = {
		iov, desc, count, peer, tag, 0, context, 0
	};

	return tagged_sendmsg(ep, &msg, to_view(ep)->tx_op_flags);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t len,
			     fi_addr_t peer, uint64_t tag)
{
	return send_buf(ep, buf, len, 0, peer, tag, NULL,
			FIDFD_INJECT_FLAGS | FIDFD_OP_TAGGED);
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buf, size_t len,
			       void *desc, uint64_t data, fi_addr_t peer,
			       uint64_t tag, void *context)
{
	return send_buf(ep, buf, len, data, peer, tag, context,
			to_view(ep)->tx_flags | FIDFD_OP_TAGGED |
				FIDFD_OP_DATA);
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buf, size_t len,
				 uint64_t data, fi_addr_t peer, uint64_t tag)
{
	return send_buf(ep, buf, len, data, peer, tag, NULL,
			FIDFD_INJECT_FLAGS | FIDFD_OP_TAGGED | FIDFD_OP_DATA);
}

struct fi_ops_tagged fidfd_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
