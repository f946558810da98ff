// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Address vectors. The table itself is in the module: this file converts and
 * resolves addresses, and passes them on in batches. An fi_addr_t is the
 * module's index, for FI_AV_MAP as for FI_AV_TABLE.
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>
#include <stdio.h>

#include "domain.h"
#include "queue.h"

#define BATCH 64
#define MAX_CONTEXT_BITS 16

struct fidfd_av {
	struct fidfd_object obj;
	struct fidfd_domain *domain;
	uint32_t handle;
	uint64_t index_mask; /* leaves out the receive context's bits */
	bool async;
	bool sets_ids; /* opened with FI_AV_USER_ID: an entry has none at first */
	struct fidfd_object *eq;
	fi_addr_t *map; /* of a named vector: entry i holds i */
};

/* One insert call: where its addresses come from, and where results go. */
struct insertion {
	int (*next)(struct insertion *ins, size_t i, struct fidfd_addr *addr);
	struct fidfd_av *av;
	size_t count;
	fi_addr_t *fi_addrs;
	uint64_t flags;
	void *context;

	const void *sockaddr;

	const char *node;
	const char *service;
	size_t ports;
	struct fidfd_addr host;
	int host_error;
};

static struct fidfd_av *to_av(void *fid)
{
	return fid;
}

/**
 * fidfd_av_handle() - find the module's handle of an address vector
 * @av: the address vector
 *
 * Context: Takes no lock.
 * Return: the handle, which is valid only in its domain.
 */
uint32_t fidfd_av_handle(struct fidfd_object *av)
{
	return to_av(av)->handle;
}

static int av_io(struct fidfd_av *av, unsigned long request, size_t count,
		 struct fidfd_addr *addrs, __s64 *indices)
{
	return fidfd_cmd(av->domain->obj.fd, request, fidfd_av_io,
			 .av = av->handle, .count = count,
			 .addrs = (uintptr_t)addrs,
			 .indices = (uintptr_t)indices);
}

/* @result is the address's index, or a negative errno. */
static int report_one(struct insertion *ins, size_t i, int64_t result)
{
	struct fidfd_av *av = ins->av;
	int error = result < 0 ? -fidfd_errno(result) : 0;

	if (ins->fi_addrs)
		ins->fi_addrs[i] = error ? FI_ADDR_NOTAVAIL : (fi_addr_t)result;
	if (ins->flags & FI_SYNC_ERR)
		((int *)ins->context)[i] = error;
	if (!error || !av->async)
		return 0;
	return fidfd_eq_report(av->eq, FIDFD_EVENT_AV_COMPLETE, &av->obj,
			       ins->context, i, error);
}

/* Returns how many of the @count addresses from @first on went in. */
static int insert_batch(struct insertion *ins, size_t first, size_t count)
{
	struct fidfd_addr addrs[BATCH];
	__s64 indices[BATCH];
	int errors[BATCH];
	bool given = ins->flags & FI_AV_USER_ID;
	size_t valid = 0;
	int inserted = 0;

	for (size_t i = 0; i < count; i++) {
		errors[i] = ins->next(ins, first + i, &addrs[valid]);
		if (!errors[i] && fidfd_addr_is_loopback(&addrs[valid]))
			errors[i] = fidfd_domain_this_node(ins->av->domain,
							   &addrs[valid]);
		indices[valid] = given ? ins->fi_addrs[first + i] :
					 FI_ADDR_NOTAVAIL;
		valid += !errors[i];
	}
	if (valid)
		inserted = av_io(ins->av,
				 given || ins->av->sets_ids ?
					 FIDFD_AV_INSERT_IDS :
					 FIDFD_AV_INSERT,
				 valid, addrs, indices);
	if (inserted < 0)
		return inserted;

	valid = 0;
	for (size_t i = 0; i < count; i++) {
		int ret = report_one(ins, first + i,
				     errors[i] ?: indices[valid++]);

		if (ret)
			return ret;
	}
	return inserted;
}

/* FI_AV_USER_ID, if the module has it. */
static uint64_t id_flag(const struct fidfd_domain *domain)
{
	return fidfd_flag(domain->fabric->query.out_features, FIDFD_FEAT_AV_IDS,
			  FI_AV_USER_ID);
}

static int insert(struct insertion *ins)
{
	struct fidfd_av *av = ins->av;
	int inserted = 0;

	if (ins->flags & ~(FI_MORE | FI_SYNC_ERR | id_flag(av->domain)))
		return -FI_EBADFLAGS;
	if (ins->count > INT32_MAX ||
	    (ins->flags & FI_AV_USER_ID && !ins->fi_addrs) ||
	    (ins->flags & FI_SYNC_ERR && (av->async || !ins->context)))
		return -FI_EINVAL;
	if (av->async && !av->eq)
		return -FI_ENOEQ;

	for (size_t first = 0; first < ins->count; first += BATCH) {
		int ret = insert_batch(ins, first,
				       MIN(ins->count - first, BATCH));

		if (ret < 0)
			return ret;
		inserted += ret;
	}
	if (!av->async)
		return inserted;
	return fidfd_eq_report(av->eq, FIDFD_EVENT_AV_COMPLETE, &av->obj,
			       ins->context, inserted, 0);
}

