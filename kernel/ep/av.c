// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Address vectors, as programs see them. Each is a handle in a domain, and
 * refers to a table (proto/av_table.c). Handles that one user opens under one
 * name, in one network namespace, share their table.
 */
#include <linux/hashtable.h>
#include <linux/jhash.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "ep/av.h"
#include "xprt/name.h"

#define FIDFD_AV_MAX_CONTEXT_BITS 16

/**
 * struct fidfd_av_share - a table, and the name under which it is shared
 * @table: the table
 * @watch_lock: guards @watches; progress locks nest inside it
 * @watches: one for each binding of each handle
 * @refs: one for each handle; drops to zero under fidfd_av_names_lock
 * @node: in fidfd_av_names, if it has a name
 * @uid: whose the name is
 * @net: where the name holds; kept by the fabrics of the handles
 * @name: the name, or empty
 */
struct fidfd_av_share {
	struct fidfd_av_table table;
	struct mutex watch_lock; /* see above */
	struct list_head watches;
	refcount_t refs;
	struct hlist_node node;
	kuid_t uid;
	const struct net *net;
	char name[FIDFD_NAME_LEN];
};

/**
 * struct fidfd_av - one domain's handle for a table
 * @share: the table
 * @domain: the domain, with a reference
 * @refs: one while the handle is open, and one for each binding and each call
 * @bindings: leaves zero only under the lock of the domain's handles
 * @view: what its endpoints read it through
 * @read_only: the table cannot be changed through this handle
 */
struct fidfd_av {
	struct fidfd_av_share *share;
	struct fidfd_domain *domain;
	refcount_t refs;
	atomic_t bindings;
	struct fidfd_av_view view;
	bool read_only;
};

/* Guards fidfd_av_names. */
static DEFINE_MUTEX(fidfd_av_names_lock);
static DEFINE_HASHTABLE(fidfd_av_names, 8);

static struct fidfd_av_share *fidfd_av_share_alloc(void)
{
	struct fidfd_av_share *share;

	share = kzalloc(sizeof(*share), GFP_KERNEL_ACCOUNT);
	if (!share)
		return ERR_PTR(-ENOMEM);
	fidfd_av_table_init(&share->table);
	mutex_init(&share->watch_lock);
	INIT_LIST_HEAD(&share->watches);
	refcount_set(&share->refs, 1);
	return share;
}

static struct fidfd_av_share *
fidfd_av_share_named(const struct fidfd_domain *domain, const char *name,
		     bool create)
{
	const struct net *net = domain->obj.fabric->net;
	u32 key = jhash(name, strlen(name), __kuid_val(domain->uid));
	struct fidfd_av_share *share;

	lockdep_assert_held(&fidfd_av_names_lock);
	hash_for_each_possible(fidfd_av_names, share, node, key) {
		if (uid_eq(share->uid, domain->uid) && share->net == net &&
		    !strcmp(share->name, name)) {
			refcount_inc(&share->refs);
			return share;
		}
	}
	share = create ? fidfd_av_share_alloc() : ERR_PTR(-ENOENT);
	if (IS_ERR(share))
		return share;
	share->uid = domain->uid;
	share->net = net;
	strscpy(share->name, name, sizeof(share->name));
	hash_add(fidfd_av_names, &share->node, key);
	return share;
}

static struct fidfd_av_share *
fidfd_av_share_get(const struct fidfd_domain *domain,
		   const struct fidfd_av_create *cmd)
{
	bool create = !(cmd->flags & FIDFD_AV_READ_ONLY);
	struct fidfd_av_share *share;

	if (!cmd->name[0])
		return create ? fidfd_av_share_alloc() : ERR_PTR(-ENOENT);
	mutex_lock(&fidfd_av_names_lock);
	share = fidfd_av_share_named(domain, cmd->name, create);
	mutex_unlock(&fidfd_av_names_lock);
	return share;
}

static void fidfd_av_share_put(struct fidfd_av_share *share)
{
	if (!refcount_dec_and_mutex_lock(&share->refs, &fidfd_av_names_lock))
		return;
	hash_del(&share->node);
	mutex_unlock(&fidfd_av_names_lock);
	fidfd_av_table_destroy(&share->table);
	kfree(share);
}

