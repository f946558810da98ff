// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Pinned regions: memory that peers' devices read and write with no help from us. A
 * small one is a fast registration of cached pins, which is cheap enough to make for
 * each request. A large one is left to the driver, if that can do it.
 */
#include "xprt/rdma/sgl.h"

/*
 * ib_reg_user_mr() passes no udata. These drivers are known to cope, whereas irdma
 * and mthca oops, and hns maps other memory.
 */
static bool fidfd_driver_can_pin(const struct ib_device *ibdev)
{
	switch (ibdev->ops.driver_id) {
	case RDMA_DRIVER_MLX5:
	case RDMA_DRIVER_MLX4:
	case RDMA_DRIVER_BNXT_RE:
	case RDMA_DRIVER_CXGB4:
	case RDMA_DRIVER_RXE:
	case RDMA_DRIVER_SIW:
		return true;
	default:
		return false;
	}
}

/* siw goes on using an MR that has just gone, so only it knows when to unpin. */
static bool fidfd_driver_pins(const struct fidfd_registrar *reg, u64 pages)
{
	return fidfd_driver_can_pin(reg->ibdev) &&
	       (pages > fidfd_registrar_pages(reg) ||
		reg->ibdev->ops.driver_id == RDMA_DRIVER_SIW);
}

/*
 * Even a region that peers only read is pinned for writing, if it can be. Otherwise
 * the owner's first store to a private page would leave the device with the old one.
 * Without a mapping that needs no syncs, the two would not see each other's bytes.
 */
static struct fidfd_sgl *fidfd_region_pages(struct fidfd_registrar *reg,
					    u64 addr, u64 len, int access)
{
	struct fidfd_ubuf ubuf;
	struct fidfd_sgl *sgl;
	u32 i;

	fidfd_ubuf_set(&ubuf, addr, len);
	sgl = fidfd_sgl_pin(reg, &ubuf, true);
	if (!sgl && !(access & IB_ACCESS_REMOTE_WRITE))
		sgl = fidfd_sgl_pin(reg, &ubuf, false);
	if (!sgl)
		return NULL;
	fidfd_pinset_share(&sgl->set, reg->ibdev);
	for (i = 0; i < sgl->set.count; i++) {
		if (!sgl->set.chunks[i].mapping ||
		    fidfd_pinset_map(&sgl->set, i, reg->ibdev)) {
			fidfd_sgl_free(reg, sgl, NULL, NULL);
			return NULL;
		}
	}
	return sgl;
}

static struct fidfd_sgl *fidfd_region_by_us(struct fidfd_registrar *reg,
					    u64 addr, u64 len, int access)
{
	struct fidfd_sgl *sgl = fidfd_region_pages(reg, addr, len, access);

	if (!sgl)
		return NULL;
	mutex_lock(&reg->lock);
	sgl->keys[0] = fidfd_key_expose(reg, sgl->set.chunks, sgl->set.count,
					access, true);
	mutex_unlock(&reg->lock);
	sgl->key_count = !!sgl->keys[0];
	if (sgl->key_count)
		return sgl;
	fidfd_sgl_free(reg, sgl, NULL, NULL);
	return NULL;
}

static struct fidfd_sgl *fidfd_region_by_driver(struct fidfd_registrar *reg,
						u64 addr, u64 len, int access)
{
	/* Its first page shows whether the platform would bounce it. */
	struct fidfd_sgl *sgl = fidfd_region_pages(reg, addr, 1, access);
	struct fidfd_mem *mem = reg->domain->mem;
	struct ib_mr *ibmr = NULL;
	struct fidfd_key *key;

	if (!sgl)
		return NULL;
	fidfd_pinset_release(&sgl->set);
	mutex_lock(&reg->lock);
	key = fidfd_key_alloc(reg);
	mutex_unlock(&reg->lock);
	if (key) {
		key->exposed = true;
		sgl->keys[sgl->key_count++] = key;
	}
	if (key && !fidfd_pin_make_room(mem, addr, len,
					access & IB_ACCESS_REMOTE_WRITE))
		ibmr = ib_reg_user_mr(reg->pd, addr, len, addr, access);
	if (IS_ERR_OR_NULL(ibmr)) {
		fidfd_sgl_free(reg, sgl, NULL, NULL);
		return NULL;
	}
	key->ibmr = ibmr;
	sgl->driver_pages = PFN_UP(offset_in_page(addr) + len);
	fidfd_pin_count(mem, sgl->driver_pages);
	return sgl;
}

