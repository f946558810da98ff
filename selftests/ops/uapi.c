// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The C half of uapi.py, which loads it as a shared library. It takes and
 * returns plain numbers, so that Python needs no copy of the ABI's structs. A
 * negative result is an errno.
 */
#include <arpa/inet.h>
#include <string.h>
#include <unistd.h>

#include <rdma/fidfd_raw.h>

#define REGION_KEY 1

const int op_send = FIDFD_OP_SEND, op_recv = FIDFD_OP_RECV;
const int op_write = FIDFD_OP_WRITE, op_read = FIDFD_OP_READ;
const int flags_tagged = FIDFD_OP_TAGGED;
const int flags_inject = FIDFD_OP_INJECT | FIDFD_OP_SILENT;
const int cntr_add = FIDFD_CNTR_ADD, cntr_threshold = FIDFD_CNTR_THRESHOLD;
const int ioctl_close = FIDFD_CLOSE, ioctl_cntr = FIDFD_CNTR_CREATE;
const int ioctl_waitset = FIDFD_WAITSET_CREATE;
const int ioctl_pollset = FIDFD_POLLSET_CREATE;

/* The buffer of every operation, and every domain's region. */
static char memory[1 << 20];

/* The tests count pinned bytes, and expect the pages to be present. */
static __attribute__((constructor)) void touch_memory(void)
{
	memset(memory, 1, sizeof(memory));
}

static struct fidfd_addr address(const char *ipv4, long port)
{
	struct fidfd_addr addr = { .ip[10] = 0xff,
				   .ip[11] = 0xff,
				   .port = htons(port) };

	inet_pton(AF_INET, ipv4, &addr.ip[12]);
	return addr;
}

long uapi_plain(long fd, long request)
{
	return FIDFD_CALL(fd, request, fidfd_plain);
}

long uapi_fabric(void)
{
	return fidfd_open();
}

/* With @local, an address that no device has gives a domain without one. */
long uapi_domain(long fabric, const char *ipv4, long local)
{
	struct fidfd_device_find find =
		FIDFD_ARG(fidfd_device_find, .addr = address(ipv4, 0));
	int ret = fidfd_ioctl(fabric, FIDFD_DEVICE_FIND, &find);

	if (ret == -ENODEV && local)
		find.out_index = FIDFD_DEVICE_NONE;
	else if (ret)
		return ret;
	return FIDFD_CALL(fabric, FIDFD_DOMAIN_CREATE, fidfd_domain_create,
			  .flags = local ? FIDFD_DOMAIN_LOCAL : 0,
			  .device = find.out_index, .cache_entries = 64);
}

long uapi_region(long domain)
{
	return FIDFD_CALL(domain, FIDFD_MR_CREATE, fidfd_mr_create,
			  .access = FIDFD_MR_REMOTE_READ |
				    FIDFD_MR_REMOTE_WRITE,
			  .key = REGION_KEY, .iov_count = 1,
			  .iov[0] = { (uintptr_t)memory, sizeof(memory) });
}

long uapi_av(long domain, const char *name)
{
	struct fidfd_av_create cmd = FIDFD_ARG(fidfd_av_create);

	strncpy(cmd.name, name, sizeof(cmd.name) - 1);
	return fidfd_ioctl(domain, FIDFD_AV_CREATE, &cmd);
}

/* Returns the address's index. */
long uapi_insert(long domain, long av, const char *ipv4, long port)
{
	struct fidfd_addr addr = address(ipv4, port);
	int64_t index;
	int ret = FIDFD_CALL(domain, FIDFD_AV_INSERT, fidfd_av_io, .av = av,
			     .count = 1, .addrs = (uintptr_t)&addr,
			     .indices = (uintptr_t)&index);

	return ret < 0 ? ret : index;
}

long uapi_eq(long fabric, long entries)
{
	return FIDFD_CALL(fabric, FIDFD_EQ_CREATE, fidfd_eq_create,
			  .entries = entries);
}

