/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Differences between kernels. FIDFD_HAVE_NAME is defined if probes/name.c
 * compiles.
 */
#ifndef FIDFD_COMPAT_H
#define FIDFD_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/shrinker.h>
#include <linux/slab.h>
#include <linux/timer.h>
#include <linux/uaccess.h>

#ifndef __uninitialized
#define __uninitialized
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

#ifdef FIDFD_HAVE_PIN_USER_PAGES_VMAS
#define fidfd_pin_user_pages(addr, count, flags, pages) \
	pin_user_pages(addr, count, flags, pages, NULL)
#else
#define fidfd_pin_user_pages pin_user_pages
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
