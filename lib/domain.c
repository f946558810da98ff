// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A domain: one RDMA device or none, for one address space. It is the parent of
 * CQs, counters, address vectors, regions and endpoints, and its ops table
 * points to their open calls.
 */
#include "domain.h"
#include "endpoint.h"
#include "info.h"
#include "queue.h"

/**
 * fidfd_auth_key_set() - copy an authorization key
 * @key: filled in
 * @bytes: the key, or NULL to leave @key as it is
 * @len: its length
 *
 * Context: Takes no lock.
 * Return: 0, or -FI_EINVAL if it is too long.
 */
int fidfd_auth_key_set(struct fidfd_auth_key *key, const uint8_t *bytes,
		       size_t len)
{
	if (!bytes || !len)
		return 0;
	if (len > sizeof(key->bytes))
		return -FI_EINVAL;

	key->len = len;
	memcpy(key->bytes, bytes, len);
	return 0;
}

/**
 * fidfd_domain_has_device() - test whether a domain's device exists
 * @domain: the domain
 *
 * Context: Takes no lock.
 * Return: false if it never had one, or if that has been removed.
 */
bool fidfd_domain_has_device(const struct fidfd_domain *domain)
{
	struct fidfd_device_find device;

	return !fidfd_device_by_index(domain->fabric->obj.fd,
				      domain->device.out_index, &device);
}

/**
 * fidfd_domain_own_addr() - replace an address's IP by one of the domain
 * @domain: the domain
 * @addr: the address, which keeps its family and its port
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_domain_own_addr(struct fidfd_domain *domain, struct fidfd_addr *addr)
{
	if (!fidfd_addr_is_placeholder(&domain->addr) &&
	    fidfd_addr_family(&domain->addr) == fidfd_addr_family(addr))
		fidfd_addr_set_host(addr, &domain->addr);
	else if (domain->fabric->params.local &&
		 !fidfd_domain_has_device(domain))
		fidfd_addr_set_loopback(addr);
	else
		return fidfd_ifaddr_pick(domain->fabric->obj.fd,
					 domain->device.out_index, addr);
	return 0;
}

/**
 * fidfd_domain_this_node() - make a wildcard or loopback destination usable
 * @domain: the domain
 * @dest: the destination; any other kind is left as it is
 *
 * Both mean this node. The local transport takes a loopback address for that,
 * and a device takes only an address of its own.
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_domain_this_node(struct fidfd_domain *domain, struct fidfd_addr *dest)
{
	if (!fidfd_addr_is_placeholder(dest))
		return 0;
	if (!domain->fabric->params.local)
		return fidfd_domain_own_addr(domain, dest);
	if (fidfd_addr_is_any(dest))
		fidfd_addr_set_loopback(dest);
	return 0;
}

static int domain_bind(struct fidfd_object *obj, struct fidfd_object *eq,
		       uint64_t flags)
{
	struct fidfd_domain *domain = to_domain(obj);

	if (eq->fid.fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	if (flags & ~COMPAT_REG_MR)
		return -FI_EBADFLAGS;

	fidfd_object_replace(&domain->eq, eq);
	domain->async_mr = flags;
	return 0;
}

static int domain_stats(struct fidfd_object *obj, struct fi_fidfd_stats *stats)
{
	struct fidfd_domain_stats cmd = { .size = sizeof(cmd) };
	int ret;

	if (!stats)
		return -FI_EINVAL;
	ret = fidfd_call(obj->fd, FIDFD_DOMAIN_STATS, &cmd);
	if (ret)
		return ret;

	*stats = (struct fi_fidfd_stats){
		.cache_searches = cmd.out_cache_searches,
		.cache_hits = cmd.out_cache_hits,
		.cache_deletions = cmd.out_cache_deletions,
		.cache_entries = cmd.out_cache_entries,
		.pinned_bytes = cmd.out_pinned_bytes,
		.pinned_total = cmd.out_pinned_total,
		.faults = cmd.out_faults,
	};
	return 0;
}

static int domain_map_raw_key(struct fi_mr_map_raw *map)
{
	if (map->key_size != sizeof(*map->key))
		return -FI_EINVAL;
	memcpy(map->key, map->raw_key, sizeof(*map->key));
	return 0;
}

static int domain_control(struct fidfd_object *obj, int command, void *arg)
{
	switch (command) {
	case FI_QUEUE_WORK:
	case FI_CANCEL_WORK:
	case FI_FLUSH_WORK:
		return fidfd_work_control(to_domain(obj), command, arg);
	case FI_MAP_RAW_MR:
		return domain_map_raw_key(arg);
	case FI_UNMAP_KEY:
		return 0;
	case FI_FIDFD_DOMAIN_STATS:
		return domain_stats(obj, arg);
	default:
		return -FI_ENOSYS;
	}
}

static void domain_release(struct fidfd_object *obj)
{
	fidfd_object_put(to_domain(obj)->eq);
}

static const struct fidfd_class domain_class = {
	.bind = domain_bind,
	.control = domain_control,
	.release = domain_release,
};

static struct fi_ops_domain domain_ops = {
	.size = sizeof(struct fi_ops_domain),
	.av_open = fidfd_av_open,
	.cq_open = fidfd_cq_open,
	.endpoint = fidfd_ep_open,
	.scalable_ep = fidfd_scalable_open,
	.cntr_open = fidfd_cntr_open,
	.poll_open = fidfd_pollset_open,
	.stx_ctx = fidfd_shared_tx_open,
	.srx_ctx = fidfd_shared_rx_open,
	.query_atomic = fidfd_atomic_query,
	.query_collective = FIDFD_NOSYS,
};

/* The device is the one named, else the source address's. */
static int domain_find_device(struct fidfd_domain *domain,
			      const struct fi_info *info)
{
	const char *name = info->domain_attr->name;
	int fd = domain->fabric->obj.fd;

	if (fidfd_addr_import(&domain->addr, info->src_addr, info->src_addrlen))
		fidfd_addr_any(&domain->addr, domain->family);
	if (name)
		return fidfd_device_by_name(fd, name, &domain->device);
	if (!fidfd_addr_is_loopback(&domain->addr))
		return fidfd_device_by_addr(fd, &domain->addr, &domain->device);

	domain->device = fidfd_no_device;
	return 0;
}

