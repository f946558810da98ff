// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What all fds share: their lifetime, the dispatch of ioctls, and the file
 * operations, which call the object's class.
 *
 * An object has two counts. Uses keep it working: the fd has one, and so has
 * each dependent, such as an endpoint that is bound to a CQ. Dropping the last
 * use retires the object. References keep only its memory, and that of its
 * parent: its domain, or else its fabric.
 *
 * To make an object, allocate it, call fidfd_obj_init(), finish building it,
 * and call fidfd_obj_publish().
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "core/domain.h"
#include "core/id.h"
#include "core/object.h"

/* Room for the largest command. kernel/abi.c checks that each one fits. */
union fidfd_command {
	struct fidfd_plain plain;
	u64 words[FIDFD_MAX_COMMAND / sizeof(u64)];
};

static struct fidfd_obj *fidfd_obj_parent(struct fidfd_obj *obj)
{
	if (obj->domain && obj != &obj->domain->obj)
		return &obj->domain->obj;
	return obj != &obj->fabric->obj ? &obj->fabric->obj : NULL;
}

/**
 * fidfd_obj_init() - set up an object's header, and charge it to its user
 * @obj: a zeroed object
 * @class: its class
 * @parent: the fabric or domain whose ioctl this is. NULL for a fabric, which
 *	must have set obj->fabric.
 *
 * After success, call either fidfd_obj_publish() or fidfd_obj_abort(). After
 * failure there is nothing to undo.
 *
 * Context: Process context. May sleep.
 * Return: 0, -ENOSPC at the user's limit, -EBADFD if @parent is retired, or
 * -ENOMEM.
 */
int fidfd_obj_init(struct fidfd_obj *obj, const struct fidfd_class *class,
		   struct fidfd_obj *parent)
{
	int err;

	if (parent) {
		obj->fabric = parent->fabric;
		obj->domain = parent->domain;
	}
	err = fidfd_user_charge(obj->fabric->user, FIDFD_RES_OBJECTS);
	if (err)
		return err;
	err = fidfd_id_reserve(obj);
	if (err)
		goto err_uncharge;
	if (parent) {
		err = -EBADFD;
		if (!fidfd_obj_use(parent))
			goto err_release_id;
		fidfd_obj_get(parent);
	}

	obj->class = class;
	/* One reference for all uses together, and one for the file. */
	refcount_set(&obj->refs, 2);
	refcount_set(&obj->uses, 1);
	obj->file_use = true;
	INIT_LIST_HEAD(&obj->node);
	return 0;

err_release_id:
	fidfd_id_release(obj);
err_uncharge:
	fidfd_user_uncharge(obj->fabric->user, FIDFD_RES_OBJECTS);
	return err;
}

/**
 * fidfd_obj_put() - drop a reference, and free the object with the last
 * @obj: the object, or NULL
 *
 * Context: Process context. An endpoint's lock may be held.
 */
void fidfd_obj_put(struct fidfd_obj *obj)
{
	while (obj && refcount_dec_and_test(&obj->refs)) {
		struct fidfd_obj *parent = fidfd_obj_parent(obj);

		fidfd_user_uncharge(obj->fabric->user, FIDFD_RES_OBJECTS);
		fidfd_id_release(obj);
		obj->class->free(obj);
		obj = parent;
	}
}

static bool fidfd_obj_in_domain(const struct fidfd_obj *obj)
{
	return obj->domain && obj != &obj->domain->obj;
}

/* Also retires each ancestor that loses its last use as a result. */
static void fidfd_obj_retire(struct fidfd_obj *obj)
{
	do {
		struct fidfd_obj *parent = fidfd_obj_parent(obj);

		if (obj->class->retire)
			obj->class->retire(obj);
		if (fidfd_obj_in_domain(obj))
			fidfd_domain_del_obj(obj);
		fidfd_obj_put(obj);
		obj = parent;
	} while (obj && refcount_dec_and_test(&obj->uses));
}

/**
 * fidfd_obj_unuse() - drop a use, and retire the object with the last
 * @obj: the object
 *
 * Context: Retiring sleeps and takes the domain's lock, so hold no lock of
 * ours.
 */
void fidfd_obj_unuse(struct fidfd_obj *obj)
{
	might_sleep();
	if (refcount_dec_and_test(&obj->uses))
		fidfd_obj_retire(obj);
}

static LLIST_HEAD(fidfd_last_uses);

static void fidfd_last_uses_drop(struct work_struct *work)
{
	struct llist_node *first = llist_del_all(&fidfd_last_uses);
	struct fidfd_obj *obj, *next;

	llist_for_each_entry_safe(obj, next, first, unuse_node)
		fidfd_obj_unuse(obj);
}

