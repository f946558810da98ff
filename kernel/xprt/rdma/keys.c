// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Fast registrations through a registrar's loopback QP, and the reuse of their MRs,
 * since allocating one takes a firmware command. An MR with remote rights is invalid
 * before its pages are unpinned. One without stays valid, and serves the same pages
 * again for nothing.
 */
#include <linux/moduleparam.h>
#include <linux/slab.h>

#include "xprt/rdma/dma.h"
#include "xprt/rdma/keys.h"
#include "xprt/rdma/loopback.h"
#include "xprt/rdma/quarantine.h"

/*
 * Only eight bits of an rkey are ours, and a peer may still have an old one. So an MR
 * that has used them all rests, until this many others have too.
 */
#define FIDFD_KEY_TURNS 255
#define FIDFD_RESTING_KEYS 16

/* So many of each list are searched, and so many stay idle before one is reused. */
#define FIDFD_RECENT_KEYS 32

static bool reuse_rkeys;
#ifdef FIDFD_DEBUG
module_param(reuse_rkeys, bool, 0644);
MODULE_PARM_DESC(reuse_rkeys,
		 "Invalidate and reuse regions' MRs, as on an adapter");
#endif

/*
 * A software device may still be copying a packet when it reports an invalidation.
 * Its deregistration waits for that, and costs little.
 */
static bool fidfd_keys_reuse_exposed(const struct fidfd_registrar *reg)
{
	return !ib_uses_virt_dma(reg->ibdev) || READ_ONCE(reuse_rkeys);
}

static struct fidfd_user *fidfd_keys_user(const struct fidfd_registrar *reg)
{
	return reg->domain->obj.fabric->user;
}

static void fidfd_keys_end_loopback(struct fidfd_registrar *reg)
{
	if (!reg->loopback)
		return;
	fidfd_loopback_destroy(reg->loopback);
	fidfd_user_uncharge(fidfd_keys_user(reg), FIDFD_RES_PATHS);
	reg->loopback = NULL;
}

static int fidfd_keys_run(struct fidfd_registrar *reg, struct ib_send_wr *wr)
{
	lockdep_assert_held(&reg->lock);
	if (!reg->loopback) {
		if (fidfd_user_charge(fidfd_keys_user(reg), FIDFD_RES_PATHS))
			return -ENOBUFS;
		reg->loopback = fidfd_loopback_create(
			reg->pd, reg->domain->obj.fabric->net);
		if (!reg->loopback) {
			fidfd_user_uncharge(fidfd_keys_user(reg),
					    FIDFD_RES_PATHS);
			return -ENOBUFS;
		}
	}
	if (!fidfd_loopback_run(reg->loopback, wr))
		return 0;
	fidfd_keys_end_loopback(reg);
	return -ENOBUFS;
}

/**
 * fidfd_key_alloc() - count and allocate a key that has no MR yet
 * @reg: the registrar
 *
 * Keys can share one pin. So, as on verbs, each counts as a page of the lock limit.
 *
 * Context: The registrar's lock.
 * Return: the key, or NULL.
 */
struct fidfd_key *fidfd_key_alloc(struct fidfd_registrar *reg)
{
	u64 most = clamp_t(u64, fidfd_pin_budget(reg->domain->mem),
			   4 * FIDFD_MAX_KEYS, FIDFD_MAX_DOMAIN_KEYS);
	struct fidfd_key *key;

	lockdep_assert_held(&reg->lock);
	key = reg->keys < most ? kzalloc(sizeof(*key), GFP_KERNEL_ACCOUNT) :
				 NULL;
	if (!key)
		return NULL;
	INIT_LIST_HEAD(&key->node);
	reg->keys++;
	return key;
}

/**
 * fidfd_key_destroy() - deregister and free a key; a fidfd_destroy_fn
 * @ibdev: its device
 * @object: the key, which its registrar no longer counts
 *
 * Context: Process context; may sleep. Needs no lock.
 * Return: 0, or a negative errno if it still exists.
 */
