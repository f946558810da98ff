/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The header and the class that every kind of fd has. core/object.c explains an
 * object's lifetime.
 */
#ifndef FIDFD_CORE_OBJECT_H
#define FIDFD_CORE_OBJECT_H

#include <linux/fidfd.h>
#include <linux/fs.h>
#include <linux/llist.h>
#include <linux/mutex.h>
#include <linux/poll.h>
#include <linux/refcount.h>
#include <linux/seq_file.h>

#include "core/report.h"
#include "limits.h"

struct fidfd_domain;
struct fidfd_fabric;
struct fidfd_obj;
struct rdma_cgroup;

enum fidfd_kind {
	FIDFD_KIND_FABRIC,
	FIDFD_KIND_DOMAIN,
	FIDFD_KIND_EQ,
	FIDFD_KIND_CQ,
	FIDFD_KIND_CNTR,
	FIDFD_KIND_WAITSET,
	FIDFD_KIND_POLLSET,
	FIDFD_KIND_PEP,
	FIDFD_KIND_EP,
};

#define FIDFD_MAX_COMMAND 128 /* bytes in the largest struct of an ioctl */

#define FIDFD_IOCTL_OUT BIT(0) /* copy the struct back on success */
#define FIDFD_IOCTL_OWNER BIT(1) /* only for the domain's address space */
#define FIDFD_IOCTL_PLAIN BIT(2) /* a struct fidfd_plain */

/*
 * @run gets a kernel copy of the struct, and returns what the ioctl does. If the
 * struct has grown, @old_size is what it was released with, and the rest is zero.
 */
struct fidfd_ioctl {
	unsigned int cmd;
	u16 size;
	u8 old_size;
	u8 flags;
	long (*run)(struct fidfd_obj *obj, void *arg);
};

#define FIDFD_IOCTL(_cmd, _struct, _flags, _run)                              \
	{                                                                     \
		.cmd = _cmd, .size = sizeof(struct _struct), .flags = _flags, \
		.run = _run,                                                  \
	}

/* For a struct that has grown from @_old_size. */
#define FIDFD_IOCTL_GROWN(_cmd, _struct, _old_size, _flags, _run)    \
	{                                                            \
		.cmd = _cmd, .size = sizeof(struct _struct),         \
		.old_size = _old_size, .flags = _flags, .run = _run, \
	}

#define FIDFD_IOCTL_OWNED(_cmd, _struct, _run) \
	FIDFD_IOCTL(_cmd, _struct, FIDFD_IOCTL_OWNER, _run)

#define FIDFD_IOCTL_NOARG(_cmd, _flags, _run) \
	FIDFD_IOCTL(_cmd, fidfd_plain, (_flags) | FIDFD_IOCTL_PLAIN, _run)

/**
 * struct fidfd_class - what one kind of fd does; all but @free is optional
 * @kind: the kind
 * @name: the anonymous inode's name, such as "[fidfd-cq]"
 * @ioctls: its commands, hottest first, ending in an empty entry
 * @poll: as in file_operations
 * @read: as read_iter; @nonblock covers O_NONBLOCK and IOCB_NOWAIT
 * @mmap: as in file_operations
 * @show: describes it, to fdinfo or netlink. May sleep, and may come after
 *	@retire and @release.
 * @show_parts: describes to netlink its parts that are not fds
 * @retire: ends the object's work, once: at FIDFD_CLOSE, or when the fd and all
 *	dependents are gone. May sleep. Calls may still be running on the fd.
 * @release: the fd is gone, though dependents may remain. May sleep.
 * @hangup: the domain lost its device or its address space. Endpoints get it
 *	first, so that queues hold every last completion when they do. Called
 *	once, with the domain's lock held; it may come after @retire.
 * @free: frees the memory. Process context, possibly under an endpoint's lock.
 */
struct fidfd_class {
	enum fidfd_kind kind;
	const char *name;
	const struct fidfd_ioctl *ioctls;
	__poll_t (*poll)(struct fidfd_obj *obj, struct file *file,
			 poll_table *pt);
	ssize_t (*read)(struct fidfd_obj *obj, struct iov_iter *to,
			bool nonblock);
	int (*mmap)(struct fidfd_obj *obj, struct vm_area_struct *vma);
	void (*show)(struct fidfd_obj *obj, struct fidfd_report *r);
	void (*show_parts)(struct fidfd_obj *obj, struct fidfd_report *r);
	void (*retire)(struct fidfd_obj *obj);
	void (*release)(struct fidfd_obj *obj);
	void (*hangup)(struct fidfd_obj *obj);
	void (*free)(struct fidfd_obj *obj);
};

/**
 * struct fidfd_obj - the common header of every object
 * @class: what it is
 * @id: names it in netlink, fdinfo and tracepoints
 * @refs: keeps the memory, and that of @domain and @fabric
 * @uses: keeps it working: one for the fd and one for each dependent. Zero once
 *	it is retired. While not zero it holds a reference, and a use of the
 *	parent.
 * @file_use: the fd still has its use
 * @calls: the ioctls and reads on its fd
 * @fabric: its fabric; a fabric's is itself
 * @domain: its domain, if it has one; a domain's is itself
 * @node: in the domain's list from publication until it is retired; under the
 *	domain's lock
 * @rdmacg: the RDMA cgroup that it is charged to, if any; under that lock
 * @unuse_node: in the list of objects whose last use a worker drops
 */
struct fidfd_obj {
	const struct fidfd_class *class;
	u32 id;
	refcount_t refs;
	refcount_t uses;
	bool file_use;
	atomic64_t calls;
	struct fidfd_fabric *fabric;
	struct fidfd_domain *domain;
	struct list_head node;
	struct rdma_cgroup *rdmacg;
	struct llist_node unuse_node;
};

extern const struct file_operations fidfd_fops;

int fidfd_obj_init(struct fidfd_obj *obj, const struct fidfd_class *class,
		   struct fidfd_obj *parent);
int fidfd_obj_publish(struct fidfd_obj *obj);
void fidfd_obj_abort(struct fidfd_obj *obj);

static inline void fidfd_obj_get(struct fidfd_obj *obj)
{
	refcount_inc(&obj->refs);
}

void fidfd_obj_put(struct fidfd_obj *obj);
void fidfd_obj_show(struct fidfd_obj *obj, struct fidfd_report *r);

/*
 * Takes a use, which makes FIDFD_CLOSE fail with EBUSY. Returns false if the
 * object is retired.
 */
static inline bool __must_check fidfd_obj_use(struct fidfd_obj *obj)
{
	return refcount_inc_not_zero(&obj->uses);
}

/* Takes another use, for a caller that has one already. */
static inline void fidfd_obj_use_again(struct fidfd_obj *obj)
{
	refcount_inc(&obj->uses);
}

void fidfd_obj_unuse(struct fidfd_obj *obj);

void fidfd_obj_unuse_async(struct fidfd_obj *obj);

static inline bool fidfd_obj_is_ep(const struct fidfd_obj *obj)
{
	return obj->class->kind == FIDFD_KIND_EP;
}

static inline bool fidfd_obj_retired(const struct fidfd_obj *obj)
{
	return !refcount_read(&obj->uses);
}

struct fidfd_obj *fidfd_obj_from_fd(int fd, unsigned int kinds,
				    const struct fidfd_obj *related);

#endif