static struct fidfd_av *fidfd_av_alloc(struct fidfd_domain *domain,
				       const struct fidfd_av_create *cmd)
{
	struct fidfd_user *user = domain->obj.fabric->user;
	struct fidfd_av *av = kzalloc(sizeof(*av), GFP_KERNEL_ACCOUNT);
	int err;

	if (!av)
		return ERR_PTR(-ENOMEM);
	err = fidfd_user_charge(user, FIDFD_RES_OBJECTS);
	if (err)
		goto err_free;
	av->share = fidfd_av_share_get(domain, cmd);
	if (IS_ERR(av->share)) {
		err = PTR_ERR(av->share);
		goto err_uncharge;
	}
	av->domain = domain;
	fidfd_obj_get(&domain->obj);
	refcount_set(&av->refs, 1);
	av->view.table = &av->share->table;
	av->view.context_bits = cmd->context_bits;
	av->read_only = cmd->flags & FIDFD_AV_READ_ONLY;
	return av;

err_uncharge:
	fidfd_user_uncharge(user, FIDFD_RES_OBJECTS);
err_free:
	kfree(av);
	return ERR_PTR(err);
}

static void fidfd_av_put(struct fidfd_av *av)
{
	if (!refcount_dec_and_test(&av->refs))
		return;
	fidfd_av_share_put(av->share);
	fidfd_user_uncharge(av->domain->obj.fabric->user, FIDFD_RES_OBJECTS);
	fidfd_obj_put(&av->domain->obj);
	kfree(av);
}

/* For a handle that is not, or no longer, among the domain's. */
static void fidfd_av_drop_handle(struct fidfd_av *av)
{
	fidfd_handle_unuse(av->domain);
	fidfd_av_put(av);
}

/**
 * fidfd_av_create() - handle FIDFD_AV_CREATE
 * @obj: the domain
 * @arg: a struct fidfd_av_create
 *
 * Context: An ioctl; no lock.
 * Return: The new handle, or a negative errno.
 */
long fidfd_av_create(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_domain *domain = to_domain(obj);
	const struct fidfd_av_create *cmd = arg;
	struct fidfd_av *av;
	u32 handle;
	int err;

	if ((cmd->flags & ~FIDFD_AV_READ_ONLY) || cmd->reserved)
		return -EOPNOTSUPP;
	if (cmd->context_bits > FIDFD_AV_MAX_CONTEXT_BITS ||
	    !memchr(cmd->name, 0, sizeof(cmd->name)))
		return -EINVAL;
	if (READ_ONCE(domain->dead))
		return -ENODEV;
	av = fidfd_av_alloc(domain, cmd);
	if (IS_ERR(av))
		return PTR_ERR(av);
	if (!fidfd_handle_use(domain)) {
		fidfd_av_put(av);
		return -EBADFD;
	}

	err = xa_alloc(&domain->avs, &handle, av, xa_limit_31b,
		       GFP_KERNEL_ACCOUNT);
	if (err) {
		fidfd_av_drop_handle(av);
		return err;
	}
	return handle;
}

/**
 * fidfd_av_close() - handle FIDFD_AV_CLOSE
 * @obj: the domain
 * @arg: a struct fidfd_av_close
 *
 * Context: An ioctl; no lock.
 * Return: 0, -EINVAL for an unknown handle, or -EBUSY while it is bound.
 */
long fidfd_av_close(struct fidfd_obj *obj, void *arg)
{
	struct xarray *avs = &to_domain(obj)->avs;
	const struct fidfd_av_close *cmd = arg;
	struct fidfd_av *av;
	int err = 0;

	xa_lock(avs);
	av = xa_load(avs, cmd->av);
	if (!av)
		err = -EINVAL;
	else if (atomic_read(&av->bindings))
		err = -EBUSY;
	else
		__xa_erase(avs, cmd->av);
	xa_unlock(avs);
	if (!err)
		fidfd_av_drop_handle(av);
	return err;
}

/**
 * fidfd_av_close_all() - close the handles that are left when a domain's fd
 *	goes
 * @domain: the domain
 *
 * Context: May sleep.
 */
void fidfd_av_close_all(struct fidfd_domain *domain)
{
	unsigned long handle;
	struct fidfd_av *av;

	xa_for_each(&domain->avs, handle, av) {
		xa_erase(&domain->avs, handle);
		fidfd_av_drop_handle(av);
		cond_resched();
	}
}

/**
 * fidfd_av_show_all() - report each of a domain's address vectors
 * @obj: the domain
 * @r: the report, resumed at its next_part
 *
 * Context: Takes the lock of the domain's handles.
 */
void fidfd_av_show_all(struct fidfd_obj *obj, struct fidfd_report *r)
{
	struct xarray *avs = &to_domain(obj)->avs;
	unsigned long handle;
	struct fidfd_av *av;

	/* The lock is held for one skb's worth at most. */
	xa_lock(avs);
	xa_for_each_start(avs, handle, av, r->next_part) {
		fidfd_part_begin(r, obj, FIDFD_NL_AV);
		fidfd_show(r, HANDLE, handle);
		fidfd_show_name(r, FIDFD_A_NAME, av->share->name);
		fidfd_show(r, ADDRESSES, READ_ONCE(av->share->table.count));
		if (!fidfd_part_end(r, handle))
			break;
	}
	xa_unlock(avs);
}

