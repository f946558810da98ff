// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The fault workers bring in the pages that a copy or a pin found missing, so
 * that progress never waits for a page. A fault on FUSE or NFS may never end,
 * so each user has a separate pool of workers, and a worker in a fault holds
 * only memory and a module reference. Cancelling sends the worker SIGKILL,
 * which ends the wait as it would for a process. If the file system ignores the
 * signal, nobody waits for the worker.
 */
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "mm/fault.h"
#include "mm/owner.h"
#include "mm/ubuf.h"

#define FIDFD_FAULT_BATCH 32
#define FIDFD_OWNER_CHECK_PERIOD (HZ / 4)

/**
 * struct fidfd_fault_worker - one of a user's workers; under the pool's lock
 * @work: runs it
 * @pool: whose it is
 * @busy: @work is queued or running
 * @task: the thread that runs it, for SIGKILL
 * @fault: what it is working for, unless that has been cancelled
 * @mem: whose address space it has borrowed; not under the lock
 * @owner_work: checks periodically, during a fault, whether the owner has exited
 */
struct fidfd_fault_worker {
	struct work_struct work;
	struct fidfd_fault_pool *pool;
	bool busy;
	struct task_struct *task;
	struct fidfd_fault *fault;
	struct fidfd_mem *mem;
	struct delayed_work owner_work;
};

/**
 * struct fidfd_fault_pool - one user's faults
 * @node: in fidfd_fault_pools
 * @refs: one for each domain and each busy worker
 * @uid: the user
 * @lock: guards the rest, and every fault between start and done
 * @queue: faults that no worker has taken
 * @workers: the workers
 */
struct fidfd_fault_pool {
	struct list_head node;
	refcount_t refs;
	kuid_t uid;
	spinlock_t lock; /* see above */
	struct list_head queue;
	struct fidfd_fault_worker workers[FIDFD_MAX_FAULT_WORKERS];
};

static struct workqueue_struct *fidfd_fault_wq;
static LIST_HEAD(fidfd_fault_pools);
static DEFINE_SPINLOCK(fidfd_fault_pools_lock); /* guards the list */

/*
 * A page that fork() left shared is readable, but cannot be pinned without a
 * fault until it is exclusive to the owner. A brief read-only pin makes it so,
 * and does not copy file pages as a write fault would.
 */
static void fidfd_unshare(unsigned long addr, u32 count)
{
	struct page *pages[FIDFD_FAULT_BATCH];
	long pinned = pin_user_pages_unlocked(addr, count, pages, 0);

	if (pinned > 0)
		unpin_user_pages(pages, pinned);
}

/*
 * Takes real faults. get_user_pages() would not do: it leaves a NUMA hinting
 * entry in place, on which a copy would fail again, and it refuses memory that
 * has no struct page, which a copy can use.
 */
static int fidfd_touch(unsigned long addr, u32 count, bool write)
{
	bool unlocked;
	int err = 0;
	u32 i;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	for (i = 0; i < count && !err; i++)
		err = fixup_user_fault(current->mm, addr + i * PAGE_SIZE,
				       write ? FAULT_FLAG_WRITE : 0, &unlocked);
	mmap_read_unlock(current->mm);
	if (!err && !write)
		fidfd_unshare(addr, count);
	return err;
}

static int fidfd_fault_in(const struct fidfd_run *run, bool write)
{
	unsigned long addr = run->addr & PAGE_MASK;
	u32 left = PFN_UP(offset_in_page(run->addr) + run->len);
	int err = 0;

	if (!access_ok((void __user *)run->addr, run->len))
		return -EFAULT;
	while (left && !err) {
		u32 count = min_t(u32, left, FIDFD_FAULT_BATCH);

		err = fidfd_touch(addr, count, write);
		addr += count * PAGE_SIZE;
		left -= count;
		cond_resched();
	}
	return !err || err == -ENOMEM ? err : -EFAULT;
}

/*
 * Takes the next run to fault in; returns false if there is none. The fault and
 * its buffer may be freed once it is cancelled, so they are read only under the
 * pool's lock.
 */
static bool fidfd_fault_next_run(struct fidfd_fault_worker *worker,
				 struct fidfd_run *run, bool *write)
{
	struct fidfd_fault *fault;

	run->len = 0;
	spin_lock(&worker->pool->lock);
	fault = worker->fault;
	if (fault && fault->len) {
		*run = fidfd_ubuf_run(fault->ubuf, fault->offset, fault->len);
		*write = fault->write;
		fault->offset += run->len;
		fault->len -= run->len;
	}
	spin_unlock(&worker->pool->lock);
	return run->len;
}

