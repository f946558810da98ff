// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The domain's fd: its ioctls, its hold on a device, and its shutdown when the
 * device or the owner's address space goes away. The structure itself is in
 * core/domain.h. This file also fills in the tables through which the lower
 * layers reach what lies above them.
 */
#include <linux/cred.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "conn/ticket.h"
#include "core/progress.h"
#include "ep/av.h"
#include "ep/domain.h"
#include "ep/file.h"
#include "ep/region.h"
#include "ep/show.h"
#include "mm/memory.h"
#include "proto/push.h"
#include "queues/queues.h"
#include "queues/task_work.h"
#include "queues/set.h"
#include "xprt/device.h"
#include "xprt/rails.h"
#include "xprt/registrar.h"

/**
 * struct fidfd_domain_fd - a domain, with the parts that only this file uses
 * @domain: the part that all layers see
 * @attachment: what domain.attachment points to
 * @shutdown_work: shuts it down when the address space goes, or its only transport
 * @evict_work: lets the device go, if the domain has the local transport or rails
 */
struct fidfd_domain_fd {
	struct fidfd_domain domain;
	struct fidfd_attachment attachment;
	struct work_struct shutdown_work;
	struct work_struct evict_work;
};

static struct fidfd_domain_fd *to_domain_fd(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_domain_fd, domain.obj);
}

static int fidfd_domain_charge(struct fidfd_obj *obj)
{
	return fidfd_device_charge(obj->domain->attachment, obj);
}

static void fidfd_domain_uncharge(struct fidfd_obj *obj)
{
	fidfd_device_uncharge(obj->domain->attachment, obj);
}

static const struct fidfd_domain_ops fidfd_domain_ops = {
	.charge = fidfd_domain_charge,
	.uncharge = fidfd_domain_uncharge,
};

/* Runs ready work in the owner's address space and memory cgroup. */
static void fidfd_domain_run_worker(struct fidfd_progress *progress)
{
	struct fidfd_mem *mem = progress->domain->mem;
	struct fidfd_mem_scope scope;

	fidfd_mem_enter(mem, &scope);
	fidfd_task_work_run_earlier(progress);
	fidfd_progress_run(progress);
	fidfd_mem_leave(mem, &scope);
}

static const struct fidfd_progress_ops fidfd_domain_progress_ops = {
	.show = fidfd_task_work_show,
	.call_reader = fidfd_task_work_call_reader,
	.remind_reader = fidfd_task_work_remind_reader,
	.sync_cq = fidfd_task_work_sync,
	.cq_cpu = fidfd_cq_cpu,
	.run_worker = fidfd_domain_run_worker,
};

/* The RDMA cgroup forgets a removed device, so call this before detaching. */
static void fidfd_domain_uncharge_all(struct fidfd_domain *domain)
{
	struct fidfd_obj *obj;

	list_for_each_entry(obj, &domain->objects, node)
		fidfd_domain_uncharge(obj);
	fidfd_domain_uncharge(&domain->obj);
}

static void fidfd_domain_hangup(struct fidfd_domain *domain, bool endpoints)
{
	struct fidfd_obj *obj;

	list_for_each_entry(obj, &domain->objects, node)
		if (obj->class->hangup && fidfd_obj_is_ep(obj) == endpoints)
			obj->class->hangup(obj);
}

/*
 * Endpoints are hung up first, so that the queues have every last completion
 * when their own turn comes. Only the first call does anything.
 */
static void fidfd_domain_shutdown(struct fidfd_obj *obj)
{
	struct fidfd_domain *domain = to_domain(obj);

	mutex_lock(&domain->lock);
	if (!domain->dead) {
		WRITE_ONCE(domain->dead, true);
		/* A throttled worker may hold a lock that hanging up needs. */
		if (domain->workers)
			fidfd_watch_end(&domain->workers->watch);
		fidfd_registrar_close(domain->registrar);
		fidfd_domain_hangup(domain, true);
		fidfd_domain_hangup(domain, false);
		/* The endpoints have released every chunk by now. */
		if (domain->mem)
			fidfd_mem_detach(domain->mem);
		fidfd_domain_uncharge_all(domain);
		fidfd_detach(domain->attachment);
	}
	mutex_unlock(&domain->lock);
}

static void fidfd_domain_shutdown_work(struct work_struct *work)
{
	struct fidfd_domain_fd *dfd =
		container_of(work, struct fidfd_domain_fd, shutdown_work);

	fidfd_domain_shutdown(&dfd->domain.obj);
	fidfd_obj_put(&dfd->domain.obj);
}