int fidfd_key_destroy(struct ib_device *ibdev, void *object)
{
	struct fidfd_key *key = object;
	int err = key->ibmr ? fidfd_destroy_mr(key->ibmr) : 0;

	if (err)
		return err;
	kvfree(key->chunks);
	kfree(key);
	return 0;
}

/* For a key that gives no peer any access. */
static void fidfd_key_free(struct fidfd_registrar *reg, struct fidfd_key *key)
{
	struct fidfd_teardown td;

	list_del(&key->node);
	reg->keys--;
	fidfd_teardown_init(&td, reg->ibdev);
	fidfd_teardown_add(&td, fidfd_key_destroy, key);
	fidfd_teardown_finish(&td);
}

/* The device's pages that adjacent chunks may span. */
static u32 fidfd_key_span(const struct fidfd_registrar *reg,
			  const struct fidfd_chunk *chunks, u32 count)
{
	const struct fidfd_chunk *last = &chunks[count - 1];
	u64 end = PAGE_ALIGN(last->addr + last->len);

	return div_u64(end - (chunks->addr & PAGE_MASK), reg->page_size);
}

/* One that is to be reused has room for any one chunk. */
static struct fidfd_key *fidfd_key_create(struct fidfd_registrar *reg,
					  u32 pages, bool reusable)
{
	u32 chunk = fidfd_registrar_pages(reg) * (PAGE_SIZE / reg->page_size);
	struct fidfd_key *key = fidfd_key_alloc(reg);
	struct ib_mr *ibmr;

	if (!key)
		return NULL;
	key->pages = reusable ? max(pages, chunk) : pages;
	ibmr = ib_alloc_mr(reg->pd, IB_MR_TYPE_MEM_REG, key->pages);
	if (IS_ERR(ibmr)) {
		fidfd_key_free(reg, key);
		return NULL;
	}
	key->ibmr = ibmr;
	return key;
}

/* One list for several chunks, with only what a driver looks at. */
static struct scatterlist *fidfd_key_join(const struct fidfd_chunk *chunks,
					  u32 count, u32 nents)
{
	struct scatterlist *sg, *to;
	u32 i;

	sg = kvmalloc_array(nents, sizeof(*sg),
			    GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!sg)
		return NULL;
	sg_init_table(sg, nents);
	for (to = sg; count--; chunks++) {
		for (i = 0; i < chunks->nents; i++, to++) {
			sg_dma_address(to) = sg_dma_address(&chunks->sg[i]);
			sg_dma_len(to) = sg_dma_len(&chunks->sg[i]);
		}
	}
	return sg;
}

static bool fidfd_key_map(struct fidfd_registrar *reg, struct fidfd_key *key,
			  const struct fidfd_chunk *chunks, u32 count)
{
	struct scatterlist *sg = chunks->sg;
	u32 i, nents = 0, len = 0;
	bool mapped;

	for (i = 0; i < count; i++) {
		nents += chunks[i].nents;
		len += chunks[i].len;
	}
	if (count > 1)
		sg = fidfd_key_join(chunks, count, nents);
	mapped = sg &&
		 ib_map_mr_sg(key->ibmr, sg, nents, NULL, reg->page_size) ==
			 nents &&
		 key->ibmr->length == len;
	if (count > 1)
		kvfree(sg);
	return mapped;
}

static int fidfd_key_register(struct fidfd_registrar *reg,
			      struct fidfd_key *key, int access)
{
	struct ib_reg_wr wr = {
		.wr.opcode = IB_WR_REG_MR,
		.wr.send_flags = IB_SEND_SIGNALED,
		.mr = key->ibmr,
		.access = access,
	};
	struct ib_send_wr inv = {
		.opcode = IB_WR_LOCAL_INV,
		.ex.invalidate_rkey = key->ibmr->rkey,
		.next = &wr.wr,
	};
	bool valid = key->valid;