static struct fidfd_av *fidfd_av_get(struct fidfd_domain *domain, u32 handle,
				     bool bind)
{
	struct fidfd_av *av;

	xa_lock(&domain->avs);
	av = xa_load(&domain->avs, handle);
	if (av) {
		refcount_inc(&av->refs);
		if (bind)
			atomic_inc(&av->bindings);
	}
	xa_unlock(&domain->avs);
	return av ?: ERR_PTR(-EINVAL);
}

/**
 * fidfd_av_bind() - bind an endpoint to an address vector
 * @domain: the domain
 * @handle: the handle
 * @watch: is told before addresses are removed
 *
 * The binding keeps the table alive, and the handle from being closed.
 *
 * Context: Takes the watch lock, so no progress lock may be held.
 * Return: The address vector, or ERR_PTR(-EINVAL) for an unknown handle.
 */
struct fidfd_av *fidfd_av_bind(struct fidfd_domain *domain, u32 handle,
			       struct fidfd_av_watch *watch)
{
	struct fidfd_av *av = fidfd_av_get(domain, handle, true);

	if (IS_ERR(av))
		return av;
	mutex_lock(&av->share->watch_lock);
	list_add_tail(&watch->node, &av->share->watches);
	mutex_unlock(&av->share->watch_lock);
	return av;
}

/**
 * fidfd_av_unbind() - undo fidfd_av_bind()
 * @av: the address vector
 * @watch: as given to fidfd_av_bind()
 *
 * Context: Takes the watch lock, so no progress lock may be held.
 */
void fidfd_av_unbind(struct fidfd_av *av, struct fidfd_av_watch *watch)
{
	mutex_lock(&av->share->watch_lock);
	list_del(&watch->node);
	mutex_unlock(&av->share->watch_lock);
	atomic_dec(&av->bindings);
	fidfd_av_put(av);
}

/**
 * fidfd_av_view() - get what proto/ resolves indices through
 * @av: the address vector
 *
 * Context: Any.
 * Return: The view, which is valid while @av is bound.
 */
struct fidfd_av_view *fidfd_av_view(struct fidfd_av *av)
{
	return &av->view;
}

static int fidfd_av_add(struct fidfd_av *av, struct fidfd_addr __user *uaddr,
			s64 __user *uindex, const u64 *id)
{
	struct fidfd_av_table *table = &av->share->table;
	bool reuse = av->share->name[0];
	struct fidfd_addr addr;
	s64 index = -EOPNOTSUPP;

	if (copy_from_user(&addr, uaddr, sizeof(addr)))
		return -EFAULT;
	if (!addr.reserved) {
		if (av->domain->local)
			fidfd_name_resolve(av->domain->obj.fabric->net, &addr);
		index = fidfd_av_table_insert(table, &addr, id, &reuse);
	}
	if (!put_user(index, uindex))
		return index >= 0;
	/* The program could never remove an entry whose index it did not get. */
	if (index >= 0 && !reuse)
		fidfd_av_table_remove(table, index);
	return -EFAULT;
}

/* Each step returns whether its element succeeded, or a negative errno. */
static int fidfd_av_insert_one(struct fidfd_av *av,
			       struct fidfd_addr __user *uaddr,
			       s64 __user *uindex)
{
	return fidfd_av_add(av, uaddr, uindex, NULL);
}

static int fidfd_av_insert_one_id(struct fidfd_av *av,
				  struct fidfd_addr __user *uaddr,
				  s64 __user *uindex)
{
	u64 id;

	if (av->share->name[0])
		return -EINVAL;
	if (copy_from_user(&id, uindex, sizeof(id)))
		return -EFAULT;
	return fidfd_av_add(av, uaddr, uindex, &id);
}

static int fidfd_av_remove_one(struct fidfd_av *av,
			       struct fidfd_addr __user *uaddr,
			       s64 __user *uindex)
{
	s64 index;

	if (copy_from_user(&index, uindex, sizeof(index)))
		return -EFAULT;
	return !fidfd_av_table_remove(&av->share->table,
				      fidfd_av_strip(&av->view, index));
}

static int fidfd_av_lookup_one(struct fidfd_av *av,
			       struct fidfd_addr __user *uaddr,
			       s64 __user *uindex)
{
	struct fidfd_av_peer peer;
	s64 index;

	if (copy_from_user(&index, uindex, sizeof(index)))
		return -EFAULT;
	if (fidfd_av_resolve(&av->view, index, &peer))
		return false;
	return copy_to_user(uaddr, &peer.addr, sizeof(*uaddr)) ? -EFAULT : true;
}