static DECLARE_WORK(fidfd_last_uses_work, fidfd_last_uses_drop);

/**
 * fidfd_obj_unuse_async() - drop a use, leaving the last to a worker
 * @obj: the object
 *
 * Context: Any lock may be held.
 */
void fidfd_obj_unuse_async(struct fidfd_obj *obj)
{
	/*
	 * The listed use keeps any other from being the last, so @obj is never
	 * on the list twice.
	 */
	if (refcount_dec_not_one(&obj->uses))
		return;
	llist_add(&obj->unuse_node, &fidfd_last_uses);
	queue_work(fidfd_close_wq, &fidfd_last_uses_work);
}

/**
 * fidfd_obj_abort() - drop the use and the reference of an object's file
 * @obj: the object
 *
 * Called when the file is released, or to give up an object that never got one.
 *
 * Context: May sleep. No lock of ours may be held.
 */
void fidfd_obj_abort(struct fidfd_obj *obj)
{
	if (obj->class->release)
		obj->class->release(obj);
	if (obj->file_use)
		fidfd_obj_unuse(obj);
	fidfd_obj_put(obj);
}

/**
 * fidfd_obj_publish() - give a finished object its fd
 * @obj: the object, which the caller must not touch afterwards
 *
 * On failure the object is retired and freed.
 *
 * Context: May sleep. No lock of ours may be held.
 * Return: the new fd, or a negative errno.
 */
int fidfd_obj_publish(struct fidfd_obj *obj)
{
	struct file *file;
	int fd, err;

	fd = get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0) {
		err = fd;
		goto err_abort;
	}
	err = fidfd_obj_in_domain(obj) ? fidfd_domain_add_obj(obj) : 0;
	if (err)
		goto err_put_fd;
	file = anon_inode_getfile(obj->class->name, &fidfd_fops, obj, O_RDWR);
	if (IS_ERR(file)) {
		err = PTR_ERR(file);
		goto err_put_fd;
	}
	stream_open(file_inode(file), file);
	file->f_mode |= FMODE_NOWAIT;
	fidfd_id_publish(obj);
	fd_install(fd, file);
	return fd;

err_put_fd:
	put_unused_fd(fd);
err_abort:
	fidfd_obj_abort(obj);
	return err;
}

static int fidfd_obj_check(const struct fidfd_obj *obj, unsigned int kinds,
			   const struct fidfd_obj *related)
{
	if (!(kinds & BIT(obj->class->kind)))
		return -EINVAL;
	if (!related)
		return 0;
	if (obj->fabric != related->fabric ||
	    (obj->domain && related->domain && obj->domain != related->domain))
		return -EXDEV;
	return 0;
}

/**
 * fidfd_obj_from_fd() - look up an fd of the calling process
 * @fd: the fd
 * @kinds: the kinds to accept, as a mask of BIT(kind)
 * @related: unless NULL, the object must have the same fabric as this one and,
 *	if both have a domain, the same domain
 *
 * Context: Process context.
 * Return: the object, with a use. Or an ERR_PTR(): -EBADF, -EINVAL for a wrong
 * kind, -EXDEV for another fabric or domain, -EBADFD if it is retired.
 */
struct fidfd_obj *fidfd_obj_from_fd(int fd, unsigned int kinds,
				    const struct fidfd_obj *related)
{
	struct file *file = fget(fd);
	struct fidfd_obj *obj;
	int err = -EINVAL;

	if (!file)
		return ERR_PTR(-EBADF);
	obj = file->private_data;
	if (file->f_op == &fidfd_fops)
		err = fidfd_obj_check(obj, kinds, related);
	if (!err && !fidfd_obj_use(obj))
		err = -EBADFD;
	fput(file);
	return err ? ERR_PTR(err) : obj;
}

static long fidfd_obj_close(struct fidfd_obj *obj, void *arg)
{
	if (!refcount_dec_if_one(&obj->uses))
		return fidfd_obj_retired(obj) ? -EBADFD : -EBUSY;
	obj->file_use = false;
	fidfd_obj_retire(obj);
	return 0;
}

static const struct fidfd_ioctl fidfd_close_ioctl =
	FIDFD_IOCTL_NOARG(FIDFD_CLOSE, FIDFD_IOCTL_OWNER, fidfd_obj_close);

