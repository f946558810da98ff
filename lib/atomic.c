// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * fi_atomic() and its kin. Each call becomes one struct fidfd_op for post.h.
 * libfabric counts elements, and the module counts bytes.
 */
#include "post.h"

struct datatype {
	uint8_t type; /* enum fidfd_atomic_type */
	uint8_t size; /* 0 for those that the module lacks */
};

static const struct datatype datatypes[] = {
	[FI_INT8] = { FIDFD_INT8, 1 },
	[FI_UINT8] = { FIDFD_UINT8, 1 },
	[FI_INT16] = { FIDFD_INT16, 2 },
	[FI_UINT16] = { FIDFD_UINT16, 2 },
	[FI_INT32] = { FIDFD_INT32, 4 },
	[FI_UINT32] = { FIDFD_UINT32, 4 },
	[FI_INT64] = { FIDFD_INT64, 8 },
	[FI_UINT64] = { FIDFD_UINT64, 8 },
	[FI_FLOAT] = { FIDFD_FLOAT, 4 },
	[FI_DOUBLE] = { FIDFD_DOUBLE, 8 },
	[FI_FLOAT_COMPLEX] = { FIDFD_FLOAT_COMPLEX, 8 },
	[FI_DOUBLE_COMPLEX] = { FIDFD_DOUBLE_COMPLEX, 16 },
	[FI_INT128] = { FIDFD_INT128, 16 },
	[FI_UINT128] = { FIDFD_UINT128, 16 },
};

#define SAME(theirs, ours) ((int)(theirs) == (int)(ours))
_Static_assert(SAME(FI_ATOMIC_READ, FIDFD_ATOMIC_READ) &&
		       SAME(FI_CSWAP, FIDFD_ATOMIC_CSWAP) &&
		       SAME(FI_MSWAP, FIDFD_ATOMIC_MSWAP),
	       "operations are numbered alike, and passed as they are");

/* @kind is 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. NULL if unsupported. */
static const struct datatype *look_up(const struct fidfd_domain *domain,
				      enum fi_datatype datatype, enum fi_op op,
				      uint64_t kind)
{
	bool compares = kind == FI_COMPARE_ATOMIC;
	bool swaps = op >= FI_CSWAP;
	const struct datatype *found;

	if ((size_t)datatype >= ARRAY_SIZE(datatypes) ||
	    (unsigned int)op > FI_MSWAP)
		return NULL;
	if (compares != swaps || (op == FI_ATOMIC_READ && !kind))
		return NULL;

	found = &datatypes[datatype];
	if (!found->size ||
	    !(domain->fabric->query.out_atomic_ops[found->type] & 1U << op))
		return NULL;
	return found;
}

/**
 * fidfd_atomic_query() - fi_query_atomic()
 * @fid: the domain
 * @datatype: of the elements
 * @op: the operation
 * @attr: NULL, or set to their size and greatest count
 * @flags: 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC
 *
 * Context: Takes no lock.
 * Return: 0, -FI_EOPNOTSUPP or -FI_EBADFLAGS.
 */
int fidfd_atomic_query(struct fid_domain *fid, enum fi_datatype datatype,
		       enum fi_op op, struct fi_atomic_attr *attr,
		       uint64_t flags)
{
	struct fidfd_domain *domain = to_domain(fid);
	const struct datatype *found;

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return -FI_EBADFLAGS;

	found = look_up(domain, datatype, op, flags);
	if (!found)
		return -FI_EOPNOTSUPP;
	if (attr) {
		attr->size = found->size;
		attr->count =
			domain->fabric->query.out_max_atomic / found->size;
	}
	return 0;
}

/* Clamps @count, so that the product cannot wrap to a valid length. */
static uint64_t bytes(size_t count, size_t size)
{
	return (uint64_t)MIN(count, UINT32_MAX) * size;
}

/* Returns @count. */
static size_t ioc_import(struct fidfd_iov *to, const struct fi_ioc *from,
			 size_t count, size_t size)
{
	for (size_t i = 0; i < count; i++) {
		to[i].addr = (uintptr_t)from[i].addr;
		to[i].len = bytes(from[i].count, size);
	}
	return count;
}

