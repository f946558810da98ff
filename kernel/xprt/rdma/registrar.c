// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The life of a domain's own PD. An rkey works on every QP of its PD, so the
 * endpoints that open regions to peers' devices share this one, and so do verbs
 * endpoints. Nothing is asked of the device until one of them, or a region, needs it.
 */
#include <linux/slab.h>

#include "xprt/rdma/device.h"
#include "xprt/rdma/keys.h"
#include "xprt/rdma/quarantine.h"

/**
 * fidfd_registrar_create() - give a domain its registrar
 * @domain: a new domain that holds its device
 *
 * Context: Process context; may sleep.
 * Return: 0 or -ENOMEM.
 */
int fidfd_registrar_create(struct fidfd_domain *domain)
{
	struct ib_device *ibdev = fidfd_attachment_ibdev(domain->attachment);
	struct fidfd_registrar *reg = kzalloc(sizeof(*reg), GFP_KERNEL_ACCOUNT);

	if (!reg)
		return -ENOMEM;
	reg->domain = domain;
	reg->ibdev = ibdev;
	reg->device = ibdev->index;
	reg->page_size = fidfd_device_page_size(ibdev);
	reg->key_size = fidfd_device_key_size(ibdev);
	reg->max_sge = fidfd_device_verbs_sges(ibdev);
	refcount_set(&reg->users, 1);
	mutex_init(&reg->unpinning);
	mutex_init(&reg->lock);
	xa_init_flags(&reg->regions, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&reg->spare);
	INIT_LIST_HEAD(&reg->busy);
	INIT_LIST_HEAD(&reg->idle);
	domain->registrar = reg;
	return 0;
}

/**
 * fidfd_registrar_destroy() - free a registrar that has no user
 * @reg: the registrar, or NULL
 *
 * Context: Any context.
 */
void fidfd_registrar_destroy(struct fidfd_registrar *reg)
{
	if (reg)
		xa_destroy(&reg->regions);
	kfree(reg);
}

/**
 * fidfd_registrar_pd() - get the PD, which is allocated the first time
 * @reg: the registrar, of which the caller is a user
 *
 * Context: May sleep. Takes the registrar's lock.
 * Return: the PD, or NULL.
 */
struct ib_pd *fidfd_registrar_pd(struct fidfd_registrar *reg)
{
	/* Pairs with the release below. */
	struct ib_pd *pd = smp_load_acquire(&reg->pd);

	if (pd)
		return pd;
	mutex_lock(&reg->lock);
	pd = reg->pd ?: ib_alloc_pd(reg->ibdev, 0);
	if (IS_ERR(pd))
		pd = NULL;
	/* Pairs with the acquire above. */
	smp_store_release(&reg->pd, pd);
	mutex_unlock(&reg->lock);
	return pd;
}

/**
 * fidfd_registrar_put() - stop being a user; the last frees all that the device has
 * @reg: the registrar
 *
 * Context: May sleep. The caller still holds the device.
 */
void fidfd_registrar_put(struct fidfd_registrar *reg)
{
	if (!refcount_dec_and_test(&reg->users))
		return;
	mutex_lock(&reg->lock);
	fidfd_keys_exit(reg);
	if (reg->pd)
		fidfd_teardown_pd(reg->pd);
	reg->pd = NULL;
	mutex_unlock(&reg->lock);
}
