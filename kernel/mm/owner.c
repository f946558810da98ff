// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Acting for a domain's owner. A worker borrows the owner's address space and
 * memory cgroup. Pins and pending faults may outlive the domain, so each holds a
 * reference that is dropped here.
 */
#include <linux/kthread.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "core/workqueue.h"
#include "mm/owner.h"

/**
 * fidfd_mem_put() - drop a reference, and free @mem with the last
 * @mem: the domain's memory
 *
 * Context: Process context, with no spinlock held.
 */
void fidfd_mem_put(struct fidfd_mem *mem)
{
	if (!refcount_dec_and_test(&mem->refs))
		return;
	mmu_notifier_put(&mem->space->notifier);
	xa_destroy(&mem->misses);
	kfree(mem->fault_pool);
	mem_cgroup_put(mem->memcg);
	mmdrop(mem->mm);
	kfree(mem);
}

/**
 * fidfd_space_end() - tell every domain of an address space that it has ended
 * @space: the address space
 *
 * Context: Takes the space's lock.
 */
void fidfd_space_end(struct fidfd_space *space)
{
	struct fidfd_mem *mem;

	spin_lock(&space->lock);
	list_for_each_entry(mem, &space->mems, space_node)
		mem->orphaned(mem->arg);
	spin_unlock(&space->lock);
}

/**
 * fidfd_mem_owner_exited() - ask whether the owner's address space is ending
 * @mem: the domain's memory
 *
 * Context: A thread of the owner's, or a worker that has entered @mem.
 * Return: true if it has ended, or only workers keep it. The domain will then
 *	be shut down.
 */
bool fidfd_mem_owner_exited(const struct fidfd_mem *mem)
{
	return current->mm != mem->mm || ((current->flags & PF_KTHREAD) &&
					  atomic_read(&mem->mm->mm_users) == 1);
}

/**
 * fidfd_mm_check_owner() - orphan the domains if only workers still use the mm
 * @mem: the domain's memory
 *
 * A worker that is stuck in a fault, or workers that overlap for a busy peer,
 * would keep a dead owner's address space from ending. Its mappings of our
 * rings would in turn keep the endpoints open. All borrowers together count as
 * one user of the mm, so a count of one means that the owner is gone.
 *
 * Context: Process context, while the mm is borrowed. Takes the space's lock.
 */
void fidfd_mm_check_owner(struct fidfd_mem *mem)
{
	if (atomic_read(&mem->mm->mm_users) == 1)
		fidfd_space_end(mem->space);
}

/**
 * fidfd_mm_borrow() - keep the owner's mappings in place for a worker
 * @mem: the domain's memory
 *
 * Context: Process context. Does not sleep. May take the space's lock.
 * Return: true, to be undone by fidfd_mm_return(), or false if the address
 *	space has ended.
 */
bool fidfd_mm_borrow(struct fidfd_mem *mem)
{
	if (!mmget_not_zero(mem->mm))
		return false;
	if (atomic_fetch_inc(&mem->space->borrowers)) {
		/* The first borrower's reference covers all borrowers. */
		fidfd_mmput_async(mem->mm, fidfd_close_wq);
		fidfd_mm_check_owner(mem);
	}
	return true;
}

/**
 * fidfd_mm_return() - undo fidfd_mm_borrow()
 * @mem: the domain's memory
 *
 * Context: Process context. Does not sleep.
 */
void fidfd_mm_return(struct fidfd_mem *mem)
{
	/* Async, since the last mmput() unmaps everything, which is slow. */
	if (atomic_dec_and_test(&mem->space->borrowers))
		fidfd_mmput_async(mem->mm, fidfd_close_wq);
}

/**
 * fidfd_mem_charge_to() - charge this task's allocations to the owner's cgroup
 * @mem: the domain's memory
 *
 * Context: Process context. Does not sleep.
 * Return: the previous cgroup, to give to set_active_memcg() afterwards.
 */
struct mem_cgroup *fidfd_mem_charge_to(struct fidfd_mem *mem)
{
	return set_active_memcg(mem->memcg);
}

/**
 * fidfd_mem_enter() - make a worker act for the owner
 * @mem: the domain's memory
 * @scope: filled in for fidfd_mem_leave()
 *
 * If the owner's address space still exists, the worker adopts it, and its
 * allocations are charged to the cgroup that the owner is in now.
 *
 * Context: A worker, with no spinlock held.
 */
void fidfd_mem_enter(struct fidfd_mem *mem, struct fidfd_mem_scope *scope)
{
	scope->has_mm = fidfd_mm_borrow(mem);
	if (!scope->has_mm) {
		scope->old_memcg = fidfd_mem_charge_to(mem);
		return;
	}
	kthread_use_mm(mem->mm);
	scope->memcg = get_mem_cgroup_from_mm(mem->mm);
	scope->old_memcg = set_active_memcg(scope->memcg);
}

/**
 * fidfd_mem_leave() - undo fidfd_mem_enter()
 * @mem: the domain's memory
 * @scope: as fidfd_mem_enter() filled it
 *
 * Context: The task that entered, with no spinlock held.
 */
void fidfd_mem_leave(struct fidfd_mem *mem, struct fidfd_mem_scope *scope)
{
	set_active_memcg(scope->old_memcg);
	if (scope->has_mm) {
		mem_cgroup_put(scope->memcg);
		kthread_unuse_mm(mem->mm);
		fidfd_mm_return(mem);
	}
}