static struct fidfd_sgl *fidfd_region_register(struct fidfd_registrar *reg,
					       u64 addr, u64 len, u32 rights)
{
	u64 pages = PFN_UP(offset_in_page(addr) + len);
	int access = rights & FIDFD_MR_REMOTE_READ ? IB_ACCESS_REMOTE_READ : 0;

	if (rights & FIDFD_MR_REMOTE_WRITE)
		access |= IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	if (!len || len > reg->ibdev->attrs.max_mr_size ||
	    !fidfd_registrar_pd(reg))
		return NULL;
	if (fidfd_driver_pins(reg, pages))
		return fidfd_region_by_driver(reg, addr, len, access);
	/* ocrdma cannot give a fast registration an address of our choosing. */
	if (pages > PFN_DOWN(reg->key_size) ||
	    reg->ibdev->ops.driver_id == RDMA_DRIVER_OCRDMA)
		return NULL;
	return fidfd_region_by_us(reg, addr, len, access);
}

/* A caller that holds the device only for one call detaches soon in any case. */
static void fidfd_region_evict(struct fidfd_attachment *att)
{
}

static bool fidfd_registrar_enter(struct fidfd_registrar *reg,
				  struct fidfd_attachment *att)
{
	*att = (struct fidfd_attachment){ .evict = fidfd_region_evict };
	if (fidfd_attach(att, reg->domain->obj.fabric->net, reg->device))
		return false;
	if (fidfd_registrar_get(reg))
		return true;
	fidfd_detach(att);
	return false;
}

/**
 * fidfd_registrar_pin() - pin a region, and open it to peers' devices
 * @reg: the registrar
 * @addr: its user address, by which peers name it too
 * @len: its length, which does not wrap
 * @access: enum fidfd_mr_access
 * @rkey: gets its rkey
 *
 * Context: A thread of the owner's, with no lock. May wait for page faults.
 * Return: 0 or -ENOBUFS.
 */
int fidfd_registrar_pin(struct fidfd_registrar *reg, u64 addr, u64 len,
			u32 access, u32 *rkey)
{
	struct fidfd_attachment att;
	struct fidfd_sgl *sgl;
	int err = -ENOBUFS;

	if (!fidfd_registrar_enter(reg, &att))
		return -ENOBUFS;
	sgl = fidfd_region_register(reg, addr, len, access);
	if (sgl) {
		*rkey = sgl->keys[0]->ibmr->rkey;
		mutex_lock(&reg->lock);
		if (!reg->closed &&
		    !xa_insert(&reg->regions, *rkey, sgl, GFP_KERNEL_ACCOUNT)) {
			WRITE_ONCE(reg->region_count, reg->region_count + 1);
			err = 0;
		}
		mutex_unlock(&reg->lock);
		if (err)
			fidfd_sgl_free(reg, sgl, NULL, NULL);
	}
	fidfd_registrar_put(reg);
	fidfd_detach(&att);
	return err;
}

/* While a region is in the table, the domain is a user and holds the device. */
static void fidfd_region_unpin(struct fidfd_registrar *reg, u32 rkey)
{
	struct fidfd_sgl *sgl;

	lockdep_assert_held(&reg->unpinning);
	mutex_lock(&reg->lock);
	sgl = xa_erase(&reg->regions, rkey);
	WRITE_ONCE(reg->region_count, reg->region_count - !!sgl);
	mutex_unlock(&reg->lock);
	if (sgl)
		fidfd_sgl_free(reg, sgl, NULL, NULL);
}

/**
 * fidfd_registrar_unpin() - take a region from the device, if it has it, and unpin it
 * @reg: the registrar
 * @rkey: from fidfd_registrar_pin()
 *
 * Context: May sleep. Takes the registrar's locks.
 */
void fidfd_registrar_unpin(struct fidfd_registrar *reg, u32 rkey)
{
	mutex_lock(&reg->unpinning);
	fidfd_region_unpin(reg, rkey);
	mutex_unlock(&reg->unpinning);
}

/**
 * fidfd_registrar_close() - unpin every region, and end the domain's use
 * @reg: the registrar, or NULL; it may be closed already
 *
 * Context: May sleep. The domain holds its device until this has first returned.
 */
void fidfd_registrar_close(struct fidfd_registrar *reg)
{
	struct fidfd_sgl *sgl;
	unsigned long rkey;
	bool closed;

	if (!reg)
		return;
	mutex_lock(&reg->unpinning);
	mutex_lock(&reg->lock);
	closed = reg->closed;
	reg->closed = true;
	mutex_unlock(&reg->lock);
	xa_for_each(&reg->regions, rkey, sgl) {
		fidfd_region_unpin(reg, rkey);
		cond_resched();
	}
	if (!closed)
		fidfd_registrar_put(reg);
	mutex_unlock(&reg->unpinning);
}

/**
 * fidfd_registrar_regions() - count the pinned regions
 * @reg: the registrar
 *
 * Context: Any context.
 * Return: how many there are.
 */
u32 fidfd_registrar_regions(const struct fidfd_registrar *reg)
{
	return READ_ONCE(reg->region_count);
}
