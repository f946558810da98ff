// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Memory regions (libfabric's fid_mr): the ranges of the owner's memory that
 * peers may read or write, each with access rights and named by a key. A peer's
 * request is checked here and becomes a user buffer, which is copied or pinned like
 * any other. A region that the device knows too (xprt/registrar.h) is no different.
 */
#include <linux/completion.h>
#include <linux/rbtree.h>
#include <linux/slab.h>

#include "compat.h"
#include "mm/mem.h"
#include "mm/region.h"
#include "mm/ubuf.h"

#define FIDFD_MR_ACCESS (FIDFD_MR_REMOTE_READ | FIDFD_MR_REMOTE_WRITE)

/**
 * struct fidfd_region - memory that peers may access
 * @node: in its domain's tree, under the region lock
 * @key: the key by which peers name it
 * @base: the address by which peers name its first byte
 * @len: bytes in all of @iov
 * @access: enum fidfd_mr_access
 * @iov: the memory
 * @refs: one for the tree, one for all @users, and one for each range of a ubuf
 * @users: copies and chunks in progress, plus one while it is open
 * @drained: @users has reached zero
 * @lock: guards @cntr and the change of @closed
 * @closed: nobody may become a user
 * @cntr: counts peers' writes; held until fidfd_obj_unuse()
 * @mem: the domain's memory; valid while @cntr is set
 */
struct fidfd_region {
	struct rb_node node;
	u64 key;
	u64 base;
	u64 len;
	u32 access;
	struct fidfd_iov iov[FIDFD_MAX_IOV];
	refcount_t refs;
	refcount_t users;
	struct completion drained;
	spinlock_t lock; /* see above */
	bool closed;
	struct fidfd_obj *cntr;
	struct fidfd_mem *mem;
};

static struct fidfd_region *to_region(const struct rb_node *node)
{
	return rb_entry_safe(node, struct fidfd_region, node);
}

static int fidfd_region_cmp_key(const void *key, const struct rb_node *node)
{
	u64 a = *(const u64 *)key, b = to_region(node)->key;

	return (a > b) - (a < b);
}

static int fidfd_region_cmp(struct rb_node *a, const struct rb_node *b)
{
	return fidfd_region_cmp_key(&to_region(a)->key, b);
}

static struct rb_node *fidfd_region_find(struct fidfd_mem *mem, u64 key)
{
	lockdep_assert_held(&mem->region_lock);
	if (mem->pins_regions && key < FIDFD_KEY_UNPINNED)
		key = lower_32_bits(key);
	return rb_find(&key, &mem->regions, fidfd_region_cmp_key);
}

static struct fidfd_region *fidfd_region_get(struct fidfd_mem *mem, u64 key)
{
	struct fidfd_region *region;

	spin_lock(&mem->region_lock);
	region = to_region(fidfd_region_find(mem, key));
	if (region)
		refcount_inc(&region->refs);
	spin_unlock(&mem->region_lock);
	return region;
}

static void fidfd_region_put(struct fidfd_region *region)
{
	if (refcount_dec_and_test(&region->refs))
		kfree(region);
}

/**
 * fidfd_region_enter() - become a user of a region, whom closing waits for
 * @region: a region that the caller has a reference to, or NULL
 *
 * A caller that races with closing and still gets in is counted, and so is
 * waited for.
 *
 * Context: Any context.
 * Return: false if the region has been closed.
 */
bool fidfd_region_enter(struct fidfd_region *region)
{
	return !region || (!READ_ONCE(region->closed) &&
			   refcount_inc_not_zero(&region->users));
}

/**
 * fidfd_region_leave() - undo fidfd_region_enter()
 * @region: the region, or NULL
 *
 * Context: Any context.
 */
void fidfd_region_leave(struct fidfd_region *region)
{
	if (region && refcount_dec_and_test(&region->users)) {
		complete(&region->drained);
		fidfd_region_put(region);
	}
}

