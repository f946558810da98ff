// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Large transfers in one copy. The initiator pins a chunk and lists it on its
 * end of the link. The target copies between those pages and its own address
 * space, so it pins nothing, and needs no right over the other process.
 */
#include <linux/highmem.h>
#include <linux/slab.h>

#include "compat.h"
#include "xprt/local/mr.h"

/*
 * The target copies this much at a time, under a spinlock. So the initiator can
 * take a chunk back without ever waiting for the target to be scheduled.
 */
#define FIDFD_COPY_STEP SZ_64K

/**
 * struct fidfd_local_mr - an exported chunk
 * @mr: the public part. Its address is 0, so the peer's addresses are offsets.
 * @node: in its path's list
 */
struct fidfd_local_mr {
	struct fidfd_mr mr;
	struct list_head node;
};

/**
 * fidfd_local_mr_export() - pin a chunk, and let the other end copy it
 * @path: the path
 * @span: the chunk is its start
 *
 * Context: Needs the progress lock.
 * Return: the MR, or an ERR_PTR as struct fidfd_xprt_ops describes.
 */
struct fidfd_mr *fidfd_local_mr_export(struct fidfd_path *path,
				       const struct fidfd_span *span)
{
	struct fidfd_local_path *lp = to_local_path(path);
	struct fidfd_local_mr *lmr;
	int err;

	lockdep_assert_held(&path->xprt->progress->lock);
	lmr = kmalloc(sizeof(*lmr), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!lmr)
		return ERR_PTR(-ENOBUFS);
	err = fidfd_chunk_pin(path->xprt->progress->domain->mem, span->ubuf,
			      span->offset, span->len, PFN_UP(FIDFD_MAX_CHUNK),
			      FIDFD_PIN_EXPOSED |
				      (span->incoming ? FIDFD_PIN_WRITE : 0),
			      &lmr->mr.chunk);
	if (err) {
		kfree(lmr);
		return ERR_PTR(err);
	}
	lmr->mr.addr = 0;
	lmr->mr.rkey = ++lp->rkey;
	path->mrs++;

	spin_lock(&lp->mr_lock);
	list_add_tail(&lmr->node, &lp->mrs);
	spin_unlock(&lp->mr_lock);
	return &lmr->mr;
}

/**
 * fidfd_local_mr_put() - take a chunk back from the other end, and unpin it
 * @path: the path
 * @mr: an MR that it has exported
 *
 * Context: Needs the progress lock.
 * Return: true, since there is never a device to wait for.
 */
bool fidfd_local_mr_put(struct fidfd_path *path, struct fidfd_mr *mr)
{
	struct fidfd_local_mr *lmr =
		container_of(mr, struct fidfd_local_mr, mr);
	struct fidfd_local_path *lp = to_local_path(path);

	lockdep_assert_held(&path->xprt->progress->lock);
	spin_lock(&lp->mr_lock);
	list_del(&lmr->node);
	spin_unlock(&lp->mr_lock);

	fidfd_chunk_release(&mr->chunk);
	kfree(lmr);
	path->mrs--;
	return true;
}

/**
 * fidfd_local_mrs_end() - release the MRs that a failed path still has
 * @lp: the path
 *
 * Context: Needs the progress lock.
 */
void fidfd_local_mrs_end(struct fidfd_local_path *lp)
{
	struct fidfd_local_mr *lmr, *next;

	/* Only we change the list, so we can walk it without its lock. */
	list_for_each_entry_safe(lmr, next, &lp->mrs, node)
		fidfd_local_mr_put(&lp->path, &lmr->mr);
}

/* The chunk that @lp has exported as @rkey, if it allows this access. */
static const struct fidfd_chunk *
fidfd_local_chunk(struct fidfd_local_path *lp, u32 rkey, u64 at,
		  const struct fidfd_span *span)
{
	const struct fidfd_chunk *chunk;
	struct fidfd_local_mr *lmr;

	lockdep_assert_held(&lp->mr_lock);
	list_for_each_entry(lmr, &lp->mrs, node) {
		if (lmr->mr.rkey != rkey)
			continue;
		chunk = &lmr->mr.chunk;
		if (at > chunk->len || span->len > chunk->len - at ||
		    span->incoming == !!(chunk->flags & FIDFD_PIN_WRITE))
			break;
		return chunk;
	}
	return NULL;
}

/*
 * Copies the next step of @span, which lies at @at in @chunk. *@done is how much
 * of it has been copied, and rises with each page.
 */
static int fidfd_local_copy(struct fidfd_mem *mem,
			    const struct fidfd_span *span,
			    const struct fidfd_chunk *chunk, u32 at, u32 *done)
{
	u32 end = min_t(u32, span->len, *done + FIDFD_COPY_STEP);
	const struct fidfd_ubuf *ubuf = span->ubuf;
	bool plain = ubuf->count == 1 && !ubuf->seg[0].region;

	while (*done < end) {
		u32 pos = offset_in_page(chunk->addr) + at + *done;
		u32 len = min_t(u32, span->len - *done,
				PAGE_SIZE - offset_in_page(pos));
		struct page *page = chunk->pages[pos >> PAGE_SHIFT];
		void *bytes = kmap_local_page(page) + offset_in_page(pos);
		u64 offset = span->offset + *done;
		int err;

		if (span->incoming && plain) {
			err = fidfd_user_write(mem, ubuf->seg[0].addr + offset,
					       bytes, len);
		} else if (span->incoming) {
			err = fidfd_ubuf_write(mem, ubuf, offset, bytes, len);
		} else {
			err = fidfd_ubuf_read(mem, ubuf, offset, bytes, len);
			flush_dcache_page(page);
		}
		kunmap_local(bytes);
		if (err)
			return err;
		*done += len;
	}
	return 0;
}

/**
 * fidfd_local_mr_transfer() - copy to or from the other end's chunk
 * @path: the path
 * @span: our memory; its length is cut at the first page that is missing
 * @remote_addr: the offset in that chunk
 * @rkey: which chunk
 *
 * Context: Needs the progress lock.
 * Return: NULL if anything was copied. Otherwise an ERR_PTR: as from
 *	fidfd_ubuf_read(), or -ECONNRESET if the other end has gone.
 */
struct fidfd_mr *fidfd_local_mr_transfer(struct fidfd_path *path,
					 struct fidfd_span *span,
					 u64 remote_addr, u32 rkey)
{
	struct fidfd_local_path *peer = to_local_path(path)->peer;
	struct fidfd_mem *mem = path->xprt->progress->domain->mem;
	const struct fidfd_chunk *chunk;
	u32 done = 0;
	int err = 0;

	lockdep_assert_held(&path->xprt->progress->lock);
	while (!err && done < span->len) {
		spin_lock(&peer->mr_lock);
		chunk = fidfd_local_chunk(peer, rkey, remote_addr, span);
		err = chunk ? fidfd_local_copy(mem, span, chunk, remote_addr,
					       &done) :
			      -ECONNRESET;
		spin_unlock(&peer->mr_lock);
		cond_resched();
	}
	if (!done)
		return ERR_PTR(err);
	span->len = done;
	path->xprt->counts->local_bytes += done;
	path->xprt->counts->copied_bytes += done;
	return NULL;
}
