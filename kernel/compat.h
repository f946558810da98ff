/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Differences between kernels. FIDFD_HAVE_NAME is defined if probes/name.c
 * compiles, and FIDFD_EXPORTS_NAME if the kernel exports a symbol that Kbuild asks
 * about. The RDMA stack's differences are in xprt/rdma/compat.h.
 */
#ifndef FIDFD_COMPAT_H
#define FIDFD_COMPAT_H

#include <linux/fs.h>
#include <linux/highmem.h>
#include <linux/hrtimer.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/rbtree.h>
#include <linux/sched/mm.h>
#include <linux/shrinker.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/timer.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

#ifndef __uninitialized
#define __uninitialized
#endif

#ifndef SZ_32G
#define SZ_32G (32ULL << 30)
#endif

#ifndef SZ_1T
#define SZ_1T BIT_ULL(40)
#endif

#ifndef SECRETMEM_MAGIC
#define SECRETMEM_MAGIC 0x5345434d
#endif

/* A page that has this mark of a memory cgroup cannot be mapped into user space. */
#ifdef PG_kmemcg
#define FIDFD_GFP_MAPPABLE GFP_KERNEL
#else
#define FIDFD_GFP_MAPPABLE GFP_KERNEL_ACCOUNT
#endif

#ifndef FIDFD_HAVE_HK_TYPE
#define HK_TYPE_DOMAIN HK_FLAG_DOMAIN
#endif

#ifndef FIDFD_HAVE_STREAM_OPEN
#define stream_open nonseekable_open
#endif

#ifndef FIDFD_HAVE_SK_ERROR_REPORT
#include <net/sock.h>

static inline void sk_error_report(struct sock *sk)
{
	sk->sk_error_report(sk);
}
#endif

#ifndef FIDFD_HAVE_IOMMU_IS_DMA_DOMAIN
#define iommu_is_dma_domain(domain) ((domain)->type == IOMMU_DOMAIN_DMA)
#endif

#ifdef FIDFD_HAVE_FUTEX_SCHED_DATA
#define fidfd_futex_exit_mutex(task) (&(task)->futex.exit_mutex)
#else
#define fidfd_futex_exit_mutex(task) (&(task)->futex_exit_mutex)
#endif

/* Without that symbol, a module can give a thread only one real-time priority. */
#ifdef FIDFD_EXPORTS_SCHED_SETATTR_NOCHECK
#define fidfd_rt_priority(wanted) min_t(u32, wanted, MAX_RT_PRIO - 1)
#else
#include <uapi/linux/sched/types.h>

static inline void fidfd_sched_setattr(struct task_struct *task,
				       const struct sched_attr *attr)
{
	if (attr->sched_priority)
		sched_set_fifo(task);
	else
		sched_set_normal(task, attr->sched_nice);
}

#define fidfd_rt_priority(...) (MAX_RT_PRIO / 2)
#define sched_setattr_nocheck fidfd_sched_setattr
#endif

/* Newer kernels charge a kernel thread to its cgroup's quota, but never stop it. */
#ifdef FIDFD_HAVE_SCHED_THROTTLE_WORK
#define FIDFD_KERNEL_THROTTLES_KTHREADS false
#else
#define FIDFD_KERNEL_THROTTLES_KTHREADS true
#endif

#ifndef FIDFD_HAVE_RB_FIND
typedef int (*fidfd_rb_key_cmp)(const void *, const struct rb_node *);

static inline struct rb_node *
rb_find_first(const void *key, const struct rb_root *tree, fidfd_rb_key_cmp cmp)
{
	struct rb_node *at = tree->rb_node, *first = NULL;

	while (at) {
		int order = cmp(key, at);

		if (!order)
			first = at;
		at = order > 0 ? at->rb_right : at->rb_left;
	}
	return first;
}

#define rb_find rb_find_first

