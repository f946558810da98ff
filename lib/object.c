// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The life of an object, and the calls that every fid takes. */
#include <unistd.h>

#include "object.h"

static int object_retire(struct fidfd_object *obj)
{
	int ret;

	if (load_acquire(&obj->refs) > 1)
		return -FI_EBUSY;

	if (obj->class->retire)
		ret = obj->class->retire(obj);
	else
		ret = fidfd_cmd(obj->fd, FIDFD_CLOSE, fidfd_plain);

	/* Not ours to retire, or dead already: only the fd is left to drop. */
	if (ret == -FI_EPERM || ret == -FI_ENODEV || ret == -FI_EOPBADSTATE)
		return 0;
	return ret;
}

static int object_close(struct fid *fid)
{
	struct fidfd_object *obj = fidfd_object_of(fid, FI_CLASS_UNSPEC);
	int ret;

	if (!obj)
		return -FI_EINVAL;

	if (!fidfd_object_inherited(obj)) {
		ret = object_retire(obj);
		if (ret)
			return ret;
	}
	fidfd_object_put(obj);
	return 0;
}

static int object_bind(struct fid *fid, struct fid *bfid, uint64_t flags)
{
	struct fidfd_object *obj = to_object(fid);
	struct fidfd_object *other = fidfd_object_of(bfid, FI_CLASS_UNSPEC);

	if (!obj->class->bind)
		return -FI_ENOSYS;
	if (!other || fidfd_object_fabric(other) != fidfd_object_fabric(obj))
		return -FI_EINVAL;
	return obj->class->bind(obj, other, flags);
}

static int object_control(struct fid *fid, int command, void *arg)
{
	struct fidfd_object *obj = to_object(fid);

	if (command == FI_FIDFD_GET_FD && obj->fd >= 0) {
		if (!arg)
			return -FI_EINVAL;
		*(int *)arg = obj->fd;
		return 0;
	}
	if (!obj->class->control)
		return -FI_ENOSYS;
	return obj->class->control(obj, command, arg);
}

static struct fi_ops object_ops = {
	.size = sizeof(struct fi_ops),
	.close = object_close,
	.bind = object_bind,
	.control = object_control,
	.ops_open = FIDFD_NOSYS,
};

/* Returns @size zeroed bytes that begin with the object, or NULL. */
void *fidfd_object_alloc(size_t size, const struct fidfd_class *class,
			 size_t fclass, struct fidfd_object *parent,
			 void *context)
{
	struct fidfd_object *obj = calloc(1, size);

	if (!obj)
		return NULL;

	obj->fid.fclass = fclass;
	obj->fid.context = context;
	obj->fid.ops = &object_ops;
	obj->fd = -1;
	obj->generation = fidfd_generation;
	obj->refs = 1;
	obj->class = class;
	obj->parent = fidfd_object_get(parent);
	return obj;
}

/* Gives the object its fd. A NULL @arg stands for struct fidfd_plain. */
int fidfd_object_create(struct fidfd_object *obj, int factory_fd,
			unsigned long request, void *arg)
{
	int fd = arg ? fidfd_call(factory_fd, request, arg) :
		       fidfd_cmd(factory_fd, request, fidfd_plain);

	if (fd < 0)
		return fd;
	obj->fd = fd;
	return 0;
}

void *fidfd_object_map(struct fidfd_object *obj, size_t len, uint64_t offset)
{
	obj->map = fidfd_map(obj->fd, len, offset);
	obj->map_len = len;
	return obj->map;
}

int fidfd_object_finish(struct fidfd_object *obj, int error, void *fid)
{
	if (error)
		fidfd_object_put(obj);
	else
		memcpy(fid, &obj, sizeof(obj));
	return error;
}

struct fidfd_object *fidfd_object_get(struct fidfd_object *obj)
{
	if (obj)
		__atomic_add_fetch(&obj->refs, 1, __ATOMIC_RELAXED);
	return obj;
}

void fidfd_object_put(struct fidfd_object *obj)
{
	while (obj && !__atomic_sub_fetch(&obj->refs, 1, __ATOMIC_ACQ_REL)) {
		struct fidfd_object *parent = obj->parent;

		fidfd_no_cancel();
		if (obj->class->release)
			obj->class->release(obj);
		if (obj->map)
			munmap(obj->map, obj->map_len);
		if (obj->fd >= 0)
			close(obj->fd);
		free(obj);
		obj = parent;
	}
}

void fidfd_object_replace(struct fidfd_object **slot, struct fidfd_object *obj)
{
	struct fidfd_object *old = *slot;

	*slot = fidfd_object_get(obj);
	fidfd_object_put(old);
}

/* NULL unless @fid is this provider's, and of @fclass if that is specified. */
struct fidfd_object *fidfd_object_of(const void *fid, size_t fclass)
{
	struct fidfd_object *obj = (struct fidfd_object *)fid;

	if (!obj || obj->fid.ops != &object_ops)
		return NULL;
	if (fclass != FI_CLASS_UNSPEC && obj->fid.fclass != fclass)
		return NULL;
	return obj;
}

struct fidfd_fabric *fidfd_object_fabric(struct fidfd_object *obj)
{
	while (obj->parent)
		obj = obj->parent;
	return (struct fidfd_fabric *)obj;
}