long uapi_cq(long domain, long entries)
{
	return FIDFD_CALL(domain, FIDFD_CQ_CREATE, fidfd_cq_create,
			  .entries = entries);
}

/* Takes one completion, and returns its error field. */
long uapi_reap(long cq)
{
	struct fidfd_cqe cqe;

	return read(cq, &cqe, sizeof(cqe)) < 0 ? -errno : cqe.error;
}

long uapi_cntr_update(long cntr, long op, long value, long trigger,
		      long threshold)
{
	return FIDFD_CALL(cntr, FIDFD_CNTR_UPDATE, fidfd_cntr_update, .op = op,
			  .value = value, .trigger_fd = trigger,
			  .threshold = threshold);
}

long uapi_wait(long fd, long threshold)
{
	return FIDFD_CALL(fd, FIDFD_WAIT, fidfd_wait, .timeout_ns = -1,
			  .threshold = threshold);
}

static int set_name(int ep, const char *ipv4, long port)
{
	return FIDFD_CALL(ep, FIDFD_EP_SETNAME, fidfd_ep_name,
			  .addr = address(ipv4, port));
}

long uapi_listener(long fabric, long eq, const char *ipv4, long port)
{
	int ret, pep = FIDFD_CALL(fabric, FIDFD_PEP_CREATE, fidfd_pep_create);

	if (pep < 0)
		return pep;
	ret = FIDFD_CALL(pep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = eq);
	ret = ret ?: set_name(pep, ipv4, port);
	ret = ret ?: FIDFD_CALL(pep, FIDFD_PEP_LISTEN, fidfd_pep_listen);
	return ret ?: pep;
}

/* An enabled RDM endpoint that honours directed receives and serves RMA. */
long uapi_endpoint(long domain, long cq, long av, const char *ipv4)
{
	uint32_t flags = FIDFD_EP_DIRECTED | FIDFD_EP_REMOTE_READ |
			 FIDFD_EP_REMOTE_WRITE;
	int ret, ep;

	ep = FIDFD_CALL(domain, FIDFD_EP_CREATE, fidfd_ep_create,
			.type = FIDFD_EP_RDM, .flags = flags, .parent_fd = -1);
	if (ep < 0)
		return ep;
	ret = FIDFD_CALL(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = cq,
			 .flags = FIDFD_BIND_SEND | FIDFD_BIND_RECV);
	ret = ret   ?:
		      FIDFD_CALL(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = -1,
				 .av = av);
	ret = ret ?: set_name(ep, ipv4, 0);
	ret = ret ?: uapi_plain(ep, FIDFD_EP_ENABLE);
	return ret ?: ep;
}

long uapi_max_unexpected(long ep, long value)
{
	return FIDFD_CALL(ep, FIDFD_EP_SETOPT, fidfd_ep_opt,
			  .option = FIDFD_OPT_MAX_UNEXPECTED, .value = value);
}

long uapi_port(long ep)
{
	struct fidfd_ep_name cmd = FIDFD_ARG(fidfd_ep_name);

	return fidfd_ioctl(ep, FIDFD_EP_GETNAME, &cmd) ?: ntohs(cmd.addr.port);
}

/* Posts @count like operations in one call, and returns how many were taken. */
long uapi_post(long ep, long opcode, long flags, long size, long peer, long tag,
	       long ignore, long count)
{
	struct fidfd_op_extra extra = {
		.remote_count = 1,
		.remote[0] = { .len = size, .key = REGION_KEY },
	};
	struct fidfd_op ops[count];

	for (long i = 0; i < count; i++)
		ops[i] = (struct fidfd_op){
			.opcode = opcode,
			.flags = flags,
			.context = 0xc0de,
			.buf = { (uintptr_t)memory, size },
			.peer = peer,
			.tag = tag,
			.ignore = ignore,
			.extra = (uintptr_t)&extra,
		};
	return fidfd_ep_post(ep, ops, count);
}