/* Returns how many elements succeeded. No lock is held across a user copy. */
static long fidfd_av_for_each(struct fidfd_obj *obj,
			      const struct fidfd_av_io *cmd, bool changes,
			      int (*step)(struct fidfd_av *av,
					  struct fidfd_addr __user *uaddr,
					  s64 __user *uindex))
{
	struct fidfd_addr __user *addrs = u64_to_user_ptr(cmd->addrs);
	s64 __user *indices = u64_to_user_ptr(cmd->indices);
	struct fidfd_av *av;
	long done = 0;
	u32 i;

	if (cmd->reserved)
		return -EOPNOTSUPP;
	if (cmd->count > FIDFD_MAX_AV_SIZE)
		return -EINVAL;
	av = fidfd_av_get(to_domain(obj), cmd->av, false);
	if (IS_ERR(av))
		return PTR_ERR(av);
	if (changes && av->read_only)
		done = -EACCES;

	for (i = 0; i < cmd->count && done >= 0; i++) {
		int ret = fatal_signal_pending(current) ?
				  -EINTR :
				  step(av, addrs + i, indices + i);

		done = ret < 0 ? ret : done + ret;
		cond_resched();
	}
	fidfd_av_put(av);
	return done;
}

static long fidfd_av_all_or_error(const struct fidfd_av_io *cmd, long done)
{
	if (done < 0)
		return done;
	return done == cmd->count ? 0 : -EINVAL;
}

/**
 * fidfd_av_insert() - handle FIDFD_AV_INSERT
 * @domain: the domain
 * @arg: a struct fidfd_av_io
 *
 * Each address's index, or its negative errno, is written to user space.
 *
 * Context: An ioctl; no lock.
 * Return: How many were inserted, or a negative errno.
 */
long fidfd_av_insert(struct fidfd_obj *domain, void *arg)
{
	return fidfd_av_for_each(domain, arg, true, fidfd_av_insert_one);
}

/**
 * fidfd_av_insert_ids() - handle FIDFD_AV_INSERT_IDS
 * @domain: the domain
 * @arg: a struct fidfd_av_io
 *
 * Context: An ioctl; no lock.
 * Return: as fidfd_av_insert().
 */
long fidfd_av_insert_ids(struct fidfd_obj *domain, void *arg)
{
	return fidfd_av_for_each(domain, arg, true, fidfd_av_insert_one_id);
}

/**
 * fidfd_av_set_id() - handle FIDFD_AV_SET_ID
 * @domain: the domain
 * @arg: a struct fidfd_av_id
 *
 * Context: An ioctl; no lock.
 * Return: 0, -EINVAL or -ENOMEM.
 */
long fidfd_av_set_id(struct fidfd_obj *domain, void *arg)
{
	const struct fidfd_av_id *cmd = arg;
	struct fidfd_av *av = fidfd_av_get(to_domain(domain), cmd->av, false);
	int err = -EINVAL;

	if (IS_ERR(av))
		return PTR_ERR(av);
	if (!av->share->name[0])
		err = fidfd_av_table_set_id(
			&av->share->table,
			fidfd_av_strip(&av->view, cmd->index), cmd->id);
	fidfd_av_put(av);
	return err;
}

/*
 * A removed index can be given to another peer at once, so endpoints must first
 * resolve the indices in their receive rings.
 */
static void fidfd_av_announce_removal(struct fidfd_domain *domain, u32 handle)
{
	struct fidfd_av *av = fidfd_av_get(domain, handle, false);
	struct fidfd_av_watch *watch;

	if (IS_ERR(av))
		return;
	mutex_lock(&av->share->watch_lock);
	list_for_each_entry(watch, &av->share->watches, node)
		watch->before_remove(watch);
	mutex_unlock(&av->share->watch_lock);
	fidfd_av_put(av);
}

/**
 * fidfd_av_remove() - handle FIDFD_AV_REMOVE
 * @domain: the domain
 * @arg: a struct fidfd_av_io
 *
 * Context: An ioctl; no lock.
 * Return: 0, -EINVAL if an index was not in use (the others are still removed),
 * or another negative errno.
 */
long fidfd_av_remove(struct fidfd_obj *domain, void *arg)
{
	const struct fidfd_av_io *cmd = arg;
	long done;

	fidfd_av_announce_removal(to_domain(domain), cmd->av);
	done = fidfd_av_for_each(domain, cmd, true, fidfd_av_remove_one);
	return fidfd_av_all_or_error(arg, done);
}

/**
 * fidfd_av_lookup() - handle FIDFD_AV_LOOKUP
 * @domain: the domain
 * @arg: a struct fidfd_av_io
 *
 * Context: An ioctl; no lock.
 * Return: 0, -EINVAL if an index was not in use, or another negative errno.
 */
long fidfd_av_lookup(struct fidfd_obj *domain, void *arg)
{
	long done = fidfd_av_for_each(domain, arg, false, fidfd_av_lookup_one);

	return fidfd_av_all_or_error(arg, done);
}