static int next_sockaddr(struct insertion *ins, size_t i,
			 struct fidfd_addr *addr)
{
	int family = ins->av->domain->family;
	const void *sockaddr = ins->sockaddr;
	sa_family_t own;
	size_t size;

	memcpy(&own, sockaddr + offsetof(struct sockaddr, sa_family),
	       sizeof(own));
	size = fidfd_sockaddr_size(family ?: own);
	ins->sockaddr += size;
	return fidfd_addr_import(addr, sockaddr, size);
}

static int av_insert(struct fid_av *fid, const void *addr, size_t count,
		     fi_addr_t *fi_addrs, uint64_t flags, void *context)
{
	struct insertion ins = {
		.next = next_sockaddr,
		.av = to_av(fid),
		.count = count,
		.fi_addrs = fi_addrs,
		.flags = flags,
		.context = context,
		.sockaddr = addr,
	};

	return count && !addr ? -FI_EINVAL : insert(&ins);
}

static void advance_ip(struct fidfd_addr *addr, size_t steps)
{
	for (size_t i = sizeof(addr->ip); i-- && steps; steps >>= 8) {
		steps += addr->ip[i];
		addr->ip[i] = steps;
	}
}

/* "node09" and 1 give "node10". */
static int advance_name(char *name, size_t len, const char *first, size_t steps)
{
	int end = strlen(first), stem = end;

	while (stem && isdigit((unsigned char)first[stem - 1]))
		stem--;
	if (stem == end)
		return -FI_EINVAL;
	snprintf(name, len, "%.*s%0*llu", stem, first, end - stem,
		 strtoull(first + stem, NULL, 10) + steps);
	return 0;
}

static int resolve_host(struct insertion *ins, size_t steps)
{
	int family = ins->av->domain->family;
	char name[NI_MAXHOST];

	if (!steps)
		return fidfd_addr_resolve(&ins->host, ins->node, ins->service,
					  family, 0);

	if (!fidfd_addr_resolve(&ins->host, ins->node, ins->service, family,
				FI_NUMERICHOST)) {
		advance_ip(&ins->host, steps);
		return 0;
	}
	if (advance_name(name, sizeof(name), ins->node, steps))
		return -FI_EINVAL;
	return fidfd_addr_resolve(&ins->host, name, ins->service, family, 0);
}

/* All ports of one node come before the next node. */
static int next_in_range(struct insertion *ins, size_t i,
			 struct fidfd_addr *addr)
{
	size_t port = i % ins->ports;

	if (!port)
		ins->host_error = resolve_host(ins, i / ins->ports);
	if (ins->host_error)
		return ins->host_error;

	port += ntohs(ins->host.port);
	*addr = ins->host;
	addr->port = htons(port);
	return port > UINT16_MAX ? -FI_EINVAL : 0;
}

static int av_insertsym(struct fid_av *fid, const char *node, size_t nodes,
			const char *service, size_t ports, fi_addr_t *fi_addrs,
			uint64_t flags, void *context)
{
	struct insertion ins = {
		.next = next_in_range,
		.av = to_av(fid),
		.fi_addrs = fi_addrs,
		.flags = flags,
		.context = context,
		.node = node,
		.service = service,
		.ports = ports,
	};

	if (!node || __builtin_mul_overflow(nodes, ports, &ins.count))
		return -FI_EINVAL;
	return insert(&ins);
}

static int av_insertsvc(struct fid_av *fid, const char *node,
			const char *service, fi_addr_t *fi_addr, uint64_t flags,
			void *context)
{
	return av_insertsym(fid, node, 1, service, 1, fi_addr, flags, context);
}

static int av_remove(struct fid_av *fid, fi_addr_t *fi_addrs, size_t count,
		     uint64_t flags)
{
	struct fidfd_av *av = to_av(fid);
	__s64 indices[BATCH];
	int error = 0;

	if (flags)
		return -FI_EBADFLAGS;
	if (count && !fi_addrs)
		return -FI_EINVAL;

	for (size_t first = 0; first < count; first += BATCH) {
		size_t batch = MIN(count - first, BATCH);
		int ret;

		for (size_t i = 0; i < batch; i++)
			indices[i] = fi_addrs[first + i] & av->index_mask;
		ret = av_io(av, FIDFD_AV_REMOVE, batch, NULL, indices);
		/*
		 * EINVAL: some were not in the vector, and the rest have gone.
		 * The providers of libfabric 1 keep quiet about that.
		 */
		if (ret < 0 &&
		    (ret != -FI_EINVAL || fi_version() >= FI_VERSION(2, 0)))
			error = ret;
	}
	return error;
}

static int av_lookup(struct fid_av *fid, fi_addr_t fi_addr, void *buf,
		     size_t *len)
{
	__s64 index = fi_addr & to_av(fid)->index_mask;
	struct fidfd_addr addr;
	int ret = av_io(to_av(fid), FIDFD_AV_LOOKUP, 1, &addr, &index);

	if (ret < 0)
		return ret;
	/* A short buffer is no error here: the length tells. */
	fidfd_addr_copy_out(&addr, buf, len);
	return 0;
}

