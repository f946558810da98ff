// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The fault workers bring in the pages that a copy or a pin found missing, so
 * that progress never waits for a page. A fault on FUSE or NFS may never end,
 * so each domain has a separate pool of workers, and a worker in a fault holds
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

#include "compat.h"
#include "mm/fault.h"
#include "mm/owner.h"
#include "mm/ubuf.h"

#define FIDFD_FAULT_BATCH 32
#define FIDFD_OWNER_CHECK_PERIOD (HZ / 4)

/**
 * struct fidfd_fault_worker - one of a domain's workers; under the pool's lock
 * @job: takes one fault; has no worker until it is first needed
 * @pool: whose it is
 * @busy: @job is queued or running, and holds references to the pool's mem and
 *	workers
 * @task: the thread that runs it, for SIGKILL
 * @fault: what it is working for, unless that has been cancelled
 * @owner_work: checks periodically, during a fault, whether the owner has exited
 */
struct fidfd_fault_worker {
	struct fidfd_job job;
	struct fidfd_fault_pool *pool;
	bool busy;
	struct task_struct *task;
	struct fidfd_fault *fault;
	struct delayed_work owner_work;
};

/**
 * struct fidfd_fault_pool - one domain's faults
 * @mem: the domain's memory, with which this is freed
 * @source: where the workers come from
 * @lock: guards the rest, and every fault between start and done
 * @queue: faults that no worker has taken
 * @workers: the workers
 */
struct fidfd_fault_pool {
	struct fidfd_mem *mem;
	struct fidfd_workers *source;
	spinlock_t lock; /* see above */
	struct list_head queue;
	struct fidfd_fault_worker workers[FIDFD_MAX_FAULT_WORKERS];
};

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

	fidfd_mm_check_owner(worker->pool->mem);
	queue_delayed_work(fidfd_wq, &worker->owner_work,
			   FIDFD_OWNER_CHECK_PERIOD);
}

static int fidfd_fault_serve(struct fidfd_fault_worker *worker)
{
	struct fidfd_mem *mem = worker->pool->mem;
	struct fidfd_run run;
	int err = 0;
	bool write;

	if (!fidfd_mm_borrow(mem))
		return -EFAULT;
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

/* Serves the first fault in the queue. Returns true if the worker is still busy. */
static bool fidfd_fault_take_one(struct fidfd_fault_worker *worker)
{
	struct fidfd_fault_pool *pool = worker->pool;
	bool busy;
	int err;

	spin_lock(&pool->lock);
	worker->task = current;
	worker->fault = list_first_entry_or_null(&pool->queue,
						 struct fidfd_fault, node);
	if (worker->fault) {
		list_del_init(&worker->fault->node);
		spin_unlock(&pool->lock);
		err = fidfd_fault_serve(worker);
		spin_lock(&pool->lock);
		fidfd_fault_finish(worker, err);
	}
	busy = !list_empty(&pool->queue);
	worker->busy = busy;
	spin_unlock(&pool->lock);
	return busy;
}

static void fidfd_fault_job(struct fidfd_job *job)
{
	struct fidfd_fault_worker *worker =
		container_of(job, struct fidfd_fault_worker, job);
	struct fidfd_workers *source = worker->pool->source;
	bool held = try_module_get(THIS_MODULE);

	allow_kernel_signal(SIGKILL);
	if (fidfd_fault_take_one(worker)) {
		fidfd_job_queue(job);
	} else {
		fidfd_mem_put(worker->pool->mem);
		fidfd_workers_put(source);
	}
	/* Module exit waits for this thread to end. */
	if (held)
		module_put(THIS_MODULE);
}

static int fidfd_fault_worker_init(struct fidfd_fault_pool *pool, int index)
{
	struct fidfd_worker *thread =
		fidfd_worker_for_faults(pool->source, !index);
	struct fidfd_fault_worker *worker = &pool->workers[index];

	if (IS_ERR(thread))
		return PTR_ERR(thread);
	fidfd_job_init(&worker->job, thread, fidfd_fault_job);
	INIT_DELAYED_WORK(&worker->owner_work, fidfd_fault_check_owner);
	worker->pool = pool;
	return 0;
}

/* If there is no other worker to be had, a busy one comes to the fault later. */
static void fidfd_fault_pool_schedule(struct fidfd_fault_pool *pool)
{
	int i;

	lockdep_assert_held(&pool->lock);
	for (i = 0; i < FIDFD_MAX_FAULT_WORKERS; i++) {
		struct fidfd_fault_worker *worker = &pool->workers[i];

		if (worker->busy)
			continue;
		if (!worker->pool && fidfd_fault_worker_init(pool, i))
			return;
		worker->busy = true;
		refcount_inc(&pool->mem->refs);
		refcount_inc(&pool->source->refs);
		fidfd_job_queue(&worker->job);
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

/**
 * fidfd_fault_pool_create() - set mem->fault_pool, which kfree() undoes
 * @mem: a new domain's memory
 * @workers: the domain's workers
 *
 * Context: Process context. May sleep.
 * Return: 0, -ENOMEM, or -ENOSPC if the user has too many workers.
 */
int fidfd_fault_pool_create(struct fidfd_mem *mem,
			    struct fidfd_workers *workers)
{
	struct fidfd_fault_pool *pool =
		kzalloc(sizeof(*pool), GFP_KERNEL_ACCOUNT);
	int err;

	if (!pool)
		return -ENOMEM;
	pool->mem = mem;
	pool->source = workers;
	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->queue);
	err = fidfd_fault_worker_init(pool, 0);
	if (err)
		kfree(pool);
	else
		mem->fault_pool = pool;
	return err;
}
