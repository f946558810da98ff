// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/cgroup_rdma.h>
#include <linux/cred.h>
#include <linux/sched/isolation.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <rdma/ib_verbs.h>

#include "ep/av.h"
#include "ep/endpoints.h"
#include "core/fidfd.h"
#include "mm/memory.h"
#include "queues/queues.h"

int fidfd_domain_cpu(const struct fidfd_domain *domain)
{
	unsigned int cpu = raw_smp_processor_id();

	if (cpumask_test_cpu(cpu, domain->cpus))
		return cpu;
	cpu = cpumask_any_and_distribute(domain->cpus, cpu_online_mask);
	return cpu < nr_cpu_ids ? cpu : WORK_CPU_UNBOUND;
}

static void fidfd_domain_choose_cpus(struct fidfd_domain *domain)
{
	const struct cpumask *shared = housekeeping_cpumask(HK_TYPE_DOMAIN);

	if (!cpumask_and(domain->cpus, current->cpus_ptr, shared))
		cpumask_copy(domain->cpus, shared);
}

#ifdef CONFIG_CGROUP_RDMA
/* A domain counts like a verbs context, and an endpoint like a verbs object. */
static enum rdmacg_resource_type fidfd_rdmacg_type(const struct fidfd_obj *obj)
{
	return obj == &obj->domain->obj ? RDMACG_RESOURCE_HCA_HANDLE :
					  RDMACG_RESOURCE_HCA_OBJECT;
}

static int fidfd_rdmacg_charge(struct fidfd_obj *obj)
{
	int err = rdmacg_try_charge(&obj->rdmacg,
				    &obj->domain->attachment.ibdev->cg_device,
				    fidfd_rdmacg_type(obj));

	return err == -EAGAIN ? -ENOSPC : err;
}

/* The cgroup forgets a device that has gone, so this precedes detaching. */
static void fidfd_rdmacg_uncharge(struct fidfd_obj *obj)
{
	if (obj->rdmacg)
		rdmacg_uncharge(obj->rdmacg,
				&obj->domain->attachment.ibdev->cg_device,
				fidfd_rdmacg_type(obj));
	obj->rdmacg = NULL;
}
#else
static int fidfd_rdmacg_charge(struct fidfd_obj *obj)
{
	return 0;
}

static void fidfd_rdmacg_uncharge(struct fidfd_obj *obj)
{
}
#endif

static bool fidfd_obj_is_ep(const struct fidfd_obj *obj)
{
	return obj->class->kind == FIDFD_KIND_EP;
}

int fidfd_domain_enlist(struct fidfd_obj *obj)
{
	struct fidfd_domain *domain = obj->domain;
	int err = 0;

	mutex_lock(&domain->lock);
	if (domain->dead)
		err = -ENODEV;
	else if (fidfd_obj_is_ep(obj))
		err = fidfd_rdmacg_charge(obj);
	if (!err)
		list_add_tail(&obj->node, &domain->objects);
	mutex_unlock(&domain->lock);
	return err;
}

void fidfd_domain_delist(struct fidfd_obj *obj)
{
	mutex_lock(&obj->domain->lock);
	fidfd_rdmacg_uncharge(obj);
	list_del_init(&obj->node);
	mutex_unlock(&obj->domain->lock);
}

static void fidfd_domain_uncharge(struct fidfd_domain *domain)
{
	struct fidfd_obj *obj;

	list_for_each_entry(obj, &domain->objects, node)
		fidfd_rdmacg_uncharge(obj);
	fidfd_rdmacg_uncharge(&domain->obj);
}

static void fidfd_domain_hangup(struct fidfd_domain *domain, bool endpoints)
{
	struct fidfd_obj *obj;

	list_for_each_entry(obj, &domain->objects, node)
		if (obj->class->hangup && fidfd_obj_is_ep(obj) == endpoints)
			obj->class->hangup(obj);
}