/* @fetch and @compare are NULL for the kinds that have none. */
static ssize_t post(struct fid_ep *ep, const struct fi_msg_atomic *msg,
		    const struct fi_msg_fetch *fetch,
		    const struct fi_msg_compare *compare, uint32_t flags,
		    const struct fi_deferred_work *work)
{
	uint64_t kind = compare ? FI_COMPARE_ATOMIC :
			fetch	? FI_FETCH_ATOMIC :
				  0;
	size_t operands = msg->op == FI_ATOMIC_READ ? 0 : msg->iov_count;
	const struct datatype *type =
		look_up(to_ep(ep)->domain, msg->datatype, msg->op, kind);
	struct fidfd_iov iov[FIDFD_MAX_IOV];
	struct fidfd_op_extra extra = {};
	struct fidfd_op op = {
		.opcode = kind ? FIDFD_OP_FETCH_ATOMIC : FIDFD_OP_ATOMIC,
		.flags = flags,
		.context = (uintptr_t)msg->context,
		.peer = msg->addr,
		.data = msg->data,
		.extra = (uintptr_t)&extra,
	};

	if (!type)
		return -FI_EOPNOTSUPP;
	if (operands > FIDFD_MAX_IOV || msg->rma_iov_count > FIDFD_MAX_IOV ||
	    (fetch && fetch->iov_count > FIDFD_MAX_IOV) ||
	    (compare && compare->iov_count > FIDFD_MAX_IOV))
		return -FI_EINVAL;

	ioc_import(iov, msg->msg_iov, operands, type->size);
	fidfd_op_set_iov(&op, iov, operands);
	extra.atomic_type = type->type;
	extra.atomic_op = msg->op;
	if (fetch)
		extra.result_count = ioc_import(extra.result, fetch->msg_iov,
						fetch->iov_count, type->size);
	if (compare)
		extra.compare_count =
			ioc_import(extra.compare, compare->msg_iov,
				   compare->iov_count, type->size);
	extra.remote_count = msg->rma_iov_count;
	for (size_t i = 0; i < msg->rma_iov_count; i++)
		extra.remote[i] = (struct fidfd_rma_iov){
			.addr = msg->rma_iov[i].addr,
			.len = bytes(msg->rma_iov[i].count, type->size),
			.key = msg->rma_iov[i].key,
		};
	return fidfd_post(ep, &op, work);
}

/**
 * fidfd_atomic_post() - post an atomic operation
 * @ep: the endpoint
 * @msg: the operation
 * @fetch: where the old values go, or NULL
 * @compare: what to compare them with, or NULL
 * @flags: libfabric's flags
 * @work: the deferred work that this is, or NULL
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
ssize_t fidfd_atomic_post(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			  const struct fi_msg_fetch *fetch,
			  const struct fi_msg_compare *compare, uint64_t flags,
			  const struct fi_deferred_work *work)
{
	/* Here FI_TAGGED asks for a tagged receive as the target. */
	if (flags & (~FIDFD_KNOWN_FLAGS | FI_TAGGED))
		return -FI_EBADFLAGS;
	return post(ep, msg, fetch, compare, fidfd_tx_flags(flags), work);
}

/* What the calls without a message have besides their local buffers. */
struct target {
	fi_addr_t peer;
	uint64_t addr;
	uint64_t key;
	enum fi_datatype datatype;
	enum fi_op op;
	void *context;
};

static ssize_t post_ioc(struct fid_ep *ep, const struct fi_ioc *ioc,
			size_t count, const struct fi_msg_fetch *fetch,
			const struct fi_msg_compare *compare,
			const struct target *target, uint32_t flags)
{
	struct fi_rma_ioc remote = { .addr = target->addr, .key = target->key };
	struct fi_msg_atomic msg = {
		.msg_iov = ioc,
		.iov_count = count,
		.addr = target->peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.datatype = target->datatype,
		.op = target->op,
		.context = target->context,
	};

	/* A read has no operands, so its results say how long it is. */
	if (target->op == FI_ATOMIC_READ) {
		ioc = fetch ? fetch->msg_iov : NULL;
		count = fetch ? fetch->iov_count : 0;
	}
	for (size_t i = 0; i < MIN(count, FIDFD_MAX_IOV); i++)
		remote.count += ioc[i].count;
	return post(ep, &msg, fetch, compare, flags, NULL);
}

static ssize_t atomic_writev(struct fid_ep *ep, const struct fi_ioc *ioc,
			     void **desc, size_t count, fi_addr_t peer,
			     uint64_t addr, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op,
			     void *context)
{
	struct target target = { peer, addr, key, datatype, op, context };

	return post_ioc(ep, ioc, count, NULL, NULL, &target,
			to_view(ep)->tx_flags);
}

static ssize_t atomic_write(struct fid_ep *ep, const void *buf, size_t count,
			    void *desc, fi_addr_t peer, uint64_t addr,
			    uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	struct fi_ioc ioc = { (void *)buf, count };

	return atomic_writev(ep, &ioc, NULL, 1, peer, addr, key, datatype, op,
			     context);
}

static ssize_t atomic_writemsg(struct fid_ep *ep,
			       const struct fi_msg_atomic *msg, uint64_t flags)
{
	return fidfd_atomic_post(ep, msg, NULL, NULL, flags, NULL);
}

static ssize_t atomic_inject(struct fid_ep *ep, const void *buf, size_t count,
			     fi_addr_t peer, uint64_t addr, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op)
{
	struct target target = { peer, addr, key, datatype, op, NULL };
	struct fi_ioc ioc = { (void *)buf, count };

	return post_ioc(ep, &ioc, 1, NULL, NULL, &target, FIDFD_INJECT_FLAGS);
}

