// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * fi_getinfo(). Resolves the caller's addresses, and makes one entry for each
 * endpoint type and each address of a device (device.c) that fits, and for the
 * domain "local" where that is safe. info.c checks the other hints, and fills
 * in the attributes.
 */
#include <unistd.h>

#include "domain.h"
#include "info.h"

static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM };
static const int families[] = { AF_INET, AF_INET6 };

struct search {
	uint32_t version;
	const char *node;
	const char *service;
	uint64_t flags;
	struct fi_info hints; /* with every attribute struct */
	struct fidfd_query query;
	struct fidfd_params params; /* only those that discovery needs */
	bool type_fits[ARRAY_SIZE(types)];
	struct fidfd_ifaddr *ifaddrs;
	int ifaddr_count;
	bool has_rdma; /* a device has an address that needs no scope */
	struct fi_info **tail;
};

/* The addresses that the caller asks for, resolved in one family. */
struct addr_pair {
	struct fidfd_addr src; /* a wildcard if the caller named no host */
	struct fidfd_addr dest; /* likewise */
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

static int pair_resolve(struct addr_pair *pair, const struct search *s,
			int family)
{
	const struct fi_info *hints = &s->hints;
	bool source = s->flags & FI_SOURCE;
	int has_src, ret;

	fidfd_addr_any(&pair->src, family);
	pair->dest = pair->src;
	has_src = read_addr(&pair->src, s, family, source,
			    source ? NULL : hints->src_addr,
			    hints->src_addrlen);
	if (has_src < 0)
		return has_src;
	ret = read_addr(&pair->dest, s, family, !source, hints->dest_addr,
			hints->dest_addrlen);
	if (ret < 0)
		return ret;

	/* For a service alone the resolver says loopback; the caller did not. */
	if (!source && !s->node && s->service) {
		struct fidfd_addr any;

		fidfd_addr_any(&any, family);
		fidfd_addr_set_host(&pair->dest, &any);
	}
	pair->has_dest = ret;
	pair->listen_any = has_src && !pair->has_dest &&
			   fidfd_addr_is_any(&pair->src);
	return 0;
}

static bool pair_names_loopback(const struct addr_pair *pair)
{
	return fidfd_addr_is_loopback(&pair->src) ||
	       fidfd_addr_is_loopback(&pair->dest);
}

static const struct fidfd_ifaddr *ifaddr_find(const struct search *s,
					      const struct fidfd_addr *addr)
{
	for (int i = 0; i < s->ifaddr_count; i++)
		if (fidfd_addr_same_host(addr, &s->ifaddrs[i].addr))
			return &s->ifaddrs[i];
	return NULL;
}

/* True for an address of this node that no RDMA device has. */
static bool lacks_device(const struct search *s, const struct fidfd_addr *addr)
{
	const struct fidfd_ifaddr *ifaddr = ifaddr_find(s, addr);

	return ifaddr && fidfd_device_is_none(&ifaddr->device);
}

static bool dest_is_far(const struct search *s, const struct addr_pair *pair)
{
	return pair->has_dest && !fidfd_addr_is_placeholder(&pair->dest) &&
	       !ifaddr_find(s, &pair->dest);
}

static bool domain_is_named(const struct search *s)
{
	return s->hints.domain_attr->name || s->hints.domain_attr->domain;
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

/* An entry must not tell of addresses and keys that its open domain does not use. */
static bool regions_fit(const struct fi_domain_attr *attr,
			const struct fidfd_info *max)
{
	struct fidfd_object *open =
		attr->domain ? fidfd_object_of(attr->domain, FI_CLASS_DOMAIN) :
			       NULL;

	if (!open || to_domain(open)->pins == !!max->domain.mr_mode)
		return true;
	fidfd_explain("the open domain has another mr_mode\n");
	return false;
}

/* @ifaddr supplies the source's host, where the caller named none. */
static int fill_addrs(const struct search *s, struct fi_info *info,
		      const struct addr_pair *pair,
		      const struct fidfd_ifaddr *ifaddr)
{
	struct fidfd_addr src = pair->src, dest = pair->dest;
	int ret;

	/* Only a listener can be on all addresses at once. */
	if (!fidfd_addr_is_loopback(&src) &&
	    (!pair->listen_any || info->ep_attr->type != FI_EP_MSG))
		fidfd_addr_set_host(&src, &ifaddr->addr);
	info->addr_format = fidfd_addr_format(&src);
	ret = fidfd_addr_dup(&src, &info->src_addr, &info->src_addrlen);
	if (ret || !pair->has_dest)
		return ret;

	/* As fidfd_domain_this_node() does. */
	if ((!s->params.local ||
	     fidfd_protocol_is_verbs(info->ep_attr->protocol)) &&
	    fidfd_addr_is_placeholder(&dest))
		fidfd_addr_set_host(&dest, &ifaddr->addr);
	else if (fidfd_addr_is_any(&dest))
		fidfd_addr_set_loopback(&dest);
	return fidfd_addr_dup(&dest, &info->dest_addr, &info->dest_addrlen);
}

static int add_entry(struct search *s, const struct fidfd_info *max,
		     const struct addr_pair *pair,
		     const struct fidfd_ifaddr *ifaddr, struct fid_nic *nic)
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
	if (fidfd_device_is_none(&ifaddr->device) ||
	    fidfd_addr_is_loopback(&pair->src))
		fidfd_info_drop_remote(info);
	info->fabric_attr->fabric = s->hints.fabric_attr->fabric;
	info->fabric_attr->name = strdup(FIDFD_NAME);
	info->domain_attr->name = strdup(ifaddr->device.out_name);
	if (!info->fabric_attr->name || !info->domain_attr->name)
		return -FI_ENOMEM;
	return fill_addrs(s, info, pair, ifaddr) ?:
		       fi_control(&nic->fid, FI_DUP, &info->nic);
}

static int add_types(struct search *s, const struct addr_pair *pair,
		     const struct fidfd_ifaddr *ifaddr)
{
	struct fid_nic *nic = fidfd_nic_read(&ifaddr->device);
	struct fidfd_info max;
	int ret = 0;

	if (!nic)
		return -FI_ENOMEM;

	for (size_t i = 0; i < ARRAY_SIZE(types) && !ret; i++) {
		if (!s->type_fits[i])
			continue;
		if (!fidfd_info_init(&max, types[i], &s->query, &s->params,
				     &ifaddr->device, &s->hints))
			fidfd_explain("%s has no %s\n", ifaddr->device.out_name,
				      types[i] == FI_EP_DGRAM ?
					      "datagrams" :
					      "verbs protocol");
		else if (fidfd_protocol_is_verbs(max.ep.protocol) &&
			 fidfd_addr_is_loopback(&pair->src))
			fidfd_explain(
				"the verbs protocol has no loopback source\n");
		else if (fidfd_info_meets(&max, &s->hints) &&
			 regions_fit(s->hints.domain_attr, &max))
			ret = add_entry(s, &max, pair, ifaddr, nic);
	}
	fi_close(&nic->fid);
	return ret;
}

/* Finds the host that a device must have: @src stays a placeholder for any. */
static bool device_source(const struct search *s, const struct addr_pair *pair,
			  struct fidfd_addr *src)
{
	int ret;

