// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory regions: ranges and rights under a key. A region pins nothing. */
#include <linux/completion.h>
#include <linux/rbtree.h>
#include <linux/slab.h>

#include "internal.h"
#include "queues/queues.h"

#define FIDFD_MR_ACCESS (FIDFD_MR_REMOTE_READ | FIDFD_MR_REMOTE_WRITE)

/**
 * struct fidfd_mr - a region
 * @node: in its domain's tree, under the region lock
 * @key: its name
 * @base: the address by which peers name its first byte
 * @len: bytes in all of @iov
 * @access: enum fidfd_mr_access
 * @iov: the memory
 * @refs: one for the tree, one for all @users, and one for each range of a ubuf
 * @users: copies and pieces in progress, plus one while it is open
 * @drained: @users has reached zero
 * @lock: guards @cntr and the change of @closed
 * @closed: nobody may become a user
 * @cntr: counts peers' writes, and is held by a use
 */
struct fidfd_mr {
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
};

static struct fidfd_mr *to_mr(const struct rb_node *node)
{
	return rb_entry_safe(node, struct fidfd_mr, node);
}

static int fidfd_mr_cmp_key(const void *key, const struct rb_node *node)
{
	u64 a = *(const u64 *)key, b = to_mr(node)->key;

	return (a > b) - (a < b);
}

static int fidfd_mr_cmp(struct rb_node *a, const struct rb_node *b)
{
	return fidfd_mr_cmp_key(&to_mr(a)->key, b);
}

static struct fidfd_mr *fidfd_mr_get(struct fidfd_mem *mem, u64 key)
{
	struct fidfd_mr *mr;

	spin_lock(&mem->region_lock);
	mr = to_mr(rb_find(&key, &mem->regions, fidfd_mr_cmp_key));
	if (mr)
		refcount_inc(&mr->refs);
	spin_unlock(&mem->region_lock);
	return mr;
}

static void fidfd_mr_put(struct fidfd_mr *mr)
{
	if (refcount_dec_and_test(&mr->refs))
		kfree(mr);
}

/* A user who slips past @closed is still counted, and so waited for. */
bool fidfd_mr_enter(struct fidfd_mr *mr)
{
	return !mr ||
	       (!READ_ONCE(mr->closed) && refcount_inc_not_zero(&mr->users));
}

void fidfd_mr_leave(struct fidfd_mr *mr)
{
	if (mr && refcount_dec_and_test(&mr->users)) {
		complete(&mr->drained);
		fidfd_mr_put(mr);
	}
}

void fidfd_mr_resolve(struct fidfd_run *run)
{
	const struct fidfd_iov *iov = run->mr->iov;
	const struct fidfd_iov *last = iov + FIDFD_MAX_IOV - 1;
	u64 offset = run->addr;

	for (; iov < last && offset >= iov->len; iov++)
		offset -= iov->len;
	run->addr = iov->addr + offset;
	run->len = min_t(u64, run->len, iov->len - offset);
}

/* The memory is not looked at, so that a region may span the address space. */
static int fidfd_mr_describe(struct fidfd_mr *mr,
			     const struct fidfd_mr_create *cmd)
{
	u64 end;
	u32 i;

	if ((cmd->access & ~FIDFD_MR_ACCESS) || cmd->reserved)
		return -EOPNOTSUPP;
	if (cmd->iov_count > FIDFD_MAX_IOV)
		return -EINVAL;
	for (i = 0; i < cmd->iov_count; i++) {
		mr->iov[i] = cmd->iov[i];
		if (check_add_overflow(mr->iov[i].addr, mr->iov[i].len, &end) ||
		    check_add_overflow(mr->len, mr->iov[i].len, &mr->len))
			return -EINVAL;
	}
	if (check_add_overflow(cmd->base, mr->len, &end))
		return -EINVAL;
	mr->key = cmd->key;
	mr->base = cmd->base;
	mr->access = cmd->access;
	return 0;
}

static int fidfd_mr_insert(struct fidfd_mem *mem, struct fidfd_mr *mr)
{
	int err = 0;

	refcount_set(&mr->refs, 2);
	refcount_set(&mr->users, 1);
	init_completion(&mr->drained);
	spin_lock_init(&mr->lock);

	spin_lock(&mem->region_lock);
	if (mem->regions_closed)
		err = -EBADFD;
	else if (mem->region_count == FIDFD_MAX_REGIONS)
		err = -ENOSPC;
	else if (rb_find_add(&mr->node, &mem->regions, fidfd_mr_cmp))
		err = -EEXIST;
	else
		mem->region_count++;
	spin_unlock(&mem->region_lock);
	return err;
}

long fidfd_mr_create(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_domain *domain = to_domain(obj);
	struct fidfd_mr *mr;
	int err;

	if (READ_ONCE(domain->dead))
		return -ENODEV;
	if (!fidfd_handle_use(domain))
		return -EBADFD;
	mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	err = mr ? fidfd_mr_describe(mr, arg) : -ENOMEM;
	if (!err)
		err = fidfd_mr_insert(domain->mem, mr);
	if (err) {
		kfree(mr);
		fidfd_handle_unuse(domain);
	}
	return err;
}

