// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Opening and closing a transport context's device and PD, for RC and UD alike. */
#include "xprt/rdma/device.h"
#include "xprt/rdma/pd.h"
#include "xprt/rdma/quarantine.h"

static void fidfd_pd_evict(struct fidfd_attachment *att)
{
	struct fidfd_pd *pd = container_of(att, struct fidfd_pd, attachment);

	WRITE_ONCE(pd->xprt->evicted, true);
	pd->xprt->evict(pd->xprt);
}

/**
 * fidfd_pd_open() - attach to the domain's device
 * @pd: the context's PD
 * @xprt: the transport context that embeds @pd
 *
 * From the moment of attaching, @xprt->evict() may be called.
 *
 * Context: Needs the progress lock.
 * Return: 0, or -ENODEV if the device is going.
 */
int fidfd_pd_open(struct fidfd_pd *pd, struct fidfd_xprt *xprt)
{
	struct fidfd_domain *domain = xprt->progress->domain;
	int err;

	pd->xprt = xprt;
	pd->attachment.evict = fidfd_pd_evict;
	err = fidfd_attach_beside(&pd->attachment, domain->attachment);
	if (err)
		return err;
	pd->ibdev = fidfd_attachment_ibdev(&pd->attachment);
	return 0;
}

/**
 * fidfd_pd_alloc() - allocate the PD, unless that has been done
 * @pd: an open context's PD
 *
 * Context: May sleep. The caller keeps two calls apart.
 * Return: 0 or -ENOMEM.
 */
int fidfd_pd_alloc(struct fidfd_pd *pd)
{
	struct ib_pd *ibpd = pd->ibpd ?: ib_alloc_pd(pd->ibdev, 0);

	if (IS_ERR(ibpd))
		return -ENOMEM;
	pd->ibpd = ibpd;
	return 0;
}

/**
 * fidfd_pd_close() - free the PD and detach from the device
 * @pd: the context's PD
 *
 * Every QP and MR of the PD must be destroyed or in quarantine.
 *
 * Context: Needs the progress lock.
 */
void fidfd_pd_close(struct fidfd_pd *pd)
{
	if (pd->ibpd)
		fidfd_teardown_pd(pd->ibpd);
	pd->ibpd = NULL;
	fidfd_detach(&pd->attachment);
}

/**
 * fidfd_pd_vector() - choose the completion vector for a new CQ
 * @pd: the context's PD
 *
 * Context: Any context, while @pd is open.
 * Return: the vector for the CPU that the progress context asks for, or else
 *	for the transport context's.
 */
u32 fidfd_pd_vector(const struct fidfd_pd *pd)
{
	int cpu = READ_ONCE(pd->xprt->progress->cpu);

	return (cpu < 0 ? pd->xprt->cpu : cpu) % pd->ibdev->num_comp_vectors;
}
