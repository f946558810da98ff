// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* fi_getinfo(): one entry for each fitting local address and endpoint type. */
#include <unistd.h>

#include "domain.h"
#include "offer.h"

static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM };

struct search {
	uint32_t version;
	const char *node;
	const char *service;
	uint64_t flags;
	const struct fi_info *hints;
	struct fidfd_query query;
	bool type_fits[ARRAY_SIZE(types)];
	struct fidfd_local *locals;
	int local_count;
	struct fi_info **tail;
};

/* What the caller's addresses come to in one family. */
struct path {
	struct fidfd_addr src; /* a wildcard if the caller named no host */
	struct fidfd_addr dest;
	bool has_dest;
	bool listen_any;
};

static int hinted_addr(struct fidfd_addr *addr, const void *hint, size_t len,
		       int family)
{
	if (fidfd_addr_import(addr, hint, len)) {
		fidfd_info(FI_LOG_CORE, "an address hint is no IP sockaddr\n");
		return -FI_EINVAL;
	}
	return fidfd_addr_family(addr) == family ? 0 : -FI_EADDRNOTAVAIL;
}

static int path_read_source(struct path *path, const struct search *s,
			    int family)
{
	const struct fi_info *hints = s->hints;
	int ret;

	fidfd_addr_any(&path->src, family);
	if (s->flags & FI_SOURCE && (s->node || s->service))
		ret = fidfd_addr_resolve(&path->src, s->node, s->service,
					 family, s->flags);
	else if (!(s->flags & FI_SOURCE) && hints && hints->src_addr)
		ret = hinted_addr(&path->src, hints->src_addr,
				  hints->src_addrlen, family);
	else
		return 0;

	path->listen_any = fidfd_addr_is_any(&path->src);
	return ret;
}

static int path_read_dest(struct path *path, const struct search *s, int family)
{
	const struct fi_info *hints = s->hints;

	path->has_dest = true;
	if (!(s->flags & FI_SOURCE) && (s->node || s->service))
		return fidfd_addr_resolve(&path->dest, s->node, s->service,
					  family, s->flags);
	if (hints && hints->dest_addr)
		return hinted_addr(&path->dest, hints->dest_addr,
				   hints->dest_addrlen, family);
	path->has_dest = false;
	return 0;
}

static int path_route(struct path *path)
{
	char text[FIDFD_ADDR_STRLEN];
	struct fidfd_addr from;
	int ret;

	if (!path->has_dest)
		return 0;
	path->listen_any = false;
	if (!fidfd_addr_is_placeholder(&path->src) ||
	    fidfd_addr_is_placeholder(&path->dest))
		return 0;

	ret = fidfd_route_source(&path->dest, &from);
	if (ret) {
		fidfd_addr_print(&path->dest, text, sizeof(text));
		fidfd_warn(FI_LOG_CORE, "no route to %s: %s\n", text,
			   fi_strerror(-ret));
		return ret;
	}
	fidfd_addr_set_host(&path->src, &from);
	return 0;
}

static bool path_fits(const struct path *path, const struct fidfd_local *local)
{
	if (!fidfd_addr_is_placeholder(&path->src))
		return fidfd_addr_same_host(&path->src, &local->addr);

	/* A link-local address means nothing to a peer without its scope. */
	return !fidfd_addr_is_link_local(&local->addr);
}

static bool domain_fits(const struct fi_info *hints,
			const struct fidfd_device_find *device)
{
	const struct fi_domain_attr *attr = hints ? hints->domain_attr : NULL;
	struct fidfd_object *open;

	if (!attr)
		return true;
	if (attr->name && strcmp(attr->name, device->out_name)) {
		fidfd_info(FI_LOG_CORE, "domain %s is not the wanted %s\n",
			   device->out_name, attr->name);
		return false;
	}
	if (!attr->domain)
		return true;
	open = fidfd_object_of(attr->domain, FI_CLASS_DOMAIN);
	return open && to_domain(open)->device.out_index == device->out_index;
}

static bool fabric_fits(const struct fi_info *hints)
{
	const struct fi_fabric_attr *attr = hints ? hints->fabric_attr : NULL;

	if (!attr)
		return true;
	if (attr->name && strcmp(attr->name, FIDFD_NAME)) {
		fidfd_info(FI_LOG_CORE, "the only fabric is %s, not %s\n",
			   FIDFD_NAME, attr->name);
		return false;
	}
	return !attr->fabric || fidfd_object_of(attr->fabric, FI_CLASS_FABRIC);
}

static int fill_addrs(struct fi_info *info, const struct path *path,
		      const struct fidfd_local *local)
{
	struct fidfd_addr src = path->src, dest = path->dest;
	int ret;

	/* Only a listener can be on all devices at once. */
	if (!path->listen_any || info->ep_attr->type != FI_EP_MSG)
		fidfd_addr_set_host(&src, &local->addr);
	info->addr_format = fidfd_addr_format(&src);
	ret = fidfd_addr_dup(&src, &info->src_addr, &info->src_addrlen);
	if (ret || !path->has_dest)
		return ret;

	if (fidfd_addr_is_placeholder(&dest))
		fidfd_addr_set_host(&dest, &local->addr);
	return fidfd_addr_dup(&dest, &info->dest_addr, &info->dest_addrlen);
}

