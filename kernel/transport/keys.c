// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Fast registrations. Every piece gets one, at both ends, so that a transfer is
 * one work request with one SGE on any device.
 */
#include <linux/slab.h>

#include "transport/channel.h"

/* Valid registrations that are worth keeping for a buffer's next use. */
#define FIDFD_KEPT_KEYS 16

int fidfd_hub_open(struct fidfd_hub *hub)
{
	struct fidfd_domain *domain = hub->engine->domain;
	struct ib_device *ibdev;
	struct ib_pd *pd;
	int err;

	err = fidfd_attach_beside(&hub->attachment, &domain->attachment);
	if (err)
		return err;
	ibdev = hub->attachment.ibdev;
	pd = ib_alloc_pd(ibdev, 0);
	if (IS_ERR(pd)) {
		fidfd_detach(&hub->attachment);
		return -ENOMEM;
	}
	hub->pd = pd;
	INIT_LIST_HEAD(&hub->spare_keys);
	hub->key_page_size = fidfd_device_page_size(ibdev);
	hub->key_size = fidfd_device_key_size(ibdev);
	return 0;
}

/* The registration goes first: until then the PD's other QPs can use it. */
static int fidfd_key_destroy(struct ib_device *ibdev, void *object)
{
	struct fidfd_key *key = object;
	int err = fidfd_destroy_mr(key->mr);

	if (err)
		return err;
	if (key->piece.pin)
		fidfd_piece_release(&key->piece);
	kfree(key);
	return 0;
}

static void fidfd_key_teardown(struct fidfd_hub *hub, struct fidfd_key *key,
			       struct fidfd_teardown *td)
{
	list_del(&key->node);
	hub->keys--;
	if (!fidfd_teardown_add(td, fidfd_key_destroy, key) && key->piece.pin)
		fidfd_piece_abandon(&key->piece);
}

/* For a key that no QP has a request for. */
static void fidfd_key_free(struct fidfd_hub *hub, struct fidfd_key *key)
{
	struct fidfd_teardown td;

	fidfd_teardown_init(&td, hub->attachment.ibdev);
	fidfd_key_teardown(hub, key, &td);
	fidfd_teardown_finish(&td);
}

void fidfd_hub_trim(struct fidfd_hub *hub)
{
	struct fidfd_key *key, *next;

	lockdep_assert_held(&hub->engine->lock);
	list_for_each_entry_safe(key, next, &hub->spare_keys, node)
		fidfd_key_free(hub, key);
}

void fidfd_hub_close(struct fidfd_hub *hub)
{
	fidfd_hub_trim(hub);
	fidfd_teardown_pd(hub->pd);
	hub->pd = NULL;
	fidfd_detach(&hub->attachment);
}

static struct fidfd_key *fidfd_key_alloc(struct fidfd_hub *hub)
{
	struct fidfd_key *key = kzalloc(sizeof(*key), GFP_KERNEL_ACCOUNT);

	if (!key)
		return NULL;
	key->mr = ib_alloc_mr(hub->pd, IB_MR_TYPE_MEM_REG,
			      hub->key_size / hub->key_page_size);
	if (IS_ERR(key->mr)) {
		kfree(key);
		return NULL;
	}
	list_add_tail(&key->node, &hub->spare_keys);
	hub->keys++;
	return key;
}

/* The spare key that would be missed least, or a new one; left in the list. */
static struct fidfd_key *fidfd_key_spare(struct fidfd_hub *hub)
{
	struct fidfd_key *key;

	if (list_empty(&hub->spare_keys))
		return hub->keys < FIDFD_MAX_KEYS ? fidfd_key_alloc(hub) : NULL;
	key = list_last_entry(&hub->spare_keys, struct fidfd_key, node);
	if (key->valid && key->piece.mapping && hub->keys < FIDFD_KEPT_KEYS)
		return fidfd_key_alloc(hub) ?: key;
	return key;
}