/**
 * fidfd_region_resolve() - turn an offset in a region into a user address
 * @run: a run whose addr is an offset in its region
 *
 * Shortens the run so that it ends within one of the region's ranges.
 *
 * Context: Any context.
 */
void fidfd_region_resolve(struct fidfd_run *run)
{
	const struct fidfd_iov *iov = run->region->iov;
	const struct fidfd_iov *last = iov + FIDFD_MAX_IOV - 1;
	u64 offset = run->addr;

	for (; iov < last && offset >= iov->len; iov++)
		offset -= iov->len;
	run->addr = iov->addr + offset;
	run->len = min_t(u64, run->len, iov->len - offset);
}

/*
 * Checks @cmd and copies it to @region. The memory need not be mapped, so a
 * region may span the whole address space.
 */
static int fidfd_region_describe(struct fidfd_region *region,
				 const struct fidfd_mr_create *cmd)
{
	u64 end;
	u32 i;

	if ((cmd->access & ~FIDFD_MR_ACCESS) || cmd->reserved)
		return -EOPNOTSUPP;
	if (cmd->iov_count > FIDFD_MAX_IOV)
		return -EINVAL;
	for (i = 0; i < cmd->iov_count; i++) {
		region->iov[i] = cmd->iov[i];
		if (check_add_overflow(region->iov[i].addr, region->iov[i].len,
				       &end) ||
		    check_add_overflow(region->len, region->iov[i].len,
				       &region->len))
			return -EINVAL;
	}
	if (check_add_overflow(cmd->base, region->len, &end))
		return -EINVAL;
	region->key = cmd->key;
	region->base = cmd->base;
	region->access = cmd->access;
	return 0;
}

static int fidfd_region_insert(struct fidfd_mem *mem,
			       struct fidfd_region *region)
{
	int err = 0;

	region->mem = mem;
	refcount_set(&region->refs, 2);
	refcount_set(&region->users, 1);
	init_completion(&region->drained);
	spin_lock_init(&region->lock);

	spin_lock(&mem->region_lock);
	if (mem->regions_closed)
		err = -EBADFD;
	else if (mem->region_count == FIDFD_MAX_REGIONS)
		err = -ENOSPC;
	else if (rb_find_add(&region->node, &mem->regions, fidfd_region_cmp))
		err = -EEXIST;
	else
		mem->region_count++;
	spin_unlock(&mem->region_lock);
	return err;
}

/**
 * fidfd_region_create() - handle a domain's ioctl that creates a region
 * @obj: the domain
 * @arg: a struct fidfd_mr_create
 *
 * The region keeps its domain busy (see fidfd_handle_use()) until it is closed.
 *
 * Context: Process context. May sleep. Takes the region lock.
 * Return: 0, -EEXIST if the key is taken, -ENOSPC at FIDFD_MAX_REGIONS, or
 *	another negative errno.
 */
long fidfd_region_create(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_domain *domain = to_domain(obj);
	struct fidfd_region *region;
	int err;

	if (READ_ONCE(domain->dead))
		return -ENODEV;
	if (!fidfd_handle_use(domain))
		return -EBADFD;
	region = kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);
	err = region ? fidfd_region_describe(region, arg) : -ENOMEM;
	if (!err)
		err = fidfd_region_insert(domain->mem, region);
	if (err) {
		kfree(region);
		fidfd_handle_unuse(domain);
	}
	return err;
}

static int fidfd_region_set_cntr(struct fidfd_region *region,
				 struct fidfd_obj *cntr)
{
	int err = 0;

	spin_lock(&region->lock);
	if (region->closed)
		err = -ENOENT;
	else if (region->cntr)
		err = -EEXIST;
	else
		WRITE_ONCE(region->cntr, cntr);
	spin_unlock(&region->lock);
	return err;
}

/**
 * fidfd_region_bind() - handle a domain's ioctl that binds a counter to a
 *	region
 * @obj: the domain
 * @arg: a struct fidfd_mr_control
 *
 * Context: Process context. May sleep.
 * Return: 0, -ENOENT if no region has the key, -EEXIST if it has a counter, or
 *	an error for a bad fd.
 */