static void fidfd_domain_shutdown(struct fidfd_obj *obj)
{
	struct fidfd_domain *domain = to_domain(obj);

	mutex_lock(&domain->lock);
	if (!domain->dead) {
		WRITE_ONCE(domain->dead, true);
		fidfd_domain_hangup(domain, true);
		fidfd_domain_hangup(domain, false);
		/* The endpoints have released every piece by now. */
		if (domain->mem)
			fidfd_mem_detach(domain->mem);
		fidfd_domain_uncharge(domain);
		fidfd_detach(&domain->attachment);
	}
	mutex_unlock(&domain->lock);
}

static void fidfd_domain_shutdown_work(struct work_struct *work)
{
	struct fidfd_domain *domain =
		container_of(work, struct fidfd_domain, shutdown_work);

	fidfd_domain_shutdown(&domain->obj);
	fidfd_obj_put(&domain->obj);
}

/* Shutting down waits for both callers, so the reference is not the last. */
static void fidfd_domain_doom(void *arg)
{
	struct fidfd_domain *domain = arg;

	fidfd_obj_get(&domain->obj);
	if (!queue_work(fidfd_close_wq, &domain->shutdown_work))
		refcount_dec(&domain->obj.refs);
}

static void fidfd_domain_evict(struct fidfd_attachment *att)
{
	fidfd_domain_doom(container_of(att, struct fidfd_domain, attachment));
}

static long fidfd_domain_stats(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_domain_stats *cmd = arg;

	if (cmd->flags)
		return -EOPNOTSUPP;
	fidfd_mem_stats(to_domain(obj)->mem, cmd);
	return 0;
}

static const struct fidfd_ioctl fidfd_domain_ioctls[] = {
	FIDFD_IOCTL_OWNED(FIDFD_MR_CREATE, fidfd_mr_create,
			  fidfd_region_create),
	FIDFD_IOCTL_OWNED(FIDFD_MR_CLOSE, fidfd_mr_control, fidfd_region_close),
	FIDFD_IOCTL_OWNED(FIDFD_MR_BIND, fidfd_mr_control, fidfd_region_bind),
	FIDFD_IOCTL_OWNED(FIDFD_AV_INSERT, fidfd_av_io, fidfd_av_insert),
	FIDFD_IOCTL_OWNED(FIDFD_AV_REMOVE, fidfd_av_io, fidfd_av_remove),
	FIDFD_IOCTL_OWNED(FIDFD_AV_LOOKUP, fidfd_av_io, fidfd_av_lookup),
	FIDFD_IOCTL_OWNED(FIDFD_AV_CREATE, fidfd_av_create, fidfd_av_create),
	FIDFD_IOCTL_OWNED(FIDFD_AV_CLOSE, fidfd_av_close, fidfd_av_close),
	FIDFD_IOCTL_OWNED(FIDFD_EP_CREATE, fidfd_ep_create, fidfd_ep_create),
	FIDFD_IOCTL_OWNED(FIDFD_CQ_CREATE, fidfd_cq_create, fidfd_cq_create),
	FIDFD_IOCTL_OWNED(FIDFD_WORK_CANCEL, fidfd_work_cancel,
			  fidfd_work_cancel),
	FIDFD_IOCTL_NOARG(FIDFD_CNTR_CREATE, FIDFD_IOCTL_OWNER,
			  fidfd_cntr_create),
	FIDFD_IOCTL_NOARG(FIDFD_POLLSET_CREATE, FIDFD_IOCTL_OWNER,
			  fidfd_pollset_create),
	FIDFD_IOCTL(FIDFD_DOMAIN_STATS, fidfd_domain_stats, FIDFD_IOCTL_OUT,
		    fidfd_domain_stats),
	{}
};

static void fidfd_domain_show(struct fidfd_obj *obj, struct fidfd_report *r)
{
	struct fidfd_domain *domain = to_domain(obj);
	struct fidfd_domain_stats stats = {};

	fidfd_mem_stats(domain->mem, &stats);
	fidfd_show(r, DEAD, READ_ONCE(domain->dead));
	fidfd_show(r, PINNED_BYTES, stats.out_pinned_bytes);
	fidfd_show(r, CACHE_ENTRIES, stats.out_cache_entries);
	fidfd_show(r, FAULTS, stats.out_faults);
	fidfd_show(r, WORKER_NS, fidfd_mem_worker_ns(domain->mem));
	fidfd_totals_show(domain, r);
}