/* Each endpoint is evicted too, and closes its own context on the device. */
static void fidfd_domain_evict_work(struct work_struct *work)
{
	struct fidfd_domain_fd *dfd =
		container_of(work, struct fidfd_domain_fd, evict_work);
	struct fidfd_domain *domain = &dfd->domain;

	mutex_lock(&domain->lock);
	if (!domain->dead) {
		WRITE_ONCE(domain->device, FIDFD_DEVICE_NONE);
		fidfd_registrar_close(domain->registrar);
		if (domain->mem)
			fidfd_mem_lose_device(domain->mem);
		fidfd_domain_uncharge_all(domain);
		fidfd_detach(domain->attachment);
	}
	mutex_unlock(&domain->lock);
	fidfd_obj_put(&domain->obj);
}

/*
 * Called under a spinlock, on device removal or at the end of the address
 * space. Shutdown waits for both callers, so the reference that is dropped here
 * is never the last.
 */
static void fidfd_domain_queue_work(struct fidfd_domain *domain,
				    struct work_struct *work)
{
	fidfd_obj_get(&domain->obj);
	if (!queue_work(fidfd_close_wq, work))
		refcount_dec(&domain->obj.refs);
}

static void fidfd_domain_orphaned(void *arg)
{
	struct fidfd_domain *domain = arg;

	fidfd_domain_queue_work(domain,
				&to_domain_fd(&domain->obj)->shutdown_work);
}

static void fidfd_domain_evict(struct fidfd_attachment *att)
{
	struct fidfd_domain_fd *dfd =
		container_of(att, struct fidfd_domain_fd, attachment);
	bool lives_on = dfd->domain.local || dfd->domain.rails;

	fidfd_domain_queue_work(&dfd->domain, lives_on ? &dfd->evict_work :
							 &dfd->shutdown_work);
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
	FIDFD_IOCTL_OWNED(FIDFD_MR_CREATE, fidfd_mr_create, fidfd_mr_create),
	FIDFD_IOCTL(FIDFD_MR_PIN, fidfd_mr_create,
		    FIDFD_IOCTL_OWNER | FIDFD_IOCTL_OUT, fidfd_mr_pin),
	FIDFD_IOCTL_OWNED(FIDFD_MR_CLOSE, fidfd_mr_control, fidfd_mr_close),
	FIDFD_IOCTL_OWNED(FIDFD_MR_BIND, fidfd_mr_control, fidfd_mr_bind),
	FIDFD_IOCTL_OWNED(FIDFD_AV_INSERT, fidfd_av_io, fidfd_av_insert),
	FIDFD_IOCTL_OWNED(FIDFD_AV_REMOVE, fidfd_av_io, fidfd_av_remove),
	FIDFD_IOCTL_OWNED(FIDFD_AV_LOOKUP, fidfd_av_io, fidfd_av_lookup),
	FIDFD_IOCTL_OWNED(FIDFD_AV_INSERT_IDS, fidfd_av_io,
			  fidfd_av_insert_ids),
	FIDFD_IOCTL_OWNED(FIDFD_AV_SET_ID, fidfd_av_id, fidfd_av_set_id),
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
	if (domain->pins_regions && domain->registrar)
		fidfd_show(r, PINNED_REGIONS,
			   fidfd_registrar_regions(domain->registrar));
	fidfd_show(r, FAULTS, stats.out_faults);
	fidfd_show(r, WORKER_NS, fidfd_workers_ns(domain->workers));
	fidfd_rails_show(domain, r);
	fidfd_totals_show(domain, r);
}

/*
 * Regions and address vectors can be closed only through this fd, so they are
 * closed with it.
 */
static void fidfd_domain_release(struct fidfd_obj *obj)
{
	struct fidfd_domain *domain = to_domain(obj);

	if (domain->pins_regions)
		fidfd_registrar_close(domain->registrar);
	if (domain->mem)
		fidfd_region_close_all(domain);
	fidfd_av_close_all(domain);
}