	ib_update_fast_reg_key(key->ibmr, ib_inc_rkey(key->ibmr->rkey));
	wr.key = key->ibmr->rkey;
	key->valid = true;
	key->turns++;
	return fidfd_keys_run(reg, valid ? &inv : &wr.wr);
}

static struct fidfd_key *fidfd_key_take_spare(struct fidfd_registrar *reg,
					      u32 pages)
{
	struct fidfd_key *key =
		list_first_entry_or_null(&reg->spare, struct fidfd_key, node);

	/* If the first is resting, all are. */
	if (!key || key->pages < pages ||
	    (!key->turns && reg->spare_count < FIDFD_RESTING_KEYS))
		return NULL;
	list_del_init(&key->node);
	reg->spare_count--;
	return key;
}

/**
 * fidfd_key_expose() - register chunks with remote rights
 * @reg: the registrar, which has its PD
 * @chunks: mapped, adjacent in their buffer, and within @reg->key_size
 * @count: how many
 * @access: IB_ACCESS_* flags
 * @region: peers name the bytes by their user addresses
 *
 * Context: The registrar's lock.
 * Return: the key, or NULL.
 */
struct fidfd_key *fidfd_key_expose(struct fidfd_registrar *reg,
				   const struct fidfd_chunk *chunks, u32 count,
				   int access, bool region)
{
	u32 pages = fidfd_key_span(reg, chunks, count);
	struct fidfd_key *key = fidfd_key_take_spare(reg, pages);

	key = key   ?:
		      fidfd_key_create(reg, pages,
				       fidfd_keys_reuse_exposed(reg));
	if (!key)
		return NULL;
	if (fidfd_key_map(reg, key, chunks, count)) {
		if (region)
			key->ibmr->iova = chunks->addr;
		else
			fidfd_dma_hide_iova(key->ibmr, chunks);
		key->exposed = true;
		if (!fidfd_key_register(reg, key, access))
			return key;
	}
	fidfd_key_free(reg, key);
	return NULL;
}

static bool fidfd_key_covers(const struct fidfd_key *key,
			     const struct fidfd_chunk *chunks, u32 count)
{
	u32 i;

	if (key->count != count)
		return false;
	for (i = 0; i < count; i++) {
		const struct fidfd_chunk *old = &key->chunks[i];

		if (!old->mapping || old->mapping != chunks[i].mapping ||
		    old->addr != chunks[i].addr || old->len != chunks[i].len ||
		    old->flags != chunks[i].flags)
			return false;
	}
	return true;
}

static struct fidfd_key *fidfd_keys_search(struct list_head *keys,
					   const struct fidfd_chunk *chunks,
					   u32 count)
{
	unsigned int left = FIDFD_RECENT_KEYS;
	struct fidfd_key *key;

	list_for_each_entry(key, keys, node) {
		if (fidfd_key_covers(key, chunks, count))
			return key;
		if (!--left)
			break;
	}
	return NULL;
}

/**
 * fidfd_key_find() - use a local key that is valid for some chunks already
 * @reg: the registrar
 * @chunks: those that fidfd_pinset_share() has seen
 * @count: how many
 *
 * Context: The registrar's lock.
 * Return: the key, or NULL.
 */
struct fidfd_key *fidfd_key_find(struct fidfd_registrar *reg,
				 const struct fidfd_chunk *chunks, u32 count)
{
	struct fidfd_key *key =
		fidfd_keys_search(&reg->busy, chunks, count) ?:
			fidfd_keys_search(&reg->idle, chunks, count);

	lockdep_assert_held(&reg->lock);
	if (!key)
		return NULL;
	reg->idle_count -= !key->users++;
	list_move(&key->node, &reg->busy);
	return key;
}

