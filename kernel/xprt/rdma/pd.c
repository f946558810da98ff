// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Opening and closing a transport context's device and PD, for RC and UD alike. */
#include <linux/topology.h>

#include "xprt/rdma/compat.h"
#include "xprt/rdma/device.h"
#include "xprt/rdma/pd.h"
#include "xprt/rdma/quarantine.h"
#include "xprt/rdma/registrar.h"

static void fidfd_pd_evict(struct fidfd_attachment *att)
{
	struct fidfd_pd *pd = container_of(att, struct fidfd_pd, attachment);

	WRITE_ONCE(pd->xprt->evicted, true);
	pd->xprt->notify(pd->xprt);
}

static void fidfd_pd_port_changed(struct fidfd_attachment *att)
{
	struct fidfd_pd *pd = container_of(att, struct fidfd_pd, attachment);

	WRITE_ONCE(pd->xprt->port_changed, true);
	pd->xprt->notify(pd->xprt);
}

/**
 * fidfd_pd_open() - attach to a context's device
 * @pd: the context's PD
 * @xprt: the transport context that embeds @pd
 *
 * From the moment of attaching, @xprt->notify() may be called.
 *
 * Context: Needs the progress lock.
 * Return: 0, or -ENODEV if the device is going.
 */
int fidfd_pd_open(struct fidfd_pd *pd, struct fidfd_xprt *xprt)
{
	int err;

	pd->xprt = xprt;
	pd->attachment.evict = fidfd_pd_evict;
	pd->attachment.port_changed = fidfd_pd_port_changed;
	err = fidfd_attach(&pd->attachment, fidfd_xprt_net(xprt), xprt->device);
	if (err)
		return err;
	pd->ibdev = fidfd_attachment_ibdev(&pd->attachment);
	xprt->attachment = &pd->attachment;
	return 0;
}

/**
 * fidfd_pd_share() - use the domain's PD in place of one of its own
 * @pd: the PD of a context that has just been opened
 *
 * Context: Needs the progress lock.
 * Return: false if the domain has none on this device.
 */
bool fidfd_pd_share(struct fidfd_pd *pd)
{
	struct fidfd_registrar *reg = pd->xprt->progress->domain->registrar;

	if (reg && reg->device == pd->ibdev->index && fidfd_registrar_get(reg))
		pd->registrar = reg;
	return pd->registrar;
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
	struct ib_pd *ibpd = pd->ibpd;

	if (!ibpd)
		ibpd = pd->registrar ? fidfd_registrar_pd(pd->registrar) :
				       ib_alloc_pd(pd->ibdev, 0);
	if (IS_ERR_OR_NULL(ibpd))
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
	if (pd->registrar)
		fidfd_registrar_put(pd->registrar);
	else if (pd->ibpd)
		fidfd_teardown_pd(pd->ibpd);
	pd->registrar = NULL;
	pd->ibpd = NULL;
	fidfd_detach(&pd->attachment);
}

/*
 * The CPU that a vector's interrupt is meant for, or nr_cpu_ids if it has none.
 * No driver of Linux 6.12 answers ib_get_vector_affinity(), so this repeats what
 * they ask of the interrupt core: mlx5 spreads its vectors outward from the
 * adapter's node, and irdma gives vector N to CPU N.
 */
static unsigned int fidfd_vector_cpu(struct ib_device *ibdev, u32 vector,
				     unsigned int wanted)
{
	const struct cpumask *mask = ib_get_vector_affinity(ibdev, vector);

	if (mask)
		return cpumask_test_cpu(wanted, mask) ? wanted :
							cpumask_first(mask);
	if (ibdev->ops.driver_id == RDMA_DRIVER_MLX5)
		return cpumask_local_spread(vector, ibdev_to_node(ibdev));
	return vector;
}

/* Rises from the same CPU, over the same core, to the farthest node. */
static int fidfd_vector_distance(struct ib_device *ibdev, u32 vector,
				 unsigned int wanted)
{
	unsigned int cpu = fidfd_vector_cpu(ibdev, vector, wanted);

	if (cpu == wanted)
		return 0;
	if (cpu >= nr_cpu_ids || !cpu_online(cpu))
		return INT_MAX;
	if (cpumask_test_cpu(cpu, topology_sibling_cpumask(wanted)))
		return 1;
	return node_distance(cpu_to_node(wanted), cpu_to_node(cpu));
}

/**
 * fidfd_pd_vector() - choose the completion vector for a new CQ
 * @pd: the context's PD
 *
 * Context: Any context, while @pd is open.
 * Return: the vector whose interrupt is nearest the CPU that the progress context
 *	asks for, or else the transport context's.
 */
u32 fidfd_pd_vector(const struct fidfd_pd *pd)
{
	int asked = READ_ONCE(pd->xprt->progress->cpu);
	unsigned int cpu = asked < 0 ? pd->xprt->cpu : asked;
	u32 count = pd->ibdev->num_comp_vectors;
	int least = INT_MAX;
	u32 i, best = 0;

	if (cpu >= nr_cpu_ids)
		cpu = raw_smp_processor_id();
	/* Each CPU starts elsewhere, so that equally near vectors share the load. */
	for (i = 0; i < count && least; i++) {
		u32 vector = (cpu + i) % count;
		int distance = fidfd_vector_distance(pd->ibdev, vector, cpu);

		if (distance < least) {
			least = distance;
			best = vector;
		}
	}
	return best;
}
