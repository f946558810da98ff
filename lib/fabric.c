// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A fabric: one open file of the module, and the root of the tree of objects.
 * libfabric comes here from provider.c.
 */
#include "domain.h"
#include "endpoint.h"
#include "queue.h"

static const struct fidfd_class fabric_class = {};

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids,
			  int count)
{
	for (int i = 0; i < count; i++) {
		struct fidfd_object *obj;
		int ret;

		obj = fidfd_object_of(fids[i], FI_CLASS_UNSPEC);
		if (!obj || !obj->class->trywait)
			return -FI_EINVAL;
		ret = obj->class->trywait(obj);
		if (ret)
			return ret;
	}
	return 0;
}

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(struct fi_ops_fabric),
	.domain = fidfd_domain_open,
	.passive_ep = fidfd_pep_open,
	.eq_open = fidfd_eq_open,
	.wait_open = fidfd_waitset_open,
	.trywait = fabric_trywait,
};

/**
 * fidfd_fabric_open() - fi_fabric()
 * @attr: its attributes
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid,
		      void *context)
{
	struct fidfd_fabric *fabric;
	int fd;

	if (strcmp(attr->name, FIDFD_NAME))
		return -FI_ENODATA;

	fabric = fidfd_object_alloc(sizeof(*fabric), &fabric_class,
				    FI_CLASS_FABRIC, NULL, context);
	if (!fabric)
		return -FI_ENOMEM;

	fd = fidfd_module_open(&fabric->query);
	if (fd < 0)
		return fidfd_object_finish(
			&fabric->obj,
			fd == -ENOENT ? -FI_ENODEV : fidfd_errno(fd), fid);

	fabric->obj.fd = fd;
	fabric->obj.fabric.ops = &fabric_ops;
	return fidfd_object_finish(
		&fabric->obj,
		fidfd_params_read(&fabric->params, &fabric->query), fid);
}