static int add_entry(struct search *s, const struct fidfd_offer *offer,
		     const struct path *path, const struct fidfd_local *local,
		     struct fid_nic *nic)
{
	struct fi_info *info = fi_allocinfo();
	int ret;

	if (!info)
		return -FI_ENOMEM;
	*s->tail = info;
	s->tail = &info->next;

	ret = fidfd_offer_fill(offer, s->version, s->hints, info);
	if (ret)
		return ret;
	if (s->hints && s->hints->fabric_attr)
		info->fabric_attr->fabric = s->hints->fabric_attr->fabric;
	info->fabric_attr->name = strdup(FIDFD_NAME);
	info->domain_attr->name = strdup(local->device.out_name);
	if (!info->fabric_attr->name || !info->domain_attr->name)
		return -FI_ENOMEM;
	return fill_addrs(info, path, local) ?:
		       fi_control(&nic->fid, FI_DUP, &info->nic);
}

static int add_local(struct search *s, const struct path *path,
		     const struct fidfd_local *local)
{
	struct fid_nic *nic = fidfd_nic_read(&local->device);
	struct fidfd_offer offer;
	int ret = 0;

	if (!nic)
		return -FI_ENOMEM;

	for (size_t i = 0; i < ARRAY_SIZE(types) && !ret; i++) {
		if (!s->type_fits[i])
			continue;
		if (!fidfd_offer_init(&offer, types[i], &s->query,
				      &local->device, s->hints))
			fidfd_info(FI_LOG_CORE, "%s has no datagrams\n",
				   local->device.out_name);
		else if (fidfd_offer_meets(&offer, s->hints))
			ret = add_entry(s, &offer, path, local, nic);
	}
	fi_close(&nic->fid);
	return ret;
}

static void explain_path(const struct path *path, bool served)
{
	char text[FIDFD_ADDR_STRLEN];

	if (!served && !fidfd_addr_is_placeholder(&path->src)) {
		fidfd_addr_print(&path->src, text, sizeof(text));
		fidfd_warn(
			FI_LOG_CORE,
			"the source %s is on no RDMA device: use the addresses of an interface that \"rdma link\" lists\n",
			text);
	}
	if (served && (fidfd_addr_is_loopback(&path->src) ||
		       (path->has_dest && fidfd_addr_is_loopback(&path->dest))))
		fidfd_warn(
			FI_LOG_CORE,
			"no RDMA device has a loopback address: using a device's own, which other nodes can reach\n");
}

static bool has_family(const struct search *s, int family)
{
	for (int i = 0; i < s->local_count; i++)
		if (fidfd_addr_family(&s->locals[i].addr) == family)
			return true;
	return false;
}

/* Fails only for lack of memory: what does not fit adds nothing. */
static int add_family(struct search *s, int family)
{
	int wanted = fidfd_format_family(s->hints ? s->hints->addr_format : 0);
	struct path path = {};
	bool served = false;
	int ret;

	if ((wanted && wanted != family) || !has_family(s, family))
		return 0;

	ret = path_read_source(&path, s, family)       ?:
		      path_read_dest(&path, s, family) ?:
							 path_route(&path);
	if (ret)
		return ret == -FI_ENOMEM ? ret : 0;

	for (int i = 0; i < s->local_count && !ret; i++) {
		const struct fidfd_local *local = &s->locals[i];

		if (fidfd_addr_family(&local->addr) != family ||
		    !path_fits(&path, local))
			continue;
		served = true;
		if (domain_fits(s->hints, &local->device))
			ret = add_local(s, &path, local);
	}
	explain_path(&path, served);
	return ret;
}

static bool type_is_offered(const struct search *s)
{
	const struct fi_ep_attr *attr = s->hints ? s->hints->ep_attr : NULL;
	struct fidfd_offer offer;
	char text[64];

	if (!attr || !attr->type ||
	    fidfd_offer_init(&offer, attr->type, &s->query, NULL, NULL))
		return true;
	fidfd_info(FI_LOG_CORE, "the module has no endpoints of type %s\n",
		   fi_tostr_r(text, sizeof(text), &attr->type,
			      FI_TYPE_EP_TYPE));
	return false;
}

/* Turns most misfits away before the costly look at the devices. */
static bool hints_can_fit(struct search *s)
{
	struct fidfd_offer offer;
	bool any = false;

	if (s->hints && fidfd_format_family(s->hints->addr_format) < 0) {
		fidfd_info(FI_LOG_CORE, "addresses are IP sockaddrs only\n");
		return false;
	}
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		s->type_fits[i] = fidfd_offer_init(&offer, types[i], &s->query,
						   NULL, s->hints) &&
				  fidfd_offer_meets(&offer, s->hints);
		any |= s->type_fits[i];
	}
	return type_is_offered(s) && any && fabric_fits(s->hints);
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
		.hints = hints,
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