static const struct fidfd_ioctl *fidfd_ioctl_find(const struct fidfd_obj *obj,
						  unsigned int cmd)
{
	const struct fidfd_ioctl *ioctl = obj->class->ioctls;

	for (; ioctl && ioctl->run; ioctl++)
		if (ioctl->cmd == cmd)
			return ioctl;
	return cmd == FIDFD_CLOSE ? &fidfd_close_ioctl : NULL;
}

/* A copy of constant size needs no check by CONFIG_HARDENED_USERCOPY. */
static int fidfd_command_get(union fidfd_command *buf, u32 known,
			     const void __user *uarg, u32 size)
{
	if (size == known && size == sizeof(struct fidfd_post))
		return copy_from_user(buf, uarg, sizeof(struct fidfd_post)) ?
			       -EFAULT :
			       0;
	if (size == known && size == sizeof(buf->plain))
		return copy_from_user(buf, uarg, sizeof(buf->plain)) ? -EFAULT :
								       0;
	return copy_struct_from_user(buf, known, uarg, size);
}

static long fidfd_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct fidfd_obj *obj = file->private_data;
	void __user *uarg = (void __user *)arg;
	const struct fidfd_ioctl *ioctl;
	/* All that the handler knows of is copied in. */
	union fidfd_command buf __uninitialized;
	u32 size;
	long ret;

	atomic64_inc(&obj->calls);
	ioctl = fidfd_ioctl_find(obj, cmd);
	if (!ioctl)
		return -ENOTTY;
	if (get_user(size, (u32 __user *)uarg))
		return -EFAULT;
	if (size < ioctl->size && (!size || size != ioctl->old_size))
		return -EINVAL;
	if (size > PAGE_SIZE || ioctl->size > sizeof(buf))
		return -E2BIG;
	ret = fidfd_command_get(&buf, ioctl->size, uarg, size);
	if (ret)
		return ret;
	if ((ioctl->flags & FIDFD_IOCTL_PLAIN) && buf.plain.flags)
		return -EOPNOTSUPP;
	if ((ioctl->flags & FIDFD_IOCTL_OWNER) && obj->domain &&
	    !fidfd_is_owner(obj->domain))
		return -EPERM;
	if (fidfd_obj_retired(obj))
		return -EBADFD;
	if (unlikely(current->rt_priority) && obj->domain)
		fidfd_workers_go_real_time(obj->domain->workers);

	ret = ioctl->run(obj, &buf);
	if (ret >= 0 && (ioctl->flags & FIDFD_IOCTL_OUT) &&
	    copy_to_user(uarg, &buf, min_t(u32, size, ioctl->size)))
		return -EFAULT;
	return ret;
}

static __poll_t fidfd_poll(struct file *file, poll_table *pt)
{
	struct fidfd_obj *obj = file->private_data;

	return obj->class->poll ? obj->class->poll(obj, file, pt) : 0;
}

static ssize_t fidfd_read_iter(struct kiocb *iocb, struct iov_iter *to)
{
	struct fidfd_obj *obj = iocb->ki_filp->private_data;

	atomic64_inc(&obj->calls);
	if (!obj->class->read)
		return -EINVAL;
	return obj->class->read(obj, to,
				(iocb->ki_filp->f_flags & O_NONBLOCK) ||
					(iocb->ki_flags & IOCB_NOWAIT));
}

static int fidfd_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct fidfd_obj *obj = file->private_data;

	return obj->class->mmap ? obj->class->mmap(obj, vma) : -ENODEV;
}

/**
 * fidfd_obj_show() - describe an object's state, through its class
 * @obj: the object, which may be retired
 * @r: the report
 *
 * Context: May sleep. No lock of ours may be held.
 */
void fidfd_obj_show(struct fidfd_obj *obj, struct fidfd_report *r)
{
	fidfd_show(r, USES, refcount_read(&obj->uses));
	fidfd_show(r, SYSTEM_CALLS, atomic64_read(&obj->calls));
	if (obj->class->show)
		obj->class->show(obj, r);
}

static void fidfd_show_fdinfo(struct seq_file *m, struct file *file)
{
	struct fidfd_obj *obj = file->private_data;
	struct fidfd_report r = { .seq = m };

	fidfd_show(&r, ID, obj->id);
	fidfd_obj_show(obj, &r);
}

static int fidfd_release(struct inode *inode, struct file *file)
{
	fidfd_obj_abort(file->private_data);
	return 0;
}

const struct file_operations fidfd_fops = {
	.owner = THIS_MODULE,
	.release = fidfd_release,
	.unlocked_ioctl = fidfd_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.poll = fidfd_poll,
	.read_iter = fidfd_read_iter,
	.mmap = fidfd_mmap,
	.show_fdinfo = fidfd_show_fdinfo,
};