long fidfd_region_bind(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_mr_control *cmd = arg;
	struct fidfd_obj *cntr;
	struct fidfd_region *region;
	int err = -ENOENT;

	cntr = fidfd_obj_from_fd(cmd->cntr_fd, BIT(FIDFD_KIND_CNTR), obj);
	if (IS_ERR(cntr))
		return PTR_ERR(cntr);
	region = fidfd_region_get(to_domain(obj)->mem, cmd->key);
	if (region) {
		err = fidfd_region_set_cntr(region, cntr);
		fidfd_region_put(region);
	}
	if (err)
		fidfd_obj_unuse(cntr);
	return err;
}

/* Takes the region of @key out of the tree or, without a key, any region. */
static struct fidfd_region *fidfd_region_unlink(struct fidfd_mem *mem,
						const u64 *key)
{
	struct rb_node *node;

	spin_lock(&mem->region_lock);
	node = key ? fidfd_region_find(mem, *key) : mem->regions.rb_node;
	if (node)
		rb_erase(node, &mem->regions);
	spin_unlock(&mem->region_lock);
	return to_region(node);
}

/*
 * Closes an unlinked region, and waits for the copies and chunks that use it.
 * Neither depends on any process running. An operation that waits for a page
 * fault is not a user: it holds only a reference, and fails when it resumes.
 */
static int fidfd_region_retire(struct fidfd_domain *domain,
			       struct fidfd_region *region)
{
	struct fidfd_mem *mem = domain->mem;
	struct fidfd_obj *cntr;
	int err;

	spin_lock(&region->lock);
	WRITE_ONCE(region->closed, true);
	cntr = region->cntr;
	WRITE_ONCE(region->cntr, NULL);
	spin_unlock(&region->lock);

	fidfd_region_leave(region);
	err = wait_for_completion_killable(&region->drained);
	/* Only now, so that the work we have waited for counted as urgent. */
	spin_lock(&mem->region_lock);
	mem->region_count--;
	spin_unlock(&mem->region_lock);
	fidfd_region_put(region);
	if (cntr)
		fidfd_obj_unuse(cntr);
	fidfd_handle_unuse(domain);
	return err ? -EINTR : 0;
}

/**
 * fidfd_region_close() - handle a domain's ioctl that closes a region
 * @obj: the domain
 * @arg: a struct fidfd_mr_control
 *
 * Context: Process context. Sleeps, killably, until no copy or chunk uses it.
 * Return: 0, -ENOENT if no region has the key, -EINVAL if a counter is given,
 *	or -EINTR if the caller was killed while it waited.
 */
long fidfd_region_close(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_domain *domain = to_domain(obj);
	const struct fidfd_mr_control *cmd = arg;
	struct fidfd_region *region;

	if (cmd->cntr_fd != -1)
		return -EINVAL;
	region = fidfd_region_unlink(domain->mem, &cmd->key);
	return region ? fidfd_region_retire(domain, region) : -ENOENT;
}

/**
 * fidfd_region_close_all() - close every region, and refuse new ones
 * @domain: a domain whose fd is being closed
 *
 * Context: Process context. Sleeps as fidfd_region_close() does.
 */
void fidfd_region_close_all(struct fidfd_domain *domain)
{
	struct fidfd_mem *mem = domain->mem;
	struct fidfd_region *region;

	spin_lock(&mem->region_lock);
	mem->regions_closed = true;
	spin_unlock(&mem->region_lock);

	while ((region = fidfd_region_unlink(mem, NULL))) {
		fidfd_region_retire(domain, region);
		cond_resched();
	}
}

