// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A domain's rails. A rail is known by its address, since a device that is removed
 * and added again has another index.
 */
#include <linux/moduleparam.h>
#include <linux/slab.h>
#include <linux/topology.h>

#include "core/addr.h"
#include "xprt/device.h"
#include "xprt/rails.h"

/* The provider reads this, since it is what finds the devices' addresses. */
static char rails[FIDFD_MAX_RAILS * FIDFD_NAME_LEN];
module_param_string(rails, rails, sizeof(rails), 0644);
MODULE_PARM_DESC(rails, "The default of FI_FIDFD_RAILS: dev1,dev2 or all");

static int fidfd_rail_distance(const struct fidfd_domain *domain, int node)
{
	int cpu, least = INT_MAX;

	if (node == NUMA_NO_NODE)
		return LOCAL_DISTANCE;
	for_each_cpu(cpu, domain->cpus)
		least = min(least, node_distance(cpu_to_node(cpu), node));
	return least;
}

static int fidfd_rails_add(struct fidfd_domain *domain, struct fidfd_rails *set,
			   const struct fidfd_addr __user *from)
{
	struct fidfd_rail *rail = &set->at[set->count];
	struct fidfd_port port;
	int err;

	if (copy_from_user(&rail->addr, from, sizeof(rail->addr)))
		return -EFAULT;
	if (rail->addr.reserved)
		return -EOPNOTSUPP;
	if (rail->addr.port || rail->addr.scope ||
	    fidfd_addr_is_any_or_loopback(&rail->addr) ||
	    fidfd_rails_find(set, &rail->addr))
		return -EINVAL;

	err = fidfd_port_find(domain->obj.fabric->net, &rail->addr,
			      &domain->obj, &port);
	if (err)
		return err == -ENOMEM ? err : 0;
	rail->distance = fidfd_rail_distance(domain, port.node);
	set->count++;
	return 0;
}

/**
 * fidfd_rails_create() - set domain->rails, if the creator has named any
 * @domain: a new domain, with its CPUs; whoever frees it frees the rails
 * @cmd: the creator's command
 *
 * Context: The creator's thread.
 * Return: 0 or a negative errno.
 */
int fidfd_rails_create(struct fidfd_domain *domain,
		       const struct fidfd_domain_create *cmd)
{
	const struct fidfd_addr __user *from = u64_to_user_ptr(cmd->rails);
	struct fidfd_rails *set;
	int err = 0;
	u32 i;

	if (!cmd->rail_count)
		return cmd->rails ? -EINVAL : 0;
	if (cmd->rail_count > FIDFD_MAX_RAILS || !domain->had_device)
		return -EINVAL;
	set = kzalloc(sizeof(*set), GFP_KERNEL_ACCOUNT);
	if (!set)
		return -ENOMEM;
	for (i = 0; i < cmd->rail_count && !err; i++)
		err = fidfd_rails_add(domain, set, from + i);
	if (err || !set->count)
		kfree(set);
	else
		domain->rails = set;
	return err;
}

/**
 * fidfd_rails_find() - find the rail that has an IP address
 * @set: a domain's rails, or NULL
 * @addr: the address, whose port is ignored
 *
 * Context: Any context.
 * Return: the rail, or NULL.
 */
const struct fidfd_rail *fidfd_rails_find(const struct fidfd_rails *set,
					  const struct fidfd_addr *addr)
{
	u32 i;

	for (i = 0; set && i < set->count; i++)
		if (fidfd_addr_same_ip(&set->at[i].addr, addr))
			return &set->at[i];
	return NULL;
}

/**
 * fidfd_rails_alike() - check whether two addresses are on equally fast ports
 * @domain: a domain of this node
 * @a: one of the node's addresses
 * @b: another
 *
 * Context: May sleep.
 * Return: true if so.
 */
bool fidfd_rails_alike(const struct fidfd_domain *domain,
		       const struct fidfd_addr *a, const struct fidfd_addr *b)
{
	struct net *net = domain->obj.fabric->net;
	struct fidfd_port one, other;

	return !fidfd_port_find(net, a, NULL, &one) &&
	       !fidfd_port_find(net, b, NULL, &other) &&
	       one.speed == other.speed;
}

/**
 * fidfd_rails_show() - report a domain's rails, and whether each can be used now
 * @domain: the domain
 * @r: the report
 *
 * Context: May sleep.
 */
void fidfd_rails_show(const struct fidfd_domain *domain, struct fidfd_report *r)
{
	const struct fidfd_rails *set = domain->rails;
	struct nlattr *nest;
	u32 i;

	for (i = 0; set && i < set->count; i++) {
		struct fidfd_port port = { .down = true };

		nest = fidfd_nest_begin(r, FIDFD_A_RAIL);
		if (!nest)
			return;
		if (!fidfd_port_find(domain->obj.fabric->net, &set->at[i].addr,
				     NULL, &port))
			fidfd_show(r, DEVICE, port.device);
		fidfd_show_addr(r, LOCAL, &set->at[i].addr);
		fidfd_show(r, STATE,
			   port.down ? FIDFD_STATE_DOWN : FIDFD_STATE_READY);
		fidfd_nest_end(r, nest);
	}
}