	*src = pair->src;
	/* A device adds nothing to a loopback name, but its domain may have one. */
	if (fidfd_addr_is_loopback(src))
		return domain_is_named(s);
	if (!fidfd_addr_is_any(src) || !pair->has_dest ||
	    fidfd_addr_is_placeholder(&pair->dest))
		return true;
	/* Any domain reaches this address, which no device's route leads to. */
	if (s->params.local && lacks_device(s, &pair->dest))
		return domain_is_named(s) ||
		       fidfd_caps_named(&s->hints) & FI_REMOTE_COMM;

	ret = fidfd_route_source(&pair->dest, src);
	if (ret)
		fidfd_warn(FI_LOG_CORE, "no route to %s: %s\n",
			   fidfd_addr_print(&pair->dest).text,
			   fi_strerror(-ret));
	return !ret;
}

static bool source_fits(const struct fidfd_addr *src,
			const struct fidfd_ifaddr *ifaddr)
{
	if (fidfd_device_is_none(&ifaddr->device) ||
	    fidfd_addr_family(src) != fidfd_addr_family(&ifaddr->addr))
		return false;
	if (!fidfd_addr_is_placeholder(src))
		return fidfd_addr_same_host(src, &ifaddr->addr);

	/* A link-local address means nothing to a peer without its scope. */
	return !fidfd_addr_is_link_local(&ifaddr->addr);
}

static int add_devices(struct search *s, const struct addr_pair *pair)
{
	struct fidfd_addr src;
	bool served = false;
	int ret = 0;

	if (s->params.one_node || !device_source(s, pair, &src))
		return 0;

	for (int i = 0; i < s->ifaddr_count && !ret; i++) {
		const struct fidfd_ifaddr *ifaddr = &s->ifaddrs[i];

		if (!source_fits(&src, ifaddr))
			continue;
		served = true;
		/* An MPI would spread its ranks' names over networks that do not meet. */
		if (fidfd_addr_is_placeholder(&src) && !domain_is_named(s) &&
		    s->query.out_features & FIDFD_FEAT_RAILS &&
		    fidfd_rails_is_later(s->params.rails, s->ifaddrs, ifaddr))
			continue;
		if (domain_fits(s->hints.domain_attr, &ifaddr->device))
			ret = add_types(s, pair, ifaddr);
	}

	if (!served && s->has_rdma && !fidfd_addr_is_placeholder(&src))
		fidfd_warn(
			FI_LOG_CORE,
			"the source %s is on no RDMA device: use the addresses of an interface that \"rdma link\" lists\n",
			fidfd_addr_print(&src).text);
	if (served && !s->params.local && fidfd_addr_is_loopback(&pair->dest))
		fidfd_warn(
			FI_LOG_CORE,
			"no RDMA device has a loopback address: sending to a device's own\n");
	return ret;
}

/*
 * A job that spans nodes must not get the local domain by accident. So there
 * must be no other, or a sign that the caller means to stay on this node.
 */
static bool local_is_wanted(const struct search *s,
			    const struct addr_pair *pair)
{
	uint64_t reach = fidfd_caps_named(&s->hints) &
			 (FI_LOCAL_COMM | FI_REMOTE_COMM);

	if (!s->params.local ||
	    !domain_fits(s->hints.domain_attr, &fidfd_no_device))
		return false;
	return !s->has_rdma || s->params.one_node || domain_is_named(s) ||
	       reach == FI_LOCAL_COMM || pair_names_loopback(pair) ||
	       (pair->has_dest && lacks_device(s, &pair->dest));
}

static bool local_reaches(const struct search *s, const struct addr_pair *pair)
{
	if (dest_is_far(s, pair)) {
		fidfd_warn(
			FI_LOG_CORE,
			"the domain \"local\" cannot reach %s: another node takes an RDMA device\n",
			fidfd_addr_print(&pair->dest).text);
		return false;
	}
	if (s->params.several_nodes && !s->has_rdma &&
	    !pair_names_loopback(pair)) {
		fidfd_warn(
			FI_LOG_CORE,
			"the job spans nodes, which takes an RDMA device on each\n");
		return false;
	}
	if (fidfd_caps_named(&s->hints) & FI_REMOTE_COMM &&
	    !s->params.one_node && !pair_names_loopback(pair)) {
		fidfd_warn(
			FI_LOG_CORE,
			"the domain \"local\" has no FI_REMOTE_COMM: if the whole job is on this node, set FI_FIDFD_ONE_NODE=1\n");
		return false;
	}
	return true;
}

static int add_local(struct search *s, const struct addr_pair *pair)
{
	struct fidfd_ifaddr local = { pair->src, fidfd_no_device };
	const struct fidfd_ifaddr *own;

	if (!local_is_wanted(s, pair) || !local_reaches(s, pair))
		return 0;

	/* A node with 127.0.0.1 has all of 127.0.0.0/8. */
	if (fidfd_addr_is_placeholder(&local.addr))
		fidfd_addr_set_loopback(&local.addr);
	own = ifaddr_find(s, &local.addr);
	if (own) {
		local.addr = own->addr;
		return add_types(s, pair, &local);
	}

	/* Many nodes have no IPv6, on purpose. */
	if (fidfd_addr_family(&local.addr) == AF_INET6 &&
	    fidfd_addr_is_any(&pair->src) && !pair->has_dest)
		fidfd_explain("this node has no address ::1\n");
	else
		fidfd_warn(FI_LOG_CORE, "this node has no address %s%s\n",
			   fidfd_addr_print(&local.addr).text,
			   fidfd_addr_is_loopback(&local.addr) ?
				   ": run \"ip link set lo up\"" :
				   "");
	return 0;
}

/*
 * Whoever names only a loopback destination gets a loopback source first, as
 * with a socket, unless the hints say that other nodes will follow.
 */
static bool local_leads(const struct search *s, const struct addr_pair *pair)
{
	return fidfd_addr_is_any(&pair->src) &&
	       fidfd_addr_is_loopback(&pair->dest) &&
	       !(fidfd_caps_named(&s->hints) & FI_REMOTE_COMM);
}

static bool loopback_source_fits(const struct search *s,
				 const struct addr_pair *pair)
{
	if (!fidfd_addr_is_loopback(&pair->src))
		return true;
	if (!s->params.local)
		fidfd_warn(FI_LOG_CORE, FIDFD_NO_LOOPBACK,
			   fidfd_addr_print(&pair->src).text);
	else if (dest_is_far(s, pair))
		fidfd_warn(
			FI_LOG_CORE,
			"a loopback source cannot reach %s, which is on another node\n",
			fidfd_addr_print(&pair->dest).text);
	else
		return true;
	return false;
}

static bool family_fits(const struct search *s, int family)
{
	int wanted = fidfd_format_family(s->hints.addr_format);

	if (wanted && wanted != family)
		return false;
	for (int i = 0; i < s->ifaddr_count; i++)
		if (fidfd_addr_family(&s->ifaddrs[i].addr) == family)
			return true;

	/* If lo is down, add_local() has advice to give. */
	return s->params.local && (family == AF_INET || !s->ifaddr_count);
}

/* Fails only for lack of memory: what does not fit adds nothing. */
static int add_families(struct search *s)
{
	struct addr_pair pairs[ARRAY_SIZE(families)] = {}, *pair;
	struct addr_pair *end = pairs;
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		if (!family_fits(s, families[i]))
			continue;
		ret = pair_resolve(end, s, families[i]);
		if (ret == -FI_ENOMEM)
			return ret;
		end += !ret && loopback_source_fits(s, end);
	}