static inline void rb_add(struct rb_node *node, struct rb_root *tree,
			  bool (*less)(struct rb_node *,
				       const struct rb_node *))
{
	struct rb_node **slot = &tree->rb_node, *above = NULL;

	while (*slot) {
		above = *slot;
		slot = less(node, above) ? &above->rb_left : &above->rb_right;
	}
	rb_link_node(node, above, slot);
	rb_insert_color(node, tree);
}

static inline void
rb_add_cached(struct rb_node *node, struct rb_root_cached *tree,
	      bool (*less)(struct rb_node *, const struct rb_node *))
{
	rb_add(node, &tree->rb_root, less);
	tree->rb_leftmost = rb_first(&tree->rb_root);
}

static inline struct rb_node *
rb_find_add(struct rb_node *node, struct rb_root *tree,
	    int (*cmp)(struct rb_node *, const struct rb_node *))
{
	struct rb_node **slot = &tree->rb_node, *above = NULL;

	while (*slot) {
		int order = cmp(node, *slot);

		above = *slot;
		if (!order)
			return above;
		slot = order < 0 ? &above->rb_left : &above->rb_right;
	}
	rb_link_node(node, above, slot);
	rb_insert_color(node, tree);
	return NULL;
}
#endif

#ifndef FIDFD_HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}

static inline void vm_flags_clear(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags &= ~flags;
}
#endif

#ifndef FIDFD_HAVE_TIMER_DELETE_SYNC
#define timer_delete_sync del_timer_sync
#endif

#ifndef FIDFD_HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*run)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = run;
}
#endif

/* Pins the leading pages that need no fault. The caller holds the mmap lock. */
static inline long fidfd_pin_user_pages_nofault(unsigned long addr, u32 count,
						unsigned int flags,
						struct page **pages)
{
#if !defined(FIDFD_HAVE_FOLL_NOFAULT)
	long got = pin_user_pages_fast_only(addr, count, flags, pages);

	/* That leaves out the zero page, for which a fault need not wait. */
	if (got || flags || !vma_is_anonymous(find_vma(current->mm, addr)))
		return got;
	return max(pin_user_pages(addr, 1, FOLL_NOWAIT, pages, NULL), 0L);
#elif defined(FIDFD_HAVE_PIN_USER_PAGES_VMAS)
	return pin_user_pages(addr, count, flags | FOLL_NOFAULT, pages, NULL);
#else
	return pin_user_pages(addr, count, flags | FOLL_NOFAULT, pages);
#endif
}

#ifndef FIDFD_HAVE_UNPIN_USER_PAGE_RANGE
static inline void unpin_user_page_range_dirty_lock(struct page *first,
						    unsigned long count,
						    bool dirty)
{
	while (count--) {
		struct page *page = nth_page(first, count);

		unpin_user_pages_dirty_lock(&page, 1, dirty);
	}
}
#endif

#ifndef FIDFD_HAVE_VMA_LOOKUP
static inline struct vm_area_struct *vma_lookup(struct mm_struct *mm,
						unsigned long addr)
{
	return find_vma_intersection(mm, addr, addr + 1);
}
#endif

#ifndef FIDFD_HAVE_PAGE_FOLIO
#define page_folio compound_head
#define folio_test_swapbacked PageSwapBacked
#endif

#ifndef FIDFD_HAVE_KMAP_LOCAL_PAGE
static_assert(!IS_ENABLED(CONFIG_HIGHMEM));
#define kmap_local_page page_address
#define kunmap_local(addr) ((void)(addr))
#endif

#ifdef FIDFD_HAVE_FIXUP_USER_FAULT_TASK
#define fixup_user_fault(...) fixup_user_fault(current, __VA_ARGS__)
#endif

#ifdef FIDFD_HAVE_VMALLOC_PROT
#define __vmalloc(size, gfp) __vmalloc(size, gfp, PAGE_KERNEL)
#endif

#ifndef FIDFD_HAVE_KMEM_CACHE_ALLOC_LRU
static inline void *kmem_cache_alloc_lru(struct kmem_cache *cache, void *lru,
					 gfp_t gfp)
{
	return kmem_cache_alloc(cache, gfp);
}
#endif