/* Leaves *@number alone if the variable is not set. */
static int read_number(const char *name, const char *text, long least,
		       long most, uint32_t *number)
{
	char *end;
	long value;

	if (!text || !*text)
		return 0;
	value = strtol(text, &end, 10);
	if (*end || value < least || value > most) {
		fidfd_warn(FI_LOG_DOMAIN,
			   "FI_FIDFD_%s must be a number from %ld to %ld\n",
			   name, least, most);
		return -FI_EINVAL;
	}
	*number = value;
	return 0;
}

static int domain_set_eager_limit(const struct fidfd_fabric *fabric,
				  struct fidfd_domain_create *cmd)
{
	const char *text = fabric->params.eager_limit;

	/* As in the module's parameter, that is no limit but the default. */
	if (text && !strcmp(text, "0"))
		return 0;
	if (fabric->query.out_features & FIDFD_FEAT_EAGER_LIMIT)
		return read_number("EAGER_LIMIT", text, FIDFD_MIN_EAGER_LIMIT,
				   FIDFD_MAX_EAGER_LIMIT, &cmd->eager_limit);
	if (text)
		fidfd_warn(
			FI_LOG_DOMAIN,
			"the module is too old for FI_FIDFD_EAGER_LIMIT: ignored\n");
	return 0;
}

/* Fills in the part of @cmd that says how connections survive a failing link. */
static int domain_set_failover(const struct fidfd_domain *domain,
			       struct fidfd_domain_create *cmd,
			       struct fidfd_addr rails[FIDFD_MAX_RAILS])
{
	const struct fidfd_fabric *fabric = domain->fabric;
	const struct fidfd_params *params = &fabric->params;
	int count = 0;