static ssize_t atomic_fetchv(struct fid_ep *ep, const struct fi_ioc *ioc,
			     void **desc, size_t count, struct fi_ioc *result,
			     void **result_desc, size_t result_count,
			     fi_addr_t peer, uint64_t addr, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op,
			     void *context)
{
	struct target target = { peer, addr, key, datatype, op, context };
	struct fi_msg_fetch fetch = { result, NULL, result_count };

	return post_ioc(ep, ioc, count, &fetch, NULL, &target,
			to_view(ep)->tx_flags);
}

static ssize_t atomic_fetch(struct fid_ep *ep, const void *buf, size_t count,
			    void *desc, void *result, void *result_desc,
			    fi_addr_t peer, uint64_t addr, uint64_t key,
			    enum fi_datatype datatype, enum fi_op op,
			    void *context)
{
	struct fi_ioc ioc = { (void *)buf, count };
	struct fi_ioc result_ioc = { result, count };

	return atomic_fetchv(ep, &ioc, NULL, 1, &result_ioc, NULL, 1, peer,
			     addr, key, datatype, op, context);
}

static ssize_t atomic_fetchmsg(struct fid_ep *ep,
			       const struct fi_msg_atomic *msg,
			       struct fi_ioc *result, void **result_desc,
			       size_t result_count, uint64_t flags)
{
	struct fi_msg_fetch fetch = { result, NULL, result_count };

	return fidfd_atomic_post(ep, msg, &fetch, NULL, flags, NULL);
}

static ssize_t atomic_comparev(struct fid_ep *ep, const struct fi_ioc *ioc,
			       void **desc, size_t count,
			       const struct fi_ioc *with, void **with_desc,
			       size_t with_count, struct fi_ioc *result,
			       void **result_desc, size_t result_count,
			       fi_addr_t peer, uint64_t addr, uint64_t key,
			       enum fi_datatype datatype, enum fi_op op,
			       void *context)
{
	struct target target = { peer, addr, key, datatype, op, context };
	struct fi_msg_fetch fetch = { result, NULL, result_count };
	struct fi_msg_compare compare = { with, NULL, with_count };

	return post_ioc(ep, ioc, count, &fetch, &compare, &target,
			to_view(ep)->tx_flags);
}

static ssize_t atomic_compare(struct fid_ep *ep, const void *buf, size_t count,
			      void *desc, const void *with, void *with_desc,
			      void *result, void *result_desc, fi_addr_t peer,
			      uint64_t addr, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op,
			      void *context)
{
	struct fi_ioc ioc = { (void *)buf, count };
	struct fi_ioc with_ioc = { (void *)with, count };
	struct fi_ioc result_ioc = { result, count };

	return atomic_comparev(ep, &ioc, NULL, 1, &with_ioc, NULL, 1,
			       &result_ioc, NULL, 1, peer, addr, key, datatype,
			       op, context);
}

static ssize_t atomic_comparemsg(struct fid_ep *ep,
				 const struct fi_msg_atomic *msg,
				 const struct fi_ioc *with, void **with_desc,
				 size_t with_count, struct fi_ioc *result,
				 void **result_desc, size_t result_count,
				 uint64_t flags)
{
	struct fi_msg_fetch fetch = { result, NULL, result_count };
	struct fi_msg_compare compare = { with, NULL, with_count };

	return fidfd_atomic_post(ep, msg, &fetch, &compare, flags, NULL);
}

static int valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op,
		 size_t *count, uint64_t kind)
{
	struct fi_atomic_attr attr;
	int ret;

	if (to_ep(ep)->type == FIDFD_EP_DGRAM)
		return -FI_EOPNOTSUPP;
	ret = fidfd_atomic_query(&to_ep(ep)->domain->obj.domain, datatype, op,
				 &attr, kind);
	if (!ret && count)
		*count = attr.count;
	return ret;
}

static int atomic_writevalid(struct fid_ep *ep, enum fi_datatype datatype,
			     enum fi_op op, size_t *count)
{
	return valid(ep, datatype, op, count, 0);
}

static int atomic_fetchvalid(struct fid_ep *ep, enum fi_datatype datatype,
			     enum fi_op op, size_t *count)
{
	return valid(ep, datatype, op, count, FI_FETCH_ATOMIC);
}

static int atomic_comparevalid(struct fid_ep *ep, enum fi_datatype datatype,
			       enum fi_op op, size_t *count)
{
	return valid(ep, datatype, op, count, FI_COMPARE_ATOMIC);
}

struct fi_ops_atomic fidfd_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = atomic_fetch,
	.readwritev = atomic_fetchv,
	.readwritemsg = atomic_fetchmsg,
	.compwrite = atomic_compare,
	.compwritev = atomic_comparev,
	.compwritemsg = atomic_comparemsg,
	.writevalid = atomic_writevalid,
	.readwritevalid = atomic_fetchvalid,
	.compwritevalid = atomic_comparevalid,
};
