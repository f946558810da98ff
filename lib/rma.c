// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Remote reads and writes. Each call becomes one struct fidfd_op for post.h. */
#include "post.h"

/* A read sends no data, whatever the endpoint's default flags say. */
#define NOT_FOR_READS (FIDFD_OP_INJECT | FIDFD_OP_DATA)

static ssize_t post(struct fid_ep *ep, enum fidfd_opcode opcode,
		    const struct fi_msg_rma *msg, uint32_t flags,
		    const struct fi_deferred_work *work)
{
	struct fidfd_op_extra extra;
	struct fidfd_iov iov[FIDFD_MAX_IOV];
	struct fidfd_op op = {
		.opcode = opcode,
		.flags = opcode == FIDFD_OP_READ ? flags & ~NOT_FOR_READS :
						   flags,
		.context = (uintptr_t)msg->context,
		.peer = msg->addr,
		.data = msg->data,
		.extra = (uintptr_t)&extra,
	};
	uint64_t left = 0;

	if (msg->iov_count > FIDFD_MAX_IOV ||
	    msg->rma_iov_count > FIDFD_MAX_IOV)
		return -FI_EINVAL;

	/* The module looks at no range beyond the counts. */
	memset(&extra, 0, offsetof(struct fidfd_op_extra, remote));
	extra.remote_count = msg->rma_iov_count;
	fidfd_iov_import(iov, msg->msg_iov, msg->iov_count);
	fidfd_op_set_iov(&op, iov, msg->iov_count);
	for (size_t i = 0; i < msg->iov_count; i++)
		left += iov[i].len;

	/* As on verbs, the local buffers decide the length: a range may be longer. */
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		extra.remote[i] = (struct fidfd_rma_iov){
			.addr = msg->rma_iov[i].addr,
			.len = MIN(msg->rma_iov[i].len, left),
			.key = msg->rma_iov[i].key,
		};
		left -= extra.remote[i].len;
	}
	return fidfd_post(ep, &op, work);
}

/**
 * fidfd_rma_post() - post a remote read or write
 * @ep: the endpoint
 * @opcode: FIDFD_OP_READ or FIDFD_OP_WRITE
 * @msg: the operation
 * @flags: libfabric's flags
 * @work: the deferred work that this is, or NULL
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
ssize_t fidfd_rma_post(struct fid_ep *ep, enum fidfd_opcode opcode,
		       const struct fi_msg_rma *msg, uint64_t flags,
		       const struct fi_deferred_work *work)
{
	if (flags & ~FIDFD_KNOWN_FLAGS)
		return -FI_EBADFLAGS;
	return post(ep, opcode, msg, fidfd_tx_flags(flags), work);
}

/* What the calls without a message have besides their local buffer. */
struct target {
	fi_addr_t peer;
	uint64_t addr;
	uint64_t key;
	void *context;
	uint64_t data;
};

static ssize_t post_iov(struct fid_ep *ep, enum fidfd_opcode opcode,
			const struct iovec *iov, size_t count,
			const struct target *target, uint32_t flags)
{
	struct fi_rma_iov remote = { .addr = target->addr, .key = target->key };
	struct fi_msg_rma msg = {
		.msg_iov = iov,
		.iov_count = count,
		.addr = target->peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = target->context,
		.data = target->data,
	};

	for (size_t i = 0; i < MIN(count, FIDFD_MAX_IOV); i++)
		remote.len += iov[i].iov_len;
	return post(ep, opcode, &msg, flags, NULL);
}

static ssize_t write_buf(struct fid_ep *ep, const void *buf, size_t len,
			 const struct target *target, uint32_t flags)
{
	struct iovec iov = { (void *)buf, len };

	return post_iov(ep, FIDFD_OP_WRITE, &iov, 1, target, flags);
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t peer,
			 uint64_t addr, uint64_t key, void *context)
{
	struct target target = { peer, addr, key, context, 0 };

	return post_iov(ep, FIDFD_OP_READ, iov, count, &target,
			to_view(ep)->tx_flags);
}

static ssize_t rma_read(struct fid_ep *ep, void *buf, size_t len, void *desc,
			fi_addr_t peer, uint64_t addr, uint64_t key,
			void *context)
{
	struct iovec iov = { buf, len };

	return rma_readv(ep, &iov, NULL, 1, peer, addr, key, context);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			   uint64_t flags)
{
	return fidfd_rma_post(ep, FIDFD_OP_READ, msg, flags, NULL);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov,
			  void **desc, size_t count, fi_addr_t peer,
			  uint64_t addr, uint64_t key, void *context)
{
	struct target target = { peer, addr, key, context, 0 };

	return post_iov(ep, FIDFD_OP_WRITE, iov, count, &target,
			to_view(ep)->tx_flags);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buf, size_t len,
			 void *desc, fi_addr_t peer, uint64_t addr,
			 uint64_t key, void *context)
{
	struct target target = { peer, addr, key, context, 0 };

	return write_buf(ep, buf, len, &target, to_view(ep)->tx_flags);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			    uint64_t flags)
{
	return fidfd_rma_post(ep, FIDFD_OP_WRITE, msg, flags, NULL);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buf, size_t len,
			  fi_addr_t peer, uint64_t addr, uint64_t key)
{
	struct target target = { peer, addr, key, NULL, 0 };

	return write_buf(ep, buf, len, &target, FIDFD_INJECT_FLAGS);
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buf, size_t len,
			     void *desc, uint64_t data, fi_addr_t peer,
			     uint64_t addr, uint64_t key, void *context)
{
	struct target target = { peer, addr, key, context, data };

	return write_buf(ep, buf, len, &target,
			 to_view(ep)->tx_flags | FIDFD_OP_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buf, size_t len,
			      uint64_t data, fi_addr_t peer, uint64_t addr,
			      uint64_t key)
{
	struct target target = { peer, addr, key, NULL, data };

	return write_buf(ep, buf, len, &target,
			 FIDFD_INJECT_FLAGS | FIDFD_OP_DATA);
}

struct fi_ops_rma fidfd_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