static void fidfd_fault_check_owner(struct work_struct *work)
{
	struct fidfd_fault_worker *worker =
		container_of(work, struct fidfd_fault_worker, owner_work.work);

	fidfd_mm_check_owner(worker->mem);
	queue_delayed_work(fidfd_wq, &worker->owner_work,
			   FIDFD_OWNER_CHECK_PERIOD);
}

static int fidfd_fault_serve(struct fidfd_fault_worker *worker,
			     struct fidfd_mem *mem)
{
	struct fidfd_run run;
	int err = 0;
	bool write;

	if (!fidfd_mm_borrow(mem))
		return -EFAULT;
	worker->mem = mem;
	queue_delayed_work(fidfd_wq, &worker->owner_work,
			   FIDFD_OWNER_CHECK_PERIOD);

	kthread_use_mm(mem->mm);
	while (!err && fidfd_fault_next_run(worker, &run, &write))
		err = fidfd_fault_in(&run, write);
	kthread_unuse_mm(mem->mm);

	cancel_delayed_work_sync(&worker->owner_work);
	fidfd_mm_return(mem);
	return err;
}

static void fidfd_fault_finish(struct fidfd_fault_worker *worker, int err)
{
	struct fidfd_fault *fault = worker->fault;

	lockdep_assert_held(&worker->pool->lock);
	if (!fault) {
		/* It was cancelled: discard the SIGKILL. */
		flush_signals(current);
		return;
	}
	worker->fault = NULL;
	atomic_inc(&fault->mem->faults_done);
	fault->mem = NULL;
	fault->done(fault, err);
}

static void fidfd_fault_drain(struct fidfd_fault_worker *worker)
{
	struct fidfd_fault_pool *pool = worker->pool;

	spin_lock(&pool->lock);
	worker->task = current;
	while (!list_empty(&pool->queue)) {
		struct fidfd_stopwatch watch;
		struct fidfd_mem *mem;
		int err;

		fidfd_stopwatch_start(&watch);
		worker->fault = list_first_entry(&pool->queue,
						 struct fidfd_fault, node);
		list_del_init(&worker->fault->node);
		mem = worker->fault->mem;
		refcount_inc(&mem->refs);
		spin_unlock(&pool->lock);

		err = fidfd_fault_serve(worker, mem);
		fidfd_mem_bill(mem, &watch);
		fidfd_mem_put(mem);

		spin_lock(&pool->lock);
		fidfd_fault_finish(worker, err);
	}
	worker->busy = false;
	spin_unlock(&pool->lock);
}

static void fidfd_fault_work(struct work_struct *work)
{
	struct fidfd_fault_worker *worker =
		container_of(work, struct fidfd_fault_worker, work);
	bool held = try_module_get(THIS_MODULE);

	allow_kernel_signal(SIGKILL);
	fidfd_fault_drain(worker);
	disallow_signal(SIGKILL);
	fidfd_fault_pool_put(worker->pool);
	/* Module exit destroys the workqueue, and so waits for this return. */
	if (held)
		module_put(THIS_MODULE);
}

static void fidfd_fault_pool_schedule(struct fidfd_fault_pool *pool)
{
	int i;

	lockdep_assert_held(&pool->lock);
	for (i = 0; i < FIDFD_MAX_FAULT_WORKERS; i++) {
		if (pool->workers[i].busy)
			continue;
		pool->workers[i].busy = true;
		refcount_inc(&pool->refs);
		/* Progress runs on the owner's CPUs, so stay on this one. */
		queue_work(fidfd_fault_wq, &pool->workers[i].work);
		return;
	}
}

/**
 * fidfd_fault_start() - have a worker fault a range in
 * @mem: the domain's memory
 * @fault: the request, with its done callback set
 * @ubuf: the user buffer; must last until @fault is done or cancelled
 * @offset: where the range starts in @ubuf
 * @len: length of the range, which lies within @ubuf
 * @write: whether the pages will be written
 *
 * When the pages are present, so that a copy or a pin can be tried again, or on
 * failure, the worker calls @fault->done. It moves no data, so teardown need
 * not wait for it.
 *
 * Context: Process context. Does not sleep. Takes the pool's lock.
 */
