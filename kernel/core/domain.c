// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What every layer needs of a domain: the CPUs on which its work runs, and the
 * list of its objects. The domain's fd is in ep/domain.c.
 */
#include <linux/sched/isolation.h>

#include "compat.h"
#include "core/domain.h"

/**
 * fidfd_domain_cpu() - choose a CPU for a domain's work
 * @domain: the domain
 *
 * Context: Any context.
 * Return: this CPU if it is one of the domain's; else another that is, and is
 * online; else WORK_CPU_UNBOUND.
 */
int fidfd_domain_cpu(const struct fidfd_domain *domain)
{
	unsigned int cpu = raw_smp_processor_id();

	if (cpumask_test_cpu(cpu, domain->cpus))
		return cpu;
	cpu = cpumask_any_and_distribute(domain->cpus, cpu_online_mask);
	return cpu < nr_cpu_ids ? cpu : WORK_CPU_UNBOUND;
}

/**
 * fidfd_domain_choose_cpus() - allocate and fill in domain->cpus
 * @domain: a new domain; whoever frees it frees the mask
 *
 * The mask is the caller's affinity without isolated CPUs or, if that leaves
 * none, every CPU that is not isolated.
 *
 * Context: Process context. May sleep.
 * Return: 0 or a negative errno.
 */
int fidfd_domain_choose_cpus(struct fidfd_domain *domain)
{
	const struct cpumask *shared = housekeeping_cpumask(HK_TYPE_DOMAIN);

	if (!zalloc_cpumask_var(&domain->cpus, GFP_KERNEL_ACCOUNT))
		return -ENOMEM;
	if (!cpumask_and(domain->cpus, current->cpus_ptr, shared))
		cpumask_copy(domain->cpus, shared);
	return 0;
}

/**
 * fidfd_domain_add_obj() - add an object to its domain's list
 * @obj: the object
 *
 * From then on a shutdown hangs it up. An endpoint is also charged to the RDMA
 * cgroup.
 *
 * Context: Takes the domain's lock.
 * Return: 0, -ENODEV if the domain is dead, or the error from charging.
 */
int fidfd_domain_add_obj(struct fidfd_obj *obj)
{
	struct fidfd_domain *domain = obj->domain;
	int err = 0;

	mutex_lock(&domain->lock);
	if (domain->dead)
		err = -ENODEV;
	else if (fidfd_obj_is_ep(obj))
		err = domain->ops->charge(obj);
	if (!err)
		list_add_tail(&obj->node, &domain->objects);
	mutex_unlock(&domain->lock);
	return err;
}

/**
 * fidfd_domain_del_obj() - undo fidfd_domain_add_obj(), if it was called
 * @obj: the object
 *
 * Context: Takes the domain's lock.
 */
void fidfd_domain_del_obj(struct fidfd_obj *obj)
{
	mutex_lock(&obj->domain->lock);
	obj->domain->ops->uncharge(obj);
	obj->domain->past_calls += atomic64_read(&obj->calls);
	list_del_init(&obj->node);
	mutex_unlock(&obj->domain->lock);
}

/**
 * fidfd_domain_calls() - count the system calls on a domain's objects
 * @domain: the domain
 *
 * Context: Takes the domain's lock.
 * Return: the sum over all that it has had, without the domain's own fd.
 */
u64 fidfd_domain_calls(struct fidfd_domain *domain)
{
	struct fidfd_obj *obj;
	u64 calls;

	mutex_lock(&domain->lock);
	calls = domain->past_calls;
	list_for_each_entry(obj, &domain->objects, node)
		calls += atomic64_read(&obj->calls);
	mutex_unlock(&domain->lock);
	return calls;
}
