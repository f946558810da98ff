// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * fi_getinfo(). Resolves the caller's addresses, and makes one entry for each
 * local address (device.c) and endpoint type that fits. info.c checks the other
 * hints, and fills in the attributes.
 */
#include <unistd.h>

#include "domain.h"
#include "info.h"

static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM };

struct search {
	uint32_t version;
	const char *node;
	const char *service;
	uint64_t flags;
	struct fi_info hints; /* with every attribute struct */
	struct fidfd_query query;
	bool type_fits[ARRAY_SIZE(types)];
	struct fidfd_local *locals;
	int local_count;
	struct fi_info **tail;
};

/* The addresses that the caller asks for, resolved in one family. */
struct addr_pair {
	struct fidfd_addr src; /* a wildcard if the caller named no host */
	struct fidfd_addr dest;
	bool has_dest;
	bool listen_any; /* the caller named a wildcard source, and no destination */
};

/*
 * Resolves the source or the destination: from node and service if @named, else
 * from @hint. Returns 1, 0 if neither gives an address, or an error.
 */
static int read_addr(struct fidfd_addr *addr, const struct search *s,
		     int family, bool named, const void *hint, size_t len)
{
	if (named && (s->node || s->service))
		return fidfd_addr_resolve(addr, s->node, s->service, family, s->flags) ?:
			       1;
	if (!hint)
		return 0;
	if (fidfd_addr_import(addr, hint, len)) {
		fidfd_explain("an address hint is no IP sockaddr\n");
		return -FI_EINVAL;
	}
	return fidfd_addr_family(addr) == family ? 1 : -FI_EADDRNOTAVAIL;
}

/* With a destination and no source host, the route to it picks the source. */
static int pair_resolve(struct addr_pair *pair, const struct search *s,
			int family)
{
	const struct fi_info *hints = &s->hints;
	bool source = s->flags & FI_SOURCE;
	struct fidfd_addr from;
	int has_src, ret;

	fidfd_addr_any(&pair->src, family);
	has_src = read_addr(&pair->src, s, family, source,
			    source ? NULL : hints->src_addr,
			    hints->src_addrlen);
	if (has_src < 0)
		return has_src;
	ret = read_addr(&pair->dest, s, family, !source, hints->dest_addr,
			hints->dest_addrlen);
	if (ret < 0)
		return ret;

	pair->has_dest = ret;
	pair->listen_any = has_src && !pair->has_dest &&
			   fidfd_addr_is_any(&pair->src);
	if (!pair->has_dest || !fidfd_addr_is_placeholder(&pair->src) ||
	    fidfd_addr_is_placeholder(&pair->dest))
		return 0;

	ret = fidfd_route_source(&pair->dest, &from);
	if (ret)
		fidfd_warn(FI_LOG_CORE, "no route to %s: %s\n",
			   fidfd_addr_print(&pair->dest).text,
			   fi_strerror(-ret));
	else
		fidfd_addr_set_host(&pair->src, &from);
	return ret;
}

static bool pair_fits(const struct addr_pair *pair,
		      const struct fidfd_local *local)
{
	if (!fidfd_addr_is_placeholder(&pair->src))
		return fidfd_addr_same_host(&pair->src, &local->addr);

	/* A link-local address means nothing to a peer without its scope. */
	return !fidfd_addr_is_link_local(&local->addr);
}

static bool domain_fits(const struct fi_domain_attr *attr,
			const struct fidfd_device_find *device)
{
	struct fidfd_object *open;

	if (attr->name && strcmp(attr->name, device->out_name)) {
		fidfd_explain("domain %s is not the wanted %s\n",
			      device->out_name, attr->name);
		return false;
	}
	if (!attr->domain)
		return true;
	open = fidfd_object_of(attr->domain, FI_CLASS_DOMAIN);
	return open && to_domain(open)->device.out_index == device->out_index;
}

static int fill_addrs(struct fi_info *info, const struct addr_pair *pair,
		      const struct fidfd_local *local)
{
	struct fidfd_addr src = pair->src, dest = pair->dest;
	int ret;

	/* Only a listener can be on all devices at once. */
	if (!pair->listen_any || info->ep_attr->type != FI_EP_MSG)
		fidfd_addr_set_host(&src, &local->addr);
	info->addr_format = fidfd_addr_format(&src);
	ret = fidfd_addr_dup(&src, &info->src_addr, &info->src_addrlen);
	if (ret || !pair->has_dest)
		return ret;

	if (fidfd_addr_is_placeholder(&dest))
		fidfd_addr_set_host(&dest, &local->addr);
	return fidfd_addr_dup(&dest, &info->dest_addr, &info->dest_addrlen);
}

static int add_entry(struct search *s, const struct fidfd_info *max,
		     const struct addr_pair *pair,
		     const struct fidfd_local *local, struct fid_nic *nic)
{
	struct fi_info *info = fi_allocinfo();
	int ret;

	if (!info)
		return -FI_ENOMEM;
	*s->tail = info;
	s->tail = &info->next;

	ret = fidfd_info_fill(max, s->version, &s->hints, info);
	if (ret)
		return ret;
	info->fabric_attr->fabric = s->hints.fabric_attr->fabric;
	info->fabric_attr->name = strdup(FIDFD_NAME);
	info->domain_attr->name = strdup(local->device.out_name);
	if (!info->fabric_attr->name || !info->domain_attr->name)
		return -FI_ENOMEM;
	return fill_addrs(info, pair, local) ?:
		       fi_control(&nic->fid, FI_DUP, &info->nic);
}