void fidfd_fault_start(struct fidfd_mem *mem, struct fidfd_fault *fault,
		       const struct fidfd_ubuf *ubuf, u64 offset, u32 len,
		       bool write)
{
	struct fidfd_fault_pool *pool = mem->fault_pool;

	atomic64_inc(&mem->faults);
	spin_lock(&pool->lock);
	fault->mem = mem;
	fault->ubuf = ubuf;
	fault->offset = offset;
	fault->len = len;
	fault->write = write;
	list_add_tail(&fault->node, &pool->queue);
	fidfd_fault_pool_schedule(pool);
	spin_unlock(&pool->lock);
}

/**
 * fidfd_fault_cancel() - withdraw a request, without waiting for its worker
 * @mem: the domain's memory
 * @fault: the request; harmless if it is zeroed or done
 *
 * Afterwards its callback is not running and will not be called. This must
 * precede freeing @fault.
 *
 * Context: Process context. Does not sleep. Takes the pool's lock.
 */
void fidfd_fault_cancel(struct fidfd_mem *mem, struct fidfd_fault *fault)
{
	struct fidfd_fault_pool *pool = mem->fault_pool;
	int i;

	spin_lock(&pool->lock);
	if (fault->mem) {
		fault->mem = NULL;
		list_del_init(&fault->node);
		for (i = 0; i < FIDFD_MAX_FAULT_WORKERS; i++) {
			if (pool->workers[i].fault != fault)
				continue;
			pool->workers[i].fault = NULL;
			send_sig(SIGKILL, pool->workers[i].task, true);
		}
	}
	spin_unlock(&pool->lock);
}

static struct fidfd_fault_pool *fidfd_fault_pool_alloc(kuid_t uid)
{
	struct fidfd_fault_pool *pool;
	int i;

	pool = kzalloc(sizeof(*pool), GFP_KERNEL_ACCOUNT);
	if (!pool)
		return NULL;
	refcount_set(&pool->refs, 1);
	pool->uid = uid;
	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->queue);
	for (i = 0; i < FIDFD_MAX_FAULT_WORKERS; i++) {
		INIT_WORK(&pool->workers[i].work, fidfd_fault_work);
		INIT_DELAYED_WORK(&pool->workers[i].owner_work,
				  fidfd_fault_check_owner);
		pool->workers[i].pool = pool;
	}
	return pool;
}

/**
 * fidfd_fault_pool_get() - find or create a user's pool of fault workers
 * @uid: the user
 *
 * Context: Process context. May sleep.
 * Return: the pool, with a reference, or NULL if memory is short.
 */
struct fidfd_fault_pool *fidfd_fault_pool_get(kuid_t uid)
{
	struct fidfd_fault_pool *pool, *fresh = fidfd_fault_pool_alloc(uid);

	if (!fresh)
		return NULL;
	spin_lock(&fidfd_fault_pools_lock);
	list_for_each_entry(pool, &fidfd_fault_pools, node) {
		if (uid_eq(pool->uid, uid)) {
			refcount_inc(&pool->refs);
			spin_unlock(&fidfd_fault_pools_lock);
			kfree(fresh);
			return pool;
		}
	}
	list_add(&fresh->node, &fidfd_fault_pools);
	spin_unlock(&fidfd_fault_pools_lock);
	return fresh;
}

/**
 * fidfd_fault_pool_put() - drop a reference to a pool
 * @pool: the pool
 *
 * Context: Process context. Does not sleep. Takes fidfd_fault_pools_lock.
 */
void fidfd_fault_pool_put(struct fidfd_fault_pool *pool)
{
	spin_lock(&fidfd_fault_pools_lock);
	if (refcount_dec_and_test(&pool->refs)) {
		list_del(&pool->node);
		kfree(pool);
	}
	spin_unlock(&fidfd_fault_pools_lock);
}

/**
 * fidfd_fault_init() - create the fault workers' workqueue
 *
 * Context: Module load.
 * Return: 0 or -ENOMEM.
 */
int fidfd_fault_init(void)
{
	fidfd_fault_wq =
		alloc_workqueue("fidfd_fault", WQ_CPU_INTENSIVE, WQ_MAX_ACTIVE);
	return fidfd_fault_wq ? 0 : -ENOMEM;
}

/**
 * fidfd_fault_exit() - undo fidfd_fault_init()
 *
 * Context: Process context. Waits for the workers to return.
 */
void fidfd_fault_exit(void)
{
	destroy_workqueue(fidfd_fault_wq);
}