	ret = 0;
	for (pair = pairs; pair < end && !ret; pair++)
		ret = local_leads(s, pair) ? add_local(s, pair) : 0;
	for (pair = pairs; pair < end && !ret; pair++)
		ret = add_devices(s, pair);
	for (pair = pairs; pair < end && !ret; pair++)
		ret = local_leads(s, pair) ? 0 : add_local(s, pair);
	return ret;
}

/* The hints that later APIs have added, of which we can meet none. */
static bool later_hints_fit(uint32_t version, const struct fi_info *hints)
{
	const struct compat_domain_tail *tail;

	if (version < FI_VERSION(1, 20) || !hints || !hints->domain_attr)
		return true;
	tail = (const void *)&hints->domain_attr->tclass;
	if (tail->max_ep_auth_key)
		fidfd_explain("no max_ep_auth_key: an endpoint has one key\n");
	else if (version >= FI_VERSION(2, 0) && tail->max_group_id)
		fidfd_explain("no max_group_id: there are no peer groups\n");
	else
		return true;
	return false;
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
		if (!fidfd_info_init(&max, types[i], &s->query, &s->params,
				     NULL, &s->hints))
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

static void explain_no_rdma(int fabric_fd)
{
	struct fidfd_device_find device;

	if (fidfd_device_next(fabric_fd, 0, &device))
		fidfd_warn(
			FI_LOG_CORE,
			"there is no RDMA device: load the card's driver, or add Soft-RoCE with \"rdma link add rxe0 type rxe netdev NETDEV\"\n");
	else
		fidfd_warn(
			FI_LOG_CORE,
			"no RDMA device has an IP address: on a host, give one to the interface of %s, and bring it up; a container needs the host's network, a macvlan link on that interface, or a device moved in\n",
			device.out_name);
}

static int search_node(struct search *s, int fabric_fd)
{
	int ret;

	s->ifaddr_count = fidfd_ifaddrs_list(fabric_fd, &s->ifaddrs);
	if (s->ifaddr_count < 0)
		return s->ifaddr_count;
	for (int i = 0; i < s->ifaddr_count; i++)
		s->has_rdma |= !fidfd_device_is_none(&s->ifaddrs[i].device) &&
			       !fidfd_addr_is_link_local(&s->ifaddrs[i].addr);
	if (!s->has_rdma && s->params.one_node_if_no_device && s->params.local)
		s->params.one_node = true;
	if (!s->has_rdma && !s->params.one_node)
		explain_no_rdma(fabric_fd);

	ret = add_families(s);
	free(s->ifaddrs);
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
	if (!later_hints_fit(version, hints))
		return -FI_ENODATA;
	fd = fidfd_module_open(&s.query);
	if (fd < 0)
		return -FI_ENODATA;
	if (!fidfd_params_read_early(&s.params, &s.query) && hints_can_fit(&s))
		ret = search_node(&s, fd);
	close(fd);

	if (ret) {
		fi_freeinfo(list);
		return ret;
	}
	*info = list;
	return list ? 0 : -FI_ENODATA;
}