static int fidfd_mr_set_cntr(struct fidfd_mr *mr, struct fidfd_obj *cntr)
{
	int err = 0;

	spin_lock(&mr->lock);
	if (mr->closed)
		err = -ENOENT;
	else if (mr->cntr)
		err = -EEXIST;
	else
		WRITE_ONCE(mr->cntr, cntr);
	spin_unlock(&mr->lock);
	return err;
}

long fidfd_mr_bind(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_mr_control *cmd = arg;
	struct fidfd_obj *cntr;
	struct fidfd_mr *mr;
	int err = -ENOENT;

	cntr = fidfd_obj_from_fd(cmd->cntr_fd, BIT(FIDFD_KIND_CNTR), obj);
	if (IS_ERR(cntr))
		return PTR_ERR(cntr);
	mr = fidfd_mr_get(to_domain(obj)->mem, cmd->key);
	if (mr) {
		err = fidfd_mr_set_cntr(mr, cntr);
		fidfd_mr_put(mr);
	}
	if (err)
		fidfd_obj_unuse(cntr);
	return err;
}

/* Takes the region of @key out of the tree or, without a key, any region. */
static struct fidfd_mr *fidfd_mr_unlink(struct fidfd_mem *mem, const u64 *key)
{
	struct rb_node *node;

	spin_lock(&mem->region_lock);
	node = key ? rb_find(key, &mem->regions, fidfd_mr_cmp_key) :
		     mem->regions.rb_node;
	if (node) {
		rb_erase(node, &mem->regions);
		mem->region_count--;
	}
	spin_unlock(&mem->region_lock);
	return to_mr(node);
}

/*
 * Waits for the device and for copies, neither of which waits for a process.
 * An operation that is parked for a fault holds only a reference.
 */
static int fidfd_mr_retire(struct fidfd_domain *domain, struct fidfd_mr *mr)
{
	struct fidfd_obj *cntr;
	int err;

	spin_lock(&mr->lock);
	WRITE_ONCE(mr->closed, true);
	cntr = mr->cntr;
	WRITE_ONCE(mr->cntr, NULL);
	spin_unlock(&mr->lock);

	fidfd_mr_leave(mr);
	err = wait_for_completion_killable(&mr->drained);
	fidfd_mr_put(mr);
	if (cntr)
		fidfd_obj_unuse(cntr);
	fidfd_handle_unuse(domain);
	return err ? -EINTR : 0;
}

long fidfd_mr_close(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_domain *domain = to_domain(obj);
	const struct fidfd_mr_control *cmd = arg;
	struct fidfd_mr *mr;

	if (cmd->cntr_fd != -1)
		return -EINVAL;
	mr = fidfd_mr_unlink(domain->mem, &cmd->key);
	return mr ? fidfd_mr_retire(domain, mr) : -ENOENT;
}

void fidfd_mr_close_all(struct fidfd_domain *domain)
{
	struct fidfd_mem *mem = domain->mem;
	struct fidfd_mr *mr;

	spin_lock(&mem->region_lock);
	mem->regions_closed = true;
	spin_unlock(&mem->region_lock);

	while ((mr = fidfd_mr_unlink(mem, NULL))) {
		fidfd_mr_retire(domain, mr);
		cond_resched();
	}
}

static int fidfd_ubuf_add_region(struct fidfd_mem *mem, struct fidfd_ubuf *ubuf,
				 const struct fidfd_rma_iov *iov, u32 access)
{
	struct fidfd_mr *mr = fidfd_mr_get(mem, iov->key);
	u32 i = ubuf->count;
	u64 offset;

	if (!mr)
		return -EKEYREJECTED;
	ubuf->seg[i].mr = mr;
	ubuf->count++;

	if (access & ~mr->access)
		return -EACCES;
	offset = iov->addr - mr->base;
	if (iov->addr < mr->base || offset > mr->len ||
	    iov->len > mr->len - offset ||
	    iov->len > FIDFD_MAX_MSG_SIZE - ubuf->len)
		return -ERANGE;
	ubuf->seg[i].addr = offset;
	ubuf->seg[i].len = iov->len;
	ubuf->len += iov->len;
	return 0;
}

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

void fidfd_ubuf_put_regions(struct fidfd_ubuf *ubuf)
{
	u32 i;

	for (i = 0; i < ubuf->count; i++)
		if (ubuf->seg[i].mr)
			fidfd_mr_put(ubuf->seg[i].mr);
	ubuf->len = 0;
	ubuf->count = 0;
}

static bool fidfd_ubuf_repeats_region(const struct fidfd_ubuf *ubuf, u32 index)
{
	u32 i;

	for (i = 0; i < index; i++)
		if (ubuf->seg[i].mr == ubuf->seg[index].mr)
			return true;
	return false;
}

void fidfd_ubuf_count_write(const struct fidfd_ubuf *ubuf)
{
	u32 i;

	for (i = 0; i < ubuf->count; i++) {
		struct fidfd_mr *mr = ubuf->seg[i].mr;

		if (!mr || !READ_ONCE(mr->cntr) ||
		    fidfd_ubuf_repeats_region(ubuf, i))
			continue;
		spin_lock(&mr->lock);
		if (mr->cntr)
			fidfd_cntr_count(fidfd_to_cntr(mr->cntr), false);
		spin_unlock(&mr->lock);
	}
}