/*
 * A key without remote rights stays valid, and serves again if the same piece
 * comes back. Other keys must be mapped anew: cxgb4 spoils the list of pages
 * when it posts a registration.
 */
static struct fidfd_key *fidfd_key_kept(struct fidfd_hub *hub,
					const struct fidfd_piece *piece)
{
	unsigned int left = FIDFD_KEPT_KEYS;
	struct fidfd_key *key;

	if (!piece->mapping || (piece->flags & FIDFD_PIN_OFFERED))
		return NULL;
	list_for_each_entry(key, &hub->spare_keys, node) {
		const struct fidfd_piece *old = &key->piece;

		if (!key->valid || !left--)
			break;
		if (old->mapping == piece->mapping &&
		    old->addr == piece->addr && old->len == piece->len &&
		    old->flags == piece->flags)
			return key;
	}
	return NULL;
}

static bool fidfd_key_map(struct fidfd_hub *hub, struct fidfd_key *key,
			  const struct fidfd_piece *piece)
{
	key->piece.mapping = 0;
	if (ib_map_mr_sg(key->mr, piece->sg, piece->nents, NULL,
			 hub->key_page_size) != piece->nents ||
	    key->mr->length != piece->len)
		return false;
	/* The peer is to learn no address of ours, only the offset in a page. */
	key->mr->iova &= hub->key_page_size - 1;
	return true;
}

struct fidfd_key *fidfd_key_get(struct fidfd_chan *chan,
				const struct fidfd_ubuf *ubuf, u64 offset,
				u32 len, unsigned int flags, u32 max_keys)
{
	struct fidfd_hub *hub = chan->hub;
	struct fidfd_mem *mem = hub->engine->domain->mem;
	struct fidfd_key *key, *kept;
	struct fidfd_piece piece;
	int err;

	lockdep_assert_held(&chan->hub->engine->lock);
	if (chan->keys >= max_keys)
		return ERR_PTR(-ENOBUFS);
	err = fidfd_piece_pin(mem, ubuf, offset, len, PFN_DOWN(hub->key_size),
			      flags, &piece);
	if (err)
		return ERR_PTR(err);
	kept = fidfd_key_kept(hub, &piece);
	key = kept ?: fidfd_key_spare(hub);
	if (!key || (!kept && !fidfd_key_map(hub, key, &piece))) {
		fidfd_piece_release(&piece);
		return ERR_PTR(-ENOBUFS);
	}

	key->piece = piece;
	key->reused = kept;
	list_move(&key->node, &chan->idle_keys);
	chan->keys++;
	return key;
}

/*
 * After a lost packet rxe runs every request behind it again, and a repeated
 * registration fails the QP. An invalidation waits there for all before it, so
 * a registration that follows one is never behind anything.
 */
static bool fidfd_key_needs_invalidating(const struct fidfd_key *key)
{
	return key->valid || key->mr->device->ops.driver_id == RDMA_DRIVER_RXE;
}

/* Registers the key, and posts @then behind it. */
static void fidfd_key_register(struct fidfd_chan *chan, struct fidfd_key *key,
			       int access, struct ib_send_wr *then)
{
	struct ib_reg_wr reg = {
		.wr.opcode = IB_WR_REG_MR,
		.wr.next = then,
		.mr = key->mr,
		.access = access,
	};
	struct ib_send_wr inv = {
		.opcode = IB_WR_LOCAL_INV,
		.ex.invalidate_rkey = key->mr->rkey,
		.next = &reg.wr,
	};

	ib_update_fast_reg_key(key->mr, ib_inc_rkey(key->mr->rkey));
	reg.key = key->mr->rkey;
	if (then)
		then->sg_list->lkey = key->mr->lkey;
	fidfd_chan_post(chan,
			fidfd_key_needs_invalidating(key) ? &inv : &reg.wr);
	key->valid = true;
	key->exposed = access & ~IB_ACCESS_LOCAL_WRITE;
}