/* The kernel's version also serves interrupts, from which we never call it. */
#if defined(CONFIG_MEMCG) && !defined(FIDFD_EXPORTS_INT_ACTIVE_MEMCG)
static inline struct mem_cgroup *
fidfd_set_active_memcg(struct mem_cgroup *memcg)
{
	swap(current->active_memcg, memcg);
	return memcg;
}

#define set_active_memcg fidfd_set_active_memcg
#endif

#ifdef FIDFD_EXPORTS_MMPUT_ASYNC
#define fidfd_mmput_async(mm, ...) mmput_async(mm)
#else
static inline void fidfd_mmput_work(struct work_struct *work)
{
	mmput(container_of(work, struct mm_struct, async_put_work));
}

/*
 * The work takes over the last reference. While it is pending, nobody else can
 * hold the last one, so it is never queued twice.
 */
static inline void fidfd_mmput_async(struct mm_struct *mm,
				     struct workqueue_struct *wq)
{
	if (atomic_add_unless(&mm->mm_users, -1, 1))
		return;
	INIT_WORK(&mm->async_put_work, fidfd_mmput_work);
	queue_work(wq, &mm->async_put_work);
}
#endif

#ifndef FIDFD_HAVE_REGISTER_SHRINKER_NAME
#define register_shrinker(shrinker, ...) register_shrinker(shrinker)
#endif

/* Registers a copy of @template, for shrinker_free(); or returns NULL. */
static inline struct shrinker *
fidfd_shrinker_register(const struct shrinker *template)
{
	struct shrinker *shrinker;

#ifdef FIDFD_HAVE_SHRINKER_ALLOC
	shrinker = shrinker_alloc(template->flags, KBUILD_MODNAME);
	if (!shrinker)
		return NULL;
	shrinker->count_objects = template->count_objects;
	shrinker->scan_objects = template->scan_objects;
	shrinker->seeks = template->seeks;
	shrinker->batch = template->batch;
	shrinker_register(shrinker);
#else
	shrinker = kmemdup(template, sizeof(*template), GFP_KERNEL);
	if (shrinker && register_shrinker(shrinker, KBUILD_MODNAME)) {
		kfree(shrinker);
		return NULL;
	}
#endif
	return shrinker;
}

#ifndef FIDFD_HAVE_SHRINKER_ALLOC
static inline void shrinker_free(struct shrinker *shrinker)
{
	unregister_shrinker(shrinker);
	kfree(shrinker);
}
#endif

#ifndef FIDFD_HAVE_LIST_LRU_ADD_OBJ
#define list_lru_add_obj list_lru_add
#define list_lru_del_obj list_lru_del
#endif

/* The parameters of a list_lru_walk_cb that follow the item and the list */
#ifdef FIDFD_HAVE_LIST_LRU_WALK_LOCK
#define FIDFD_LRU_WALK_ARGS spinlock_t *lock, void *arg
#else
#define FIDFD_LRU_WALK_ARGS void *arg
#endif

/*
 * Copies that leave out hardened usercopy, for a caller that has checked the kernel
 * buffer itself. An architecture that inlines its copies may not export these.
 */
#if defined(INLINE_COPY_FROM_USER) || defined(INLINE_COPY_TO_USER)
#define fidfd_copy_from_user copy_from_user
#define fidfd_copy_to_user copy_to_user
#else
#define fidfd_copy_from_user _copy_from_user
#define fidfd_copy_to_user _copy_to_user
#endif

/* Returns 0 if it stored @val, 1 if it updated *@old instead, or -EFAULT. */
#ifdef FIDFD_HAVE_TRY_CMPXCHG_USER
#define FIDFD_CAN_CMPXCHG_USER true
#define fidfd_cmpxchg_user(ptr, old, val)                 \
	({                                                \
		__label__ fault;                          \
		__try_cmpxchg_user(ptr, old, val, fault); \
	})
#else
#define FIDFD_CAN_CMPXCHG_USER false
static inline int fidfd_cmpxchg_user(void __user *ptr, void *old, u64 val)
{
	return -EFAULT;
}
#endif

#endif