static void fidfd_domain_free(struct fidfd_obj *obj)
{
	struct fidfd_domain *domain = to_domain(obj);

	if (domain->mem)
		fidfd_mem_destroy(domain->mem);
	if (domain->workers)
		fidfd_workers_put(domain->workers);
	fidfd_registrar_destroy(domain->registrar);
	fidfd_tickets_destroy(domain);
	kfree(domain->rails);
	xa_destroy(&domain->avs);
	free_cpumask_var(domain->cpus);
	put_pid(domain->pid);
	mmdrop(domain->mm);
	kfree(to_domain_fd(obj));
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

static void fidfd_domain_count_write(struct fidfd_obj *cntr)
{
	fidfd_cntr_count(fidfd_to_cntr(cntr), false);
}

static int fidfd_domain_attach(struct fidfd_domain *domain,
			       struct fidfd_mem_attr *attr)
{
	int err;

	domain->attachment->evict = fidfd_domain_evict;
	err = fidfd_attach(domain->attachment, domain->obj.fabric->net,
			   domain->device);
	if (err)
		return err;
	fidfd_device_mem_attr(domain->attachment, attr);
	return fidfd_registrar_create(domain) ?:
						fidfd_domain_charge(&domain->obj);
}

static int fidfd_domain_start(struct fidfd_domain *domain,
			      const struct fidfd_domain_create *cmd)
{
	struct fidfd_mem_attr attr = {
		.cache_entries = cmd->cache_entries,
		.cache_bytes = cmd->cache_bytes,
		.pins_regions = domain->pins_regions,
		.orphaned = fidfd_domain_orphaned,
		.arg = domain,
		.count_write = fidfd_domain_count_write,
	};
	struct fidfd_workers *workers;
	struct fidfd_mem *mem;
	int err;

	err = fidfd_domain_choose_cpus(domain);
	err = err ?: fidfd_rails_create(domain, cmd);
	if (!err && domain->had_device)
		err = fidfd_tickets_create(domain);
	if (!err && (domain->had_device || !domain->local))
		err = fidfd_domain_attach(domain, &attr);
	if (err)
		return err;
	workers = fidfd_workers_create(domain->obj.fabric->user->uid,
				       domain->cpus);
	if (IS_ERR(workers))
		return PTR_ERR(workers);
	domain->workers = workers;
	attr.workers = workers;
	mem = fidfd_mem_create(&attr);
	if (IS_ERR(mem))
		return PTR_ERR(mem);
	domain->mem = mem;
	return 0;
}

/**
 * fidfd_domain_create() - handle FIDFD_DOMAIN_CREATE
 * @fabric: the parent
 * @arg: a struct fidfd_domain_create
 *
 * The caller's address space becomes the domain's owner.
 *
 * Context: Process context. May sleep.
 * Return: the new fd, or a negative errno.
 */
long fidfd_domain_create(struct fidfd_obj *fabric, void *arg)
{
	const struct fidfd_domain_create *cmd = arg;
	struct fidfd_domain_fd *dfd;
	struct fidfd_domain *domain;
	int err;

	if ((cmd->flags & ~(FIDFD_DOMAIN_LOCAL | FIDFD_DOMAIN_PINS_REGIONS)) ||
	    cmd->reserved)
		return -EOPNOTSUPP;
	if (cmd->cache_entries > FIDFD_MAX_CACHE_ENTRIES ||
	    cmd->peer_timeout > FIDFD_MAX_PEER_TIMEOUT ||
	    !fidfd_eager_limit_is_valid(cmd->eager_limit))
		return -EINVAL;
	dfd = kzalloc(sizeof(*dfd), GFP_KERNEL_ACCOUNT);
	if (!dfd)
		return -ENOMEM;
	domain = &dfd->domain;
	err = fidfd_obj_init(&domain->obj, &fidfd_domain_class, fabric);
	if (err) {
		kfree(dfd);
		return err;
	}

	domain->obj.domain = domain;
	domain->ops = &fidfd_domain_ops;
	domain->progress_ops = &fidfd_domain_progress_ops;
	domain->attachment = &dfd->attachment;
	domain->mm = current->mm;
	mmgrab(domain->mm);
	domain->uid = current_euid();
	domain->pid = get_task_pid(current, PIDTYPE_TGID);
	domain->peer_timeout = cmd->peer_timeout;
	domain->eager_limit = cmd->eager_limit;
	domain->device = cmd->device;
	domain->had_device = cmd->device != FIDFD_DEVICE_NONE;
	domain->local = cmd->flags & FIDFD_DOMAIN_LOCAL;
	domain->pins_regions = cmd->flags & FIDFD_DOMAIN_PINS_REGIONS;
	mutex_init(&domain->totals.lock);
	INIT_LIST_HEAD(&domain->totals.endpoints);
	mutex_init(&domain->lock);
	INIT_LIST_HEAD(&domain->objects);
	INIT_WORK(&dfd->shutdown_work, fidfd_domain_shutdown_work);
	INIT_WORK(&dfd->evict_work, fidfd_domain_evict_work);
	xa_init_flags(&domain->avs, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);

	/*
	 * The device may be removed at once. The lock holds off the shutdown
	 * until the domain is complete.
	 */
	mutex_lock(&domain->lock);
	err = fidfd_domain_start(domain, cmd);
	mutex_unlock(&domain->lock);
	if (err) {
		fidfd_obj_abort(&domain->obj);
		return err;
	}
	return fidfd_obj_publish(&domain->obj);
}