/* Waits for the request that was posted last. */
static void fidfd_key_wait(struct fidfd_chan *chan, struct fidfd_key *key)
{
	key->busy = true;
	key->wr = chan->wrs_posted - 1;
	list_move_tail(&key->node, &chan->busy_keys);
}

void fidfd_key_offer(struct fidfd_chan *chan, struct fidfd_key *key,
		     bool writable)
{
	int access = writable ? IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE :
				IB_ACCESS_REMOTE_READ;

	lockdep_assert_held(&chan->hub->engine->lock);
	fidfd_key_register(chan, key, access, NULL);
}

void fidfd_key_move(struct fidfd_chan *chan, struct fidfd_key *key, bool write,
		    u64 remote_addr, u32 rkey)
{
	struct ib_sge sge = {
		.addr = key->mr->iova,
		.length = key->piece.len,
		.lkey = key->mr->lkey,
	};
	struct ib_rdma_wr wr = {
		.wr.opcode = write ? IB_WR_RDMA_WRITE : IB_WR_RDMA_READ,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = &sge,
		.wr.num_sge = 1,
		.remote_addr = remote_addr,
		.rkey = rkey,
	};
	int access = write ? 0 : IB_ACCESS_LOCAL_WRITE;

	lockdep_assert_held(&chan->hub->engine->lock);
	/* On iWARP the answer to a READ is a write by the peer. */
	if (!write && chan->iwarp)
		access |= IB_ACCESS_REMOTE_WRITE;
	if (key->reused)
		fidfd_chan_post(chan, &wr.wr);
	else
		fidfd_key_register(chan, key, access, &wr.wr);
	fidfd_key_wait(chan, key);
	key->moving = true;
	chan->moves++;
}

bool fidfd_key_put(struct fidfd_chan *chan, struct fidfd_key *key)
{
	struct fidfd_hub *hub = chan->hub;

	lockdep_assert_held(&chan->hub->engine->lock);
	/* The keys of a failed channel go when its QP has. */
	if (key->busy || chan->state != FIDFD_CHAN_UP || chan->error)
		return false;

	if (key->exposed) {
		struct ib_send_wr inv = {
			.opcode = IB_WR_LOCAL_INV,
			.send_flags = IB_SEND_SIGNALED,
			.ex.invalidate_rkey = key->mr->rkey,
		};

		key->exposed = false;
		key->valid = false;
		fidfd_chan_post(chan, &inv);
		fidfd_key_wait(chan, key);
		return false;
	}

	/* Without remote rights, only our own requests could use the key. */
	fidfd_piece_release(&key->piece);
	if (key->valid)
		list_move(&key->node, &hub->spare_keys);
	else
		list_move_tail(&key->node, &hub->spare_keys);
	chan->keys--;
	return true;
}

/* The request at @wr has completed. */
void fidfd_keys_complete(struct fidfd_chan *chan, u32 wr)
{
	struct fidfd_key *key;

	lockdep_assert_held(&chan->hub->engine->lock);
	list_for_each_entry(key, &chan->busy_keys, node) {
		if (fidfd_seq_before(wr, key->wr))
			return;
		if (key->wr == wr) {
			chan->moves -= key->moving;
			key->moving = false;
			key->busy = false;
			list_move(&key->node, &chan->idle_keys);
			key->done(key);
			return;
		}
	}
}

/*
 * After fidfd_chan_destroy_qp(). Nobody knows whether these are registered, so
 * they cannot serve again. A QP that is still there may yet register them.
 */
void fidfd_keys_destroy(struct fidfd_chan *chan)
{
	struct fidfd_key *key, *next;

	lockdep_assert_held(&chan->hub->engine->lock);
	list_splice_init(&chan->busy_keys, &chan->idle_keys);
	list_for_each_entry_safe(key, next, &chan->idle_keys, node) {
		if (fidfd_teardown_blocked(&chan->remains))
			fidfd_key_teardown(chan->hub, key, &chan->remains);
		else
			fidfd_key_free(chan->hub, key);
	}
	chan->keys = 0;
}