static int add_local(struct search *s, const struct addr_pair *pair,
		     const struct fidfd_local *local)
{
	struct fid_nic *nic = fidfd_nic_read(&local->device);
	struct fidfd_info max;
	int ret = 0;

	if (!nic)
		return -FI_ENOMEM;

	for (size_t i = 0; i < ARRAY_SIZE(types) && !ret; i++) {
		if (!s->type_fits[i])
			continue;
		if (!fidfd_info_init(&max, types[i], &s->query, &local->device,
				     &s->hints))
			fidfd_explain("%s has no datagrams\n",
				      local->device.out_name);
		else if (fidfd_info_meets(&max, &s->hints))
			ret = add_entry(s, &max, pair, local, nic);
	}
	fi_close(&nic->fid);
	return ret;
}

static void explain_pair(const struct addr_pair *pair, bool served)
{
	if (!served && !fidfd_addr_is_placeholder(&pair->src))
		fidfd_warn(
			FI_LOG_CORE,
			"the source %s is on no RDMA device: use the addresses of an interface that \"rdma link\" lists\n",
			fidfd_addr_print(&pair->src).text);
	if (served && (fidfd_addr_is_loopback(&pair->src) ||
		       (pair->has_dest && fidfd_addr_is_loopback(&pair->dest))))
		fidfd_warn(
			FI_LOG_CORE,
			"no RDMA device has a loopback address: using a device's own, which other nodes can reach\n");
}

/* Fails only for lack of memory: what does not fit adds nothing. */
static int add_family(struct search *s, int family)
{
	int wanted = fidfd_format_family(s->hints.addr_format);
	struct addr_pair pair = {};
	bool present = false, served = false;
	int ret;

	for (int i = 0; i < s->local_count; i++)
		present |= fidfd_addr_family(&s->locals[i].addr) == family;
	if (!present || (wanted && wanted != family))
		return 0;

	ret = pair_resolve(&pair, s, family);
	if (ret)
		return ret == -FI_ENOMEM ? ret : 0;

	for (int i = 0; i < s->local_count && !ret; i++) {
		const struct fidfd_local *local = &s->locals[i];

		if (fidfd_addr_family(&local->addr) != family ||
		    !pair_fits(&pair, local))
			continue;
		served = true;
		if (domain_fits(s->hints.domain_attr, &local->device))
			ret = add_local(s, &pair, local);
	}
	explain_pair(&pair, served);
	return ret;
}

/* Declines what no device could serve, before the costly look at the devices. */
static bool hints_can_fit(struct search *s)
{
	const struct fi_fabric_attr *fabric = s->hints.fabric_attr;
	enum fi_ep_type wanted = s->hints.ep_attr->type;
	bool exists = !wanted, any = false;
	struct fidfd_info max;
	char text[64];

	if (fidfd_format_family(s->hints.addr_format) < 0) {
		fidfd_explain("addresses are IP sockaddrs only\n");
		return false;
	}
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (!fidfd_info_init(&max, types[i], &s->query, NULL,
				     &s->hints))
			continue;
		exists |= types[i] == wanted;
		s->type_fits[i] = fidfd_info_meets(&max, &s->hints);
		any |= s->type_fits[i];
	}
	if (!exists)
		fidfd_explain("the module has no endpoints of type %s\n",
			      fi_tostr_r(text, sizeof(text), &wanted,
					 FI_TYPE_EP_TYPE));
	if (!any)
		return false;
	if (fabric->name && strcmp(fabric->name, FIDFD_NAME)) {
		fidfd_explain("the only fabric is %s, not %s\n", FIDFD_NAME,
			      fabric->name);
		return false;
	}
	return !fabric->fabric ||
	       fidfd_object_of(fabric->fabric, FI_CLASS_FABRIC);
}

static void explain_no_locals(int fabric_fd)
{
	struct fidfd_device_find device;

	if (fidfd_device_next(fabric_fd, 0, &device))
		fidfd_warn(
			FI_LOG_CORE,
			"there is no RDMA device: load the card's driver, or add Soft-RoCE with \"rdma link add rxe0 type rxe netdev NETDEV\"\n");
	else
		fidfd_warn(
			FI_LOG_CORE,
			"no RDMA device has an IP address: give one to the interface of %s, and bring it up\n",
			device.out_name);
}

static int search_locals(struct search *s, int fabric_fd)
{
	int ret;

	s->local_count = fidfd_locals_list(fabric_fd, &s->locals);
	if (s->local_count < 0)
		return s->local_count;
	if (!s->local_count)
		explain_no_locals(fabric_fd);

	ret = add_family(s, AF_INET) ?: add_family(s, AF_INET6);
	free(s->locals);
	return ret;
}

/**
 * fidfd_getinfo() - fi_getinfo()
 * @version: the program's API version
 * @node: a host, or NULL
 * @service: a port, or NULL
 * @flags: libfabric's flags
 * @hints: the program's, or NULL
 * @info: set to the list of entries
 *
 * Context: May block to resolve @node.
 * Return: 0, -FI_ENODATA with the reason in the log, or another negative errno.
 */
int fidfd_getinfo(uint32_t version, const char *node, const char *service,
		  uint64_t flags, const struct fi_info *hints,
		  struct fi_info **info)
{
	struct fi_info *list = NULL;
	struct search s = {
		.version = version,
		.node = node,
		.service = service,
		.flags = flags,
		.hints = fidfd_hints_complete(hints),
		.tail = &list,
	};
	int fd, ret = 0;

	fidfd_no_cancel();
	fd = fidfd_module_open(&s.query);
	if (fd < 0)
		return -FI_ENODATA;
	if (hints_can_fit(&s))
		ret = search_locals(&s, fd);
	close(fd);

	if (ret) {
		fi_freeinfo(list);
		return ret;
	}
	*info = list;
	return list ? 0 : -FI_ENODATA;
}