static struct fidfd_key *fidfd_key_take_idle(struct fidfd_registrar *reg,
					     u32 pages)
{
	struct fidfd_key *key;

	if (reg->idle_count < FIDFD_RECENT_KEYS)
		return NULL;
	key = list_last_entry(&reg->idle, struct fidfd_key, node);
	reg->idle_count--;
	if (key->pages >= pages)
		return key;
	fidfd_key_free(reg, key);
	return NULL;
}

/**
 * fidfd_key_local() - register chunks with no remote right
 * @reg: the registrar, which has its PD
 * @chunks: as for fidfd_key_expose()
 * @count: how many
 *
 * Context: The registrar's lock.
 * Return: the key, or NULL.
 */
struct fidfd_key *fidfd_key_local(struct fidfd_registrar *reg,
				  const struct fidfd_chunk *chunks, u32 count)
{
	int access = chunks->flags & FIDFD_PIN_WRITE ? IB_ACCESS_LOCAL_WRITE :
						       0;
	u32 pages = fidfd_key_span(reg, chunks, count);
	struct fidfd_key *key = fidfd_key_take_idle(reg, pages);

	key = key ?: fidfd_key_create(reg, pages, true);
	if (!key)
		return NULL;
	if (!fidfd_key_map(reg, key, chunks, count) ||
	    fidfd_key_register(reg, key, access)) {
		fidfd_key_free(reg, key);
		return NULL;
	}
	kvfree(key->chunks);
	key->chunks = kvmalloc_array(count, sizeof(*chunks),
				     GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	key->count = key->chunks ? count : 0;
	if (key->chunks)
		memcpy(key->chunks, chunks, count * sizeof(*chunks));
	key->users = 1;
	list_move(&key->node, &reg->busy);
	return key;
}

static bool fidfd_key_revoke(struct fidfd_registrar *reg, struct fidfd_key *key)
{
	struct ib_send_wr inv = {
		.opcode = IB_WR_LOCAL_INV,
		.send_flags = IB_SEND_SIGNALED,
		.ex.invalidate_rkey = key->ibmr->rkey,
	};

	if (!key->pages || !fidfd_keys_reuse_exposed(reg) ||
	    (u64)key->pages * reg->page_size > FIDFD_MAX_CHUNK ||
	    reg->spare_count == FIDFD_MAX_KEYS || fidfd_keys_run(reg, &inv))
		return false;
	key->valid = false;
	key->exposed = false;
	reg->spare_count++;
	if (key->turns < FIDFD_KEY_TURNS) {
		list_add(&key->node, &reg->spare);
	} else {
		key->turns = 0;
		list_add_tail(&key->node, &reg->spare);
	}
	return true;
}

/**
 * fidfd_key_put() - stop using a key
 * @reg: the registrar
 * @key: the key
 *
 * Context: The registrar's lock.
 * Return: true if its pages may be unpinned. Otherwise the key is the caller's, who
 *	must first pass it to fidfd_key_destroy().
 */
bool fidfd_key_put(struct fidfd_registrar *reg, struct fidfd_key *key)
{
	lockdep_assert_held(&reg->lock);
	if (key->exposed) {
		if (key->ibmr && fidfd_key_revoke(reg, key))
			return true;
		reg->keys--;
		return false;
	}
	if (--key->users)
		return true;
	if (reg->idle_count == FIDFD_MAX_KEYS)
		fidfd_key_free(reg, list_last_entry(&reg->idle,
						    struct fidfd_key, node));
	else
		reg->idle_count++;
	list_move(&key->node, &reg->idle);
	return true;
}

/**
 * fidfd_keys_exit() - free a registrar's loopback QP and the keys that it keeps
 * @reg: a registrar that has lost its last user
 *
 * Context: The registrar's lock.
 */
void fidfd_keys_exit(struct fidfd_registrar *reg)
{
	struct fidfd_key *key, *next;

	fidfd_keys_end_loopback(reg);
	list_splice_init(&reg->spare, &reg->idle);
	list_for_each_entry_safe(key, next, &reg->idle, node)
		fidfd_key_free(reg, key);
	WARN_ON_ONCE(reg->keys);
}