static int av_set_user_id(struct fid_av *fid, fi_addr_t fi_addr, fi_addr_t id,
			  uint64_t flags)
{
	struct fidfd_av *av = to_av(fid);

	if (flags)
		return -FI_EBADFLAGS;
	if (!id_flag(av->domain))
		return -FI_ENOSYS;
	return fidfd_cmd(av->domain->obj.fd, FIDFD_AV_SET_ID, fidfd_av_id,
			 .av = av->handle, .index = fi_addr, .id = id);
}

static const char *av_straddr(struct fid_av *fid, const void *sockaddr,
			      char *buf, size_t *len)
{
	struct fidfd_addr addr;

	if (fidfd_addr_import(&addr, sockaddr, SIZE_MAX))
		return NULL;
	*len = snprintf(buf, buf ? *len : 0, "%s",
			fidfd_addr_print(&addr).text) +
	       1;
	return buf;
}

static int av_bind(struct fidfd_object *obj, struct fidfd_object *eq,
		   uint64_t flags)
{
	if (eq->fid.fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	fidfd_object_replace(&to_av(obj)->eq, eq);
	return 0;
}

static int av_retire(struct fidfd_object *obj)
{
	return fidfd_cmd(obj->parent->fd, FIDFD_AV_CLOSE, fidfd_av_close,
			 .av = to_av(obj)->handle);
}

static void av_release(struct fidfd_object *obj)
{
	fidfd_object_put(to_av(obj)->eq);
	free(to_av(obj)->map);
}

static const struct fidfd_class av_class = {
	.bind = av_bind,
	.retire = av_retire,
	.release = av_release,
};

static struct compat_ops_av av_ops = {
	.size = sizeof(struct compat_ops_av),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = av_insertsym,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = FIDFD_NOSYS,
	.insert_auth_key = FIDFD_NOSYS,
	.lookup_auth_key = FIDFD_NOSYS,
	.set_user_id = av_set_user_id,
};

/* Programs read a shared vector's map_addr as an array of its addresses. */
static int av_make_map(struct fidfd_av *av, size_t count)
{
	count = MIN(MAX(count, BATCH),
		    av->domain->fabric->query.out_max_av_size);
	av->map = malloc(count * sizeof(*av->map));
	if (!av->map)
		return -FI_ENOMEM;
	for (size_t i = 0; i < count; i++)
		av->map[i] = i;
	return 0;
}

static int av_init(struct fidfd_av *av, const struct fi_av_attr *attr)
{
	struct fidfd_av_create cmd = {
		.size = sizeof(cmd),
		.flags = fidfd_flag(attr->flags, FI_READ, FIDFD_AV_READ_ONLY),
		.context_bits = attr->rx_ctx_bits,
	};
	int ret;

	av->async = attr->flags & FI_EVENT;
	av->sets_ids = attr->flags & FI_AV_USER_ID;
	av->index_mask = UINT64_MAX >> attr->rx_ctx_bits;
	if (attr->name)
		memcpy(cmd.name, attr->name, strlen(attr->name));
	if (attr->name && !attr->map_addr && av_make_map(av, attr->count))
		return -FI_ENOMEM;

	ret = fidfd_call(av->domain->obj.fd, FIDFD_AV_CREATE, &cmd);
	if (ret < 0)
		return ret;
	av->handle = ret;
	return 0;
}

static bool attr_is_valid(const struct fi_av_attr *attr, uint64_t id_flag)
{
	/* Ids are the program's own, so they do not go into a shared vector. */
	if (attr && attr->name)
		id_flag = 0;
	return attr && (unsigned int)attr->type <= FI_AV_TABLE &&
	       (unsigned int)attr->rx_ctx_bits <= MAX_CONTEXT_BITS &&
	       !(attr->flags &
		 ~(FI_EVENT | FI_READ | FI_SYMMETRIC | id_flag)) &&
	       (!attr->name || strlen(attr->name) < FIDFD_NAME_LEN);
}

/**
 * fidfd_av_open() - fi_av_open()
 * @domain: the domain
 * @attr: its attributes; type and map_addr are written back
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		  struct fid_av **fid, void *context)
{
	struct fidfd_av *av;
	int ret;

	if (!attr_is_valid(attr, id_flag(to_domain(domain))))
		return -FI_EINVAL;

	av = fidfd_object_alloc(sizeof(*av), &av_class, FI_CLASS_AV,
				to_object(domain), context);
	if (!av)
		return -FI_ENOMEM;

	av->obj.av.ops = (struct fi_ops_av *)&av_ops;
	av->domain = to_domain(domain);
	ret = av_init(av, attr);
	if (!ret && attr->type == FI_AV_UNSPEC)
		attr->type = av->domain->av_type;
	if (!ret && av->map)
		attr->map_addr = av->map;
	return fidfd_object_finish(&av->obj, ret, fid);
}
