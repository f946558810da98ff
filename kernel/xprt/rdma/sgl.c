// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Turns a whole buffer into the few SGEs of one work request. It is cut into runs
 * that one MR can cover. A run with few contiguous parts needs none.
 */
#include <linux/slab.h>

#include "xprt/rdma/sgl.h"

/**
 * fidfd_sgl_alloc() - allocate an empty list
 *
 * Context: Process context; may sleep.
 * Return: the list, or NULL.
 */
struct fidfd_sgl *fidfd_sgl_alloc(void)
{
	return kzalloc(sizeof(struct fidfd_sgl), GFP_KERNEL_ACCOUNT);
}

/**
 * fidfd_sgl_pin() - pin a user buffer
 * @reg: the registrar of its domain
 * @ubuf: the buffer
 * @incoming: the device is to write it
 *
 * Context: A thread of the owner's, with no lock. May wait for page faults.
 * Return: a list that is not mapped yet, or NULL.
 */
struct fidfd_sgl *fidfd_sgl_pin(struct fidfd_registrar *reg,
				const struct fidfd_ubuf *ubuf, bool incoming)
{
	struct fidfd_sgl *sgl = fidfd_sgl_alloc();

	if (sgl &&
	    fidfd_pinset_pin(reg->domain->mem, ubuf, fidfd_registrar_pages(reg),
			     incoming, &sgl->set)) {
		kfree(sgl);
		return NULL;
	}
	return sgl;
}

/* The index after the run that begins at chunk @first. */
static u32 fidfd_sgl_run_end(const struct fidfd_registrar *reg,
			     const struct fidfd_pinset *set, u32 first)
{
	const struct fidfd_chunk *chunks = set->chunks;
	u64 start = chunks[first].addr & PAGE_MASK;
	u32 i;

	for (i = first + 1; i < set->count; i++)
		if (chunks[i].addr != chunks[i - 1].addr + chunks[i - 1].len ||
		    offset_in_page(chunks[i].addr) ||
		    chunks[i].addr + chunks[i].len - start > reg->key_size)
			break;
	return i;
}

static void fidfd_sgl_add_parts(struct fidfd_sgl *sgl, u32 lkey,
				const struct fidfd_chunk *chunks, u32 count)
{
	u32 i;

	for (; count--; chunks++)
		for (i = 0; i < chunks->nents; i++)
			sgl->sges[sgl->count++] =
				(struct ib_sge){ sg_dma_address(&chunks->sg[i]),
						 sg_dma_len(&chunks->sg[i]),
						 lkey };
}

/* Adds the run from @first to @end, in at most @room SGEs. */
static int fidfd_sgl_add_run(struct fidfd_registrar *reg, struct fidfd_sgl *sgl,
			     u32 first, u32 end, u32 room, bool exposed)
{
	const struct fidfd_chunk *chunks = &sgl->set.chunks[first];
	u32 i, count = end - first, nents = 0;
	struct fidfd_key *key = NULL;

	if (!exposed && chunks->mapping && chunks->len > PAGE_SIZE) {
		mutex_lock(&reg->lock);
		key = fidfd_key_find(reg, chunks, count);
		mutex_unlock(&reg->lock);
	}
	for (i = 0; i < count && !key; nents += chunks[i++].nents)
		if (fidfd_pinset_map(&sgl->set, first + i, reg->ibdev))
			return -ENOBUFS;
	if (!key && !exposed && nents <= room) {
		fidfd_sgl_add_parts(sgl, reg->pd->local_dma_lkey, chunks,
				    count);
		return 0;
	}

	if (!key) {
		mutex_lock(&reg->lock);
		key = exposed ? fidfd_key_expose(reg, chunks, count,
						 IB_ACCESS_LOCAL_WRITE |
							 IB_ACCESS_REMOTE_WRITE,
						 false) :
				fidfd_key_local(reg, chunks, count);
		mutex_unlock(&reg->lock);
	}
	if (!key)
		return -ENOBUFS;
	sgl->keys[sgl->key_count++] = key;
	sgl->sges[sgl->count++] = (struct ib_sge){ key->ibmr->iova,
						   key->ibmr->length,
						   key->ibmr->lkey };
	return 0;
}

/**
 * fidfd_sgl_map() - fill in a list's SGEs
 * @reg: the registrar, of which the caller is a user
 * @sgl: a list that has its pages
 * @exposed: the peer names the buffer, as in an iWARP READ's response
 *
 * Context: May sleep. Takes the registrar's lock.
 * Return: 0 or -ENOBUFS.
 */
int fidfd_sgl_map(struct fidfd_registrar *reg, struct fidfd_sgl *sgl,
		  bool exposed)
{
	struct fidfd_pinset *set = &sgl->set;
	u32 first, end, runs = 0;
	int err = 0;

	for (first = 0; first < set->count; runs++)
		first = fidfd_sgl_run_end(reg, set, first);
	if (runs > reg->max_sge || !fidfd_registrar_pd(reg))
		return -ENOBUFS;

	fidfd_pinset_share(set, reg->ibdev);
	for (first = 0; first < set->count && !err; first = end) {
		end = fidfd_sgl_run_end(reg, set, first);
		err = fidfd_sgl_add_run(reg, sgl, first, end,
					reg->max_sge - sgl->count - --runs,
					exposed);
	}
	return err;
}

static int fidfd_sgl_destroy(struct ib_device *ibdev, void *object)
{
	struct fidfd_sgl *sgl = object;
	int err;

	for (; sgl->key_count; sgl->key_count--) {
		err = fidfd_key_destroy(ibdev, sgl->keys[sgl->key_count - 1]);
		if (err)
			return err;
	}
	fidfd_pinset_release(&sgl->set);
	kvfree(sgl->kept);
	kfree(sgl);
	return 0;
}

/**
 * fidfd_sgl_free() - take a buffer from the device, unpin it, and free its list
 * @reg: the registrar; the caller is a user, unless the list was never mapped
 * @sgl: the list
 * @qp: the teardown of a QP that had the buffer to the end, or NULL
 * @copy: the kernel buffer that it describes, or NULL
 *
 * Context: May sleep. Takes the registrar's lock.
 * Return: false if the device may still use it. It is then in quarantine, with @copy.
 */
bool fidfd_sgl_free(struct fidfd_registrar *reg, struct fidfd_sgl *sgl,
		    struct fidfd_teardown *qp, void *copy)
{
	u32 i, count = sgl->key_count;
	struct fidfd_teardown alone;
	bool freed;

	if (sgl->driver_pages)
		fidfd_pin_count(reg->domain->mem, -sgl->driver_pages);
	if (count) {
		sgl->key_count = 0;
		mutex_lock(&reg->lock);
		for (i = 0; i < count; i++)
			if (!fidfd_key_put(reg, sgl->keys[i]))
				sgl->keys[sgl->key_count++] = sgl->keys[i];
		mutex_unlock(&reg->lock);
	}

	fidfd_teardown_init(&alone, reg->ibdev);
	freed = fidfd_teardown_add(qp && fidfd_teardown_blocked(qp) ? qp :
								      &alone,
				   fidfd_sgl_destroy, sgl);
	if (!freed) {
		sgl->kept = copy;
		fidfd_pinset_abandon(&sgl->set);
	}
	fidfd_teardown_finish(&alone);
	return freed;
}