/* Handles can only be closed through this fd, so they go with it. */
static void fidfd_domain_release(struct fidfd_obj *obj)
{
	struct fidfd_domain *domain = to_domain(obj);

	if (domain->mem)
		fidfd_region_close_all(domain);
	fidfd_av_close_all(domain);
}

static void fidfd_domain_free(struct fidfd_obj *obj)
{
	struct fidfd_domain *domain = to_domain(obj);

	if (domain->mem)
		fidfd_mem_destroy(domain->mem);
	xa_destroy(&domain->avs);
	free_cpumask_var(domain->cpus);
	put_pid(domain->pid);
	mmdrop(domain->mm);
	kfree(domain);
}

static const struct fidfd_class fidfd_domain_class = {
	.kind = FIDFD_KIND_DOMAIN,
	.name = "[fidfd-domain]",
	.ioctls = fidfd_domain_ioctls,
	.show = fidfd_domain_show,
	.show_parts = fidfd_av_show_all,
	.retire = fidfd_domain_shutdown,
	.release = fidfd_domain_release,
	.free = fidfd_domain_free,
};

static int fidfd_domain_attach(struct fidfd_domain *domain,
			       const struct fidfd_domain_create *cmd)
{
	struct fidfd_mem_attr attr = {
		.cache_entries = cmd->cache_entries,
		.cache_bytes = cmd->cache_bytes,
		.orphaned = fidfd_domain_doom,
		.arg = domain,
	};
	struct fidfd_mem *mem;
	int err;

	if (!zalloc_cpumask_var(&domain->cpus, GFP_KERNEL_ACCOUNT))
		return -ENOMEM;
	fidfd_domain_choose_cpus(domain);

	domain->attachment.evict = fidfd_domain_evict;
	err = fidfd_attach(&domain->attachment, domain->obj.fabric->net,
			   cmd->device);
	err = err ?: fidfd_rdmacg_charge(&domain->obj);
	if (err)
		return err;
	attr.ibdev = domain->attachment.ibdev;
	mem = fidfd_mem_create(&attr);
	if (IS_ERR(mem))
		return PTR_ERR(mem);
	domain->mem = mem;
	return 0;
}

long fidfd_domain_create(struct fidfd_obj *fabric, void *arg)
{
	const struct fidfd_domain_create *cmd = arg;
	struct fidfd_domain *domain;
	int err;

	if (cmd->flags)
		return -EOPNOTSUPP;
	if (cmd->cache_entries > FIDFD_MAX_CACHE_ENTRIES)
		return -EINVAL;
	domain = kzalloc(sizeof(*domain), GFP_KERNEL_ACCOUNT);
	if (!domain)
		return -ENOMEM;
	err = fidfd_obj_init(&domain->obj, &fidfd_domain_class, fabric);
	if (err) {
		kfree(domain);
		return err;
	}

	domain->obj.domain = domain;
	domain->mm = current->mm;
	mmgrab(domain->mm);
	domain->uid = current_euid();
	domain->pid = get_task_pid(current, PIDTYPE_TGID);
	domain->device = cmd->device;
	mutex_init(&domain->totals.lock);
	INIT_LIST_HEAD(&domain->totals.endpoints);
	mutex_init(&domain->lock);
	INIT_LIST_HEAD(&domain->objects);
	INIT_WORK(&domain->shutdown_work, fidfd_domain_shutdown_work);
	xa_init_flags(&domain->avs, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);

	/* The device may be evicting us before the rest is in place. */
	mutex_lock(&domain->lock);
	err = fidfd_domain_attach(domain, cmd);
	mutex_unlock(&domain->lock);
	if (err) {
		fidfd_obj_abort(&domain->obj);
		return err;
	}
	return fidfd_obj_publish(&domain->obj);
}