static int fidfd_ubuf_add_region(struct fidfd_mem *mem, struct fidfd_ubuf *ubuf,
				 const struct fidfd_rma_iov *iov, u32 access)
{
	struct fidfd_region *region = fidfd_region_get(mem, iov->key);
	u32 i = ubuf->count;
	u64 offset;

	if (!region)
		return -EKEYREJECTED;
	ubuf->seg[i].region = region;
	ubuf->count++;

	if (access & ~region->access)
		return -EACCES;
	offset = iov->addr - region->base;
	if (iov->addr < region->base || offset > region->len ||
	    iov->len > region->len - offset ||
	    iov->len > FIDFD_MAX_MSG_SIZE - ubuf->len)
		return -ERANGE;
	ubuf->seg[i].addr = offset;
	ubuf->seg[i].len = iov->len;
	ubuf->len += iov->len;
	return 0;
}

/**
 * fidfd_mem_has_regions() - check whether peers have any memory to access
 * @mem: the domain's memory
 *
 * Context: Any context. Takes no lock, so the answer is only a hint.
 * Return: true if the domain has a region.
 */
bool fidfd_mem_has_regions(const struct fidfd_mem *mem)
{
	/* A stale answer only changes how long a reader is waited for. */
	return data_race(mem->region_count);
}

/**
 * fidfd_ubuf_get_regions() - check a peer's ranges, and make a buffer of them
 * @mem: the domain's memory
 * @ubuf: filled in, with references that fidfd_ubuf_put_regions() drops
 * @iov: the ranges, as the peer sent them
 * @count: entries in @iov
 * @access: the enum fidfd_mr_access rights that the peer needs
 *
 * Context: Process context. Does not sleep. Takes the region lock.
 * Return: 0; or, with @ubuf empty, -EKEYREJECTED for an unknown key, -EACCES
 *	for a missing right, or -ERANGE if a range is outside its region, there
 *	are too many, or they add up to more than FIDFD_MAX_MSG_SIZE.
 */
int fidfd_ubuf_get_regions(struct fidfd_mem *mem, struct fidfd_ubuf *ubuf,
			   const struct fidfd_rma_iov *iov, u32 count,
			   u32 access)
{
	int err = count > FIDFD_MAX_IOV ? -ERANGE : 0;

	ubuf->len = 0;
	ubuf->count = 0;
	while (!err && ubuf->count < count)
		err = fidfd_ubuf_add_region(mem, ubuf, &iov[ubuf->count],
					    access);
	if (err)
		fidfd_ubuf_put_regions(ubuf);
	return err;
}

/**
 * fidfd_ubuf_put_regions() - drop a buffer's references to regions, and empty
 *	it
 * @ubuf: the user buffer
 *
 * Context: Any context.
 */
void fidfd_ubuf_put_regions(struct fidfd_ubuf *ubuf)
{
	u32 i;

	for (i = 0; i < ubuf->count; i++)
		if (ubuf->seg[i].region)
			fidfd_region_put(ubuf->seg[i].region);
	ubuf->len = 0;
	ubuf->count = 0;
}

static bool fidfd_ubuf_repeats_region(const struct fidfd_ubuf *ubuf, u32 index)
{
	u32 i;

	for (i = 0; i < index; i++)
		if (ubuf->seg[i].region == ubuf->seg[index].region)
			return true;
	return false;
}

/**
 * fidfd_ubuf_count_write() - count a peer's write on the regions' counters
 * @ubuf: the buffer that was written
 *
 * A region counts the write once, however many ranges of @ubuf lie in it.
 *
 * Context: Process context. Does not sleep. Takes each region's lock, then its
 *	counter's.
 */
void fidfd_ubuf_count_write(const struct fidfd_ubuf *ubuf)
{
	u32 i;

	for (i = 0; i < ubuf->count; i++) {
		struct fidfd_region *region = ubuf->seg[i].region;

		if (!region || !READ_ONCE(region->cntr) ||
		    fidfd_ubuf_repeats_region(ubuf, i))
			continue;
		spin_lock(&region->lock);
		if (region->cntr)
			region->mem->count_write(region->cntr);
		spin_unlock(&region->lock);
	}
}
