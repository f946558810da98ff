// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What every fid shares: allocation, reference counting, its fd, and the
 * dispatch of fi_close(), fi_bind() and fi_control() to its class. Objects form
 * a tree under their fabric, and each holds a reference to its parent.
 */
#include <unistd.h>

#include "object.h"

static int object_retire(struct fidfd_object *obj)
{
	int ret = 0;

	if (load_acquire(&obj->refs) > 1)
		return -FI_EBUSY;

	if (obj->class->retire)
		ret = obj->class->retire(obj);
	else if (obj->fd >= 0)
		ret = fidfd_cmd(obj->fd, FIDFD_CLOSE, fidfd_plain);

	/* Another process owns it, or its device is gone: just close the fd. */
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

/**
 * fidfd_object_alloc() - allocate an object with one reference and no fd
 * @size: of the struct that begins with the object
 * @class: its operations
 * @fclass: libfabric's class
 * @parent: gains a reference; NULL for a fabric
 * @context: the program's context for it
 *
 * Context: Takes no lock.
 * Return: the struct, otherwise zeroed, or NULL.
 */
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
	obj->generation = fidfd_fork_generation;
	obj->refs = 1;
	obj->class = class;
	obj->parent = fidfd_object_get(parent);
	return obj;
}

/**
 * fidfd_object_create() - make the module's object, and keep its fd
 * @obj: the object
 * @factory_fd: the fabric or the domain that makes it
 * @request: the ioctl
 * @arg: its struct, or NULL for struct fidfd_plain
 *
 * Context: Only while opening @obj.
 * Return: 0, or a negative libfabric errno.
 */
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

/**
 * fidfd_object_map() - map the object's shared memory until it is freed
 * @obj: the object
 * @len: bytes to map
 * @offset: FIDFD_MMAP_KERNEL or FIDFD_MMAP_USER
 *
 * Context: Takes no lock. It may succeed only once for each object.
 * Return: the address, which is also in @obj->map, or NULL.
 */
void *fidfd_object_map(struct fidfd_object *obj, size_t len, uint64_t offset)
{
	obj->map = fidfd_map(obj->fd, len, offset);
	obj->map_len = len;
	return obj->map;
}

/**
 * fidfd_object_finish() - end an open call: give the program the object, or
 *	free it
 * @obj: the object
 * @error: 0, or a negative libfabric errno
 * @fid: the program's pointer to a fid of any type, set on success
 *
 * Context: As fidfd_object_put().
 * Return: @error.
 */
int fidfd_object_finish(struct fidfd_object *obj, int error, void *fid)
{
	if (error)
		fidfd_object_put(obj);
	else
		memcpy(fid, &obj, sizeof(obj));
	return error;
}

/**
 * fidfd_object_get() - take a reference
 * @obj: the object, or NULL
 *
 * Context: Takes no lock.
 * Return: @obj.
 */
struct fidfd_object *fidfd_object_get(struct fidfd_object *obj)
{
	if (obj)
		__atomic_add_fetch(&obj->refs, 1, __ATOMIC_RELAXED);
	return obj;
}

/**
 * fidfd_object_put() - drop a reference; the last frees the object, and puts
 *	its parent
 * @obj: the object, or NULL
 *
 * Context: Freeing may take a wait set's lock or handles_lock of pep.c, so the
 * caller must hold neither.
 */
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

/**
 * fidfd_object_replace() - move a counted pointer to another object
 * @slot: the pointer
 * @obj: its new target
 *
 * Context: As fidfd_object_put(). The caller keeps other threads from @slot.
 */
void fidfd_object_replace(struct fidfd_object **slot, struct fidfd_object *obj)
{
	struct fidfd_object *old = *slot;

	*slot = fidfd_object_get(obj);
	fidfd_object_put(old);
}

/**
 * fidfd_object_of() - check a fid that the program has passed
 * @fid: any provider's fid, or NULL
 * @fclass: the class that it must have, or FI_CLASS_UNSPEC
 *
 * Context: Takes no lock.
 * Return: the object, or NULL unless it is ours and of that class.
 */
struct fidfd_object *fidfd_object_of(const void *fid, size_t fclass)
{
	struct fidfd_object *obj = (struct fidfd_object *)fid;

	if (!obj || obj->fid.ops != &object_ops)
		return NULL;
	if (fclass != FI_CLASS_UNSPEC && obj->fid.fclass != fclass)
		return NULL;
	return obj;
}

/**
 * fidfd_object_fabric() - find the root of an object's tree
 * @obj: the object
 *
 * Context: Takes no lock.
 * Return: the fabric, which lives as long as @obj.
 */
struct fidfd_fabric *fidfd_object_fabric(struct fidfd_object *obj)
{
	while (obj->parent)
		obj = obj->parent;
	return (struct fidfd_fabric *)obj;
}