	if (!(fabric->query.out_features & FIDFD_FEAT_RAILS)) {
		if (params->rails || params->peer_timeout)
			fidfd_warn(
				FI_LOG_DOMAIN,
				"the module is too old for FI_FIDFD_RAILS and FI_FIDFD_PEER_TIMEOUT: ignored\n");
		return 0;
	}
	if (read_number("PEER_TIMEOUT", params->peer_timeout, 1,
			FIDFD_MAX_PEER_TIMEOUT, &cmd->peer_timeout))
		return -FI_EINVAL;
	if (!fidfd_device_is_none(&domain->device))
		count = fidfd_rails_find(fabric->obj.fd, params->rails,
					 fidfd_addr_family(&domain->addr),
					 rails);
	if (count < 0)
		return count;
	cmd->rail_count = count;
	cmd->rails = count ? (uintptr_t)rails : 0;
	return 0;
}

static void domain_set_mr_mode(struct fidfd_domain *domain,
			       const struct fi_info *info)
{
	const struct fidfd_params *params = &domain->fabric->params;
	bool verbs = info->ep_attr &&
		     fidfd_protocol_is_verbs(info->ep_attr->protocol);
	int mode = info->domain_attr->mr_mode;

	domain->mr_mode = mode == COMPAT_MR_BASIC ? FIDFD_PINNED_MODES : mode;
	domain->pins = fidfd_mr_mode_can_pin(mode) &&
		       (verbs || params->hardware_rma ||
			fidfd_mr_mode_asks_to_pin(mode));
	domain->must_pin = domain->pins && verbs;
	if (params->hardware_rma && !domain->pins &&
	    info->caps & FIDFD_REMOTE_CAPS)
		fidfd_warn(
			FI_LOG_DOMAIN,
			"FI_FIDFD_RMA=hardware is ignored: the program does not accept FI_MR_ALLOCATED, FI_MR_PROV_KEY and FI_MR_VIRT_ADDR\n");
}

static int domain_init(struct fidfd_domain *domain, const struct fi_info *info)
{
	const struct fidfd_params *params = &domain->fabric->params;
	const struct fi_domain_attr *attr = info->domain_attr;
	struct fidfd_domain_create cmd = {
		.size = sizeof(cmd),
		.flags = params->local ? FIDFD_DOMAIN_LOCAL : 0,
		.cache_entries = MIN(params->cache_entries, UINT32_MAX),
		.cache_bytes = params->cache_bytes,
	};
	struct fidfd_addr rails[FIDFD_MAX_RAILS];
	int ret;

	domain->family = fidfd_format_family(info->addr_format);
	if (domain->family < 0)
		return -FI_EINVAL;
	domain_set_mr_mode(domain, info);
	if (domain->pins)
		cmd.flags |= FIDFD_DOMAIN_PINS_REGIONS;
	domain->av_type = attr->av_type ?: FI_AV_MAP;
	domain->tclass = attr->tclass;

	ret = fidfd_auth_key_set(&domain->auth_key, attr->auth_key,
				 attr->auth_key_size);
	if (ret)
		return ret;
	ret = domain_find_device(domain, info);
	if (ret)
		return ret;
	if (fidfd_device_is_none(&domain->device) && !params->local) {
		fidfd_warn(FI_LOG_DOMAIN,
			   "a domain needs a device: " FIDFD_LOCAL_OFF "\n");
		return -FI_ENODEV;
	}

	ret = domain_set_eager_limit(domain->fabric, &cmd);
	if (!ret)
		ret = domain_set_failover(domain, &cmd, rails);
	if (ret)
		return ret;
	cmd.device = domain->device.out_index;
	return fidfd_object_create(&domain->obj, domain->fabric->obj.fd,
				   FIDFD_DOMAIN_CREATE, &cmd);
}

/**
 * fidfd_domain_open() - fi_domain()
 * @fabric: the fabric
 * @info: from fi_getinfo()
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		      struct fid_domain **fid, void *context)
{
	struct fidfd_domain *domain;

	if (!info || !info->domain_attr)
		return -FI_EINVAL;

	domain = fidfd_object_alloc(sizeof(*domain), &domain_class,
				    FI_CLASS_DOMAIN, to_object(fabric),
				    context);
	if (!domain)
		return -FI_ENOMEM;

	domain->fabric = fidfd_object_fabric(&domain->obj);
	domain->obj.domain.ops = &domain_ops;
	domain->obj.domain.mr = &fidfd_mr_ops;
	return fidfd_object_finish(&domain->obj, domain_init(domain, info),
				   fid);
}
