// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Passive endpoints. Each listens for MSG connections and reports a request as
 * an event. The request waits here until the program rejects it, or makes an
 * endpoint from it.
 */
#include <linux/slab.h>
#include <net/net_namespace.h>

#include "ep/bind.h"
#include "ep/cm_data.h"
#include "ep/pep.h"
#include "queues/queues.h"
#include "xprt/listener.h"

enum fidfd_protocols {
	FIDFD_NATIVE = BIT(0),
	FIDFD_VERBS = BIT(1),
	FIDFD_EITHER = FIDFD_NATIVE | FIDFD_VERBS,
};

/**
 * struct fidfd_pep - a listener
 * @obj: its fd
 * @context: the source of its events
 * @tos: the traffic class for its connections, or -1
 * @setup: held to change @listener, so that a close is the last change
 * @listener: its name
 * @store: long connection data on its way in or out
 * @requests: unanswered, by id. Its lock guards the rest; changing @eq takes
 *	@setup too.
 * @next_id: ids are not reused soon, so that a stale one finds nothing
 * @pending: length of @requests
 * @backlog: bounds @pending
 * @eq: where it reports; holds a use
 */
struct fidfd_pep {
	struct fidfd_obj obj;
	u64 context;
	int tos;
	struct mutex setup; /* see above */
	struct fidfd_listener listener;
	struct fidfd_cm_store store;
	struct xarray requests;
	u32 next_id;
	u32 pending;
	u32 backlog;
	struct fidfd_eq *eq;
};

static struct fidfd_pep *to_pep(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_pep, obj);
}

static struct fidfd_eq_entry *fidfd_pep_event(struct fidfd_pep *pep, u32 len)
{
	struct fidfd_eq_entry *entry = fidfd_eq_entry_alloc(len);

	if (entry) {
		entry->event.type = FIDFD_EVENT_CONNREQ;
		entry->event.source = pep->context;
		entry->event.len = len;
	}
	return entry;
}

/* Returns the event for a request, with its data; or NULL. */
static struct fidfd_eq_entry *fidfd_pep_announce(struct fidfd_pep *pep,
						 const struct fidfd_path *path)
{
	bool verbs = fidfd_path_is_verbs(path);
	int len = verbs ? path->verbs_pdata.len : path->pdata.len;
	const u8 *data = verbs ? path->verbs_pdata.data : path->pdata.data;
	u8 joined[FIDFD_MAX_LONG_CM_DATA];
	struct fidfd_eq_entry *entry;

	if (!verbs &&
	    (le16_to_cpu(path->pdata.features) & FIDFD_WIRE_LAST_PART)) {
		len = fidfd_cm_store_join(&pep->store, &path->pdata, joined);
		data = joined;
	}
	entry = len < 0 ? NULL : fidfd_pep_event(pep, len);
	if (!entry)
		return NULL;
	entry->event.device = path->device;
	entry->event.local = path->local;
	entry->event.peer = path->peer;
	if (verbs)
		entry->event.type = FIDFD_EVENT_VERBS_CONNREQ;
	memcpy(entry->event.data, data, len);
	return entry;
}

static enum fidfd_reject_reason
fidfd_pep_request(struct fidfd_listener *listener, struct fidfd_path *path)
{
	struct fidfd_pep *pep =
		container_of(listener, struct fidfd_pep, listener);
	struct fidfd_eq_entry *entry;
	int err = -EBUSY;
	u32 id;

	if (!fidfd_path_is_verbs(path) &&
	    path->pdata.code == FIDFD_SERVICE_PART)
		return fidfd_cm_store_serve(&pep->store, path);
	entry = fidfd_pep_announce(pep, path);
	if (!entry)
		return FIDFD_REJECT_BUSY;

	xa_lock(&pep->requests);
	if (pep->pending++ < pep->backlog)
		err = __xa_alloc_cyclic(&pep->requests, &id, path, xa_limit_31b,
					&pep->next_id, GFP_KERNEL);
	if (err < 0) {
		pep->pending--;
		kfree(entry);
	} else {
		entry->event.value = id;
		fidfd_eq_post(pep->eq, entry, pep);
	}
	xa_unlock(&pep->requests);
	return err < 0 ? FIDFD_REJECT_BUSY : FIDFD_REJECT_NONE;
}

/*
 * Takes a request, or returns an ERR_PTR. It stays unless it speaks one of
 * @protocols, and its answer may have @len bytes of data.
 */
static struct fidfd_path *fidfd_pep_remove(struct fidfd_pep *pep, u64 id,
					   enum fidfd_protocols protocols,
					   u32 len)
{
	struct fidfd_path *path;

	xa_lock(&pep->requests);
	path = id <= INT_MAX ? xa_load(&pep->requests, id) : NULL;
	if (!path) {
		path = ERR_PTR(-ENOENT);
	} else if (!(protocols & (fidfd_path_is_verbs(path) ? FIDFD_VERBS :
							      FIDFD_NATIVE))) {
		path = ERR_PTR(-EINVAL);
	} else if (len > fidfd_request_max_data(path)) {
		path = ERR_PTR(-EMSGSIZE);
	} else {
		__xa_erase(&pep->requests, id);
		pep->pending--;
	}
	xa_unlock(&pep->requests);
	return path;
}

static void fidfd_pep_lost(struct fidfd_listener *listener)
{
	struct fidfd_pep *pep =
		container_of(listener, struct fidfd_pep, listener);
	struct fidfd_eq_entry *entry = fidfd_pep_event(pep, 0);

	if (!entry)
		return;
	entry->event.error = ENODEV;
	entry->event.local = listener->addr;
	xa_lock(&pep->requests);
	if (pep->eq)
		fidfd_eq_post(pep->eq, entry, pep);
	else
		kfree(entry);
	xa_unlock(&pep->requests);
}

/* Returns the passive endpoint @fd, with a use, if it is in @net; or an ERR_PTR. */
static struct fidfd_obj *fidfd_pep_from_fd(int fd, const struct net *net)
{
	struct fidfd_obj *obj =
		fidfd_obj_from_fd(fd, BIT(FIDFD_KIND_PEP), NULL);

	if (IS_ERR(obj) || net_eq(obj->fabric->net, net))
		return obj;
	fidfd_obj_unuse(obj);
	return ERR_PTR(-EXDEV);
}

/**
 * fidfd_pep_take_name() - free a passive endpoint's name, for a new endpoint
 * @fd: the passive endpoint
 * @net: the new endpoint's namespace
 * @addr: gets the name
 *
 * Context: No lock.
 * Return: 0, -EBADFD if it has no name or is listening, or another negative errno.
 */
int fidfd_pep_take_name(int fd, const struct net *net, struct fidfd_addr *addr)
{
	struct fidfd_obj *obj = fidfd_pep_from_fd(fd, net);
	struct fidfd_pep *pep;
	int err = 0;

	if (IS_ERR(obj))
		return PTR_ERR(obj);
	pep = to_pep(obj);
	mutex_lock(&pep->setup);
	if (fidfd_listener_name(&pep->listener, addr) == FIDFD_LISTENER_BOUND)
		fidfd_listener_unbind(&pep->listener);
	else
		err = -EBADFD;
	mutex_unlock(&pep->setup);
	fidfd_obj_unuse(obj);
	return err;
}

/**
 * fidfd_pep_take_request() - take a connection request, for a new endpoint
 * @fd: the passive endpoint that has it
 * @net: the new endpoint's namespace
 * @id: from the request's event
 * @verbs: the new endpoint speaks the verbs protocol, as the request then must
 * @tos: gets the passive endpoint's traffic class
 *
 * Context: No lock.
 * Return: The request, which the caller must accept or reject; or an ERR_PTR.
 */
struct fidfd_path *fidfd_pep_take_request(int fd, const struct net *net, u64 id,
					  bool verbs, int *tos)
{
	struct fidfd_obj *obj = fidfd_pep_from_fd(fd, net);
	struct fidfd_path *path;

	if (IS_ERR(obj))
		return ERR_CAST(obj);
	path = fidfd_pep_remove(to_pep(obj), id,
				verbs ? FIDFD_VERBS : FIDFD_NATIVE, 0);
	*tos = to_pep(obj)->tos;
	fidfd_obj_unuse(obj);
	return path;
}

static long fidfd_pep_reject(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_cm *cmd = arg;
	struct fidfd_pep *pep = to_pep(obj);
	enum fidfd_protocols protocols = FIDFD_EITHER;
	struct fidfd_cm_data data;
	struct fidfd_path *path;
	int err;

	if (cmd->len > FIDFD_MAX_CM_DATA && !pep->listener.long_data) {
		if (!(READ_ONCE(pep->listener.protocols) & FIDFD_LISTEN_VERBS))
			return -EINVAL;
		protocols = FIDFD_VERBS;
	}
	err = fidfd_cm_data_import(&data, cmd);
	if (err)
		return err;
	path = fidfd_pep_remove(pep, cmd->request, protocols, data.len);
	if (IS_ERR(path))
		return PTR_ERR(path);
	if (data.len > FIDFD_MAX_CM_DATA && !fidfd_path_is_verbs(path))
		fidfd_cm_store_reject(&pep->store, path, &data);
	else
		path->ops->reject(path, FIDFD_REJECT_REFUSED, data.bytes,
				  data.len);
	return 0;
}

/* Takes the setup lock, or returns -EBADFD if the fd has been closed. */
static int fidfd_pep_lock(struct fidfd_pep *pep)
{
	mutex_lock(&pep->setup);
	if (!fidfd_obj_retired(&pep->obj))
		return 0;
	mutex_unlock(&pep->setup);
	return -EBADFD;
}

/* Returns the old EQ, whose use the caller drops; a replaced one is purged. */
static struct fidfd_eq *fidfd_pep_set_eq(struct fidfd_pep *pep,
					 struct fidfd_eq *eq)
{
	xa_lock(&pep->requests);
	swap(pep->eq, eq);
	xa_unlock(&pep->requests);
	if (eq && eq != pep->eq)
		fidfd_eq_purge(eq, pep);
	return eq;
}

static long fidfd_pep_bind(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_ep_bind *cmd = arg;
	struct fidfd_pep *pep = to_pep(obj);
	struct fidfd_obj *bound;
	struct fidfd_eq *eq;
	int err;

	if (cmd->flags)
		return -EOPNOTSUPP;
	if (cmd->av || cmd->fd == -1)
		return -EINVAL;
	bound = fidfd_obj_from_fd(cmd->fd, BIT(FIDFD_KIND_EQ), obj);
	if (IS_ERR(bound))
		return PTR_ERR(bound);

	eq = fidfd_to_eq(bound);
	err = fidfd_pep_lock(pep);
	if (!err) {
		eq = fidfd_pep_set_eq(pep, eq);
		mutex_unlock(&pep->setup);
	}
	if (eq)
		fidfd_obj_unuse(fidfd_queue_obj(eq));
	return err;
}

static long fidfd_pep_setname(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_ep_name *cmd = arg;
	struct fidfd_pep *pep = to_pep(obj);
	int err = cmd->flags ? -EOPNOTSUPP : fidfd_pep_lock(pep);

	if (err)
		return err;
	err = fidfd_listener_bind(&pep->listener, &cmd->addr, NULL);
	mutex_unlock(&pep->setup);
	return err;
}

static long fidfd_pep_getname(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_pep *pep = to_pep(obj);
	struct fidfd_ep_name *cmd = arg;
	int err = cmd->flags ? -EOPNOTSUPP : fidfd_pep_lock(pep);

	if (err)
		return err;
	if (fidfd_listener_name(&pep->listener, &cmd->addr) ==
	    FIDFD_LISTENER_UNBOUND)
		err = -EADDRNOTAVAIL;
	mutex_unlock(&pep->setup);
	return err;
}

static long fidfd_pep_listen(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_pep_listen *cmd = arg;
	struct fidfd_pep *pep = to_pep(obj);
	struct fidfd_addr addr;
	int err;

	if ((cmd->flags & ~(FIDFD_LISTEN_VERBS | FIDFD_LISTEN_NO_NATIVE)) ||
	    cmd->reserved)
		return -EOPNOTSUPP;
	if (cmd->flags == FIDFD_LISTEN_NO_NATIVE ||
	    ((cmd->flags & FIDFD_LISTEN_NO_NATIVE) && pep->listener.local))
		return -EINVAL;
	err = fidfd_pep_lock(pep);
	if (err)
		return err;
	WRITE_ONCE(pep->listener.protocols, cmd->flags);
	xa_lock(&pep->requests);
	pep->backlog = min_t(u32, cmd->backlog ?: FIDFD_DEF_BACKLOG,
			     FIDFD_MAX_BACKLOG);
	xa_unlock(&pep->requests);

	if (!pep->eq && fidfd_listener_name(&pep->listener, &addr) !=
				FIDFD_LISTENER_UNBOUND)
		err = -ENOLINK;
	else
		err = fidfd_listener_listen(&pep->listener, pep->tos);
	mutex_unlock(&pep->setup);
	return err;
}

static void fidfd_pep_retire(struct fidfd_obj *obj)
{
	struct fidfd_pep *pep = to_pep(obj);
	struct fidfd_path *path;
	struct fidfd_eq *eq;
	unsigned long id;

	fidfd_cm_store_drain(&pep->store);

	/* With the port closed, no request comes. */
	mutex_lock(&pep->setup);
	fidfd_listener_unbind(&pep->listener);
	eq = fidfd_pep_set_eq(pep, NULL);
	mutex_unlock(&pep->setup);

	xa_for_each(&pep->requests, id, path) {
		path = fidfd_pep_remove(pep, id, FIDFD_EITHER, 0);
		if (!IS_ERR(path))
			path->ops->reject(path, FIDFD_REJECT_REFUSED, NULL, 0);
	}
	if (eq)
		fidfd_obj_unuse(fidfd_queue_obj(eq));
}

static void fidfd_pep_show(struct fidfd_obj *obj, struct fidfd_report *r)
{
	enum fidfd_nl_state state = FIDFD_STATE_IDLE;
	struct fidfd_pep *pep = to_pep(obj);
	struct fidfd_addr addr;

	if (fidfd_listener_name(&pep->listener, &addr) ==
	    FIDFD_LISTENER_LISTENING)
		state = FIDFD_STATE_LISTENING;
	if (fidfd_obj_retired(obj))
		state = FIDFD_STATE_CLOSED;
	fidfd_show_addr(r, LOCAL, &addr);
	fidfd_show(r, STATE, state);
	fidfd_show(r, REQUESTS, READ_ONCE(pep->pending));
}

static void fidfd_pep_free(struct fidfd_obj *obj)
{
	fidfd_cm_store_destroy(&to_pep(obj)->store);
	xa_destroy(&to_pep(obj)->requests);
	kfree(to_pep(obj));
}

static const struct fidfd_ioctl fidfd_pep_ioctls[] = {
	FIDFD_IOCTL(FIDFD_EP_BIND, fidfd_ep_bind, 0, fidfd_pep_bind),
	FIDFD_IOCTL(FIDFD_EP_SETNAME, fidfd_ep_name, 0, fidfd_pep_setname),
	FIDFD_IOCTL(FIDFD_EP_GETNAME, fidfd_ep_name, FIDFD_IOCTL_OUT,
		    fidfd_pep_getname),
	FIDFD_IOCTL_GROWN(FIDFD_PEP_LISTEN, fidfd_pep_listen,
			  offsetofend(struct fidfd_pep_listen, backlog), 0,
			  fidfd_pep_listen),
	FIDFD_IOCTL(FIDFD_PEP_REJECT, fidfd_cm, 0, fidfd_pep_reject),
	{}
};

static const struct fidfd_class fidfd_pep_class = {
	.kind = FIDFD_KIND_PEP,
	.name = "[fidfd-pep]",
	.ioctls = fidfd_pep_ioctls,
	.show = fidfd_pep_show,
	.retire = fidfd_pep_retire,
	.free = fidfd_pep_free,
};

/**
 * fidfd_pep_create() - handle FIDFD_PEP_CREATE
 * @fabric: the fabric
 * @arg: a struct fidfd_pep_create
 *
 * Context: An ioctl; no lock.
 * Return: The new fd, or a negative errno.
 */
long fidfd_pep_create(struct fidfd_obj *fabric, void *arg)
{
	const struct fidfd_pep_create *cmd = arg;
	struct fidfd_pep *pep;
	int err;

	if ((cmd->flags &
	     ~(FIDFD_EP_TOS | FIDFD_EP_LONG_CM_DATA | FIDFD_PEP_LOCAL |
	       FIDFD_PEP_NO_DEVICE | FIDFD_PEP_PERSISTS)) ||
	    memchr_inv(cmd->reserved, 0, sizeof(cmd->reserved)))
		return -EOPNOTSUPP;
	if ((cmd->flags & FIDFD_PEP_NO_DEVICE) &&
	    !(cmd->flags & FIDFD_PEP_LOCAL))
		return -EINVAL;
	pep = kzalloc(sizeof(*pep), GFP_KERNEL_ACCOUNT);
	if (!pep)
		return -ENOMEM;
	err = fidfd_obj_init(&pep->obj, &fidfd_pep_class, fabric);
	if (err) {
		kfree(pep);
		return err;
	}

	pep->context = cmd->context;
	pep->tos = cmd->flags & FIDFD_EP_TOS ? cmd->tos : -1;
	mutex_init(&pep->setup);
	fidfd_listener_init(&pep->listener, FIDFD_SERVICE_MSG,
			    fabric->fabric->net, cmd->flags & FIDFD_PEP_LOCAL);
	pep->listener.no_device = cmd->flags & FIDFD_PEP_NO_DEVICE;
	pep->listener.persists = cmd->flags & FIDFD_PEP_PERSISTS;
	pep->listener.long_data = cmd->flags & FIDFD_EP_LONG_CM_DATA;
	fidfd_cm_store_init(&pep->store);
	pep->listener.request = fidfd_pep_request;
	pep->listener.lost = fidfd_pep_lost;
	xa_init_flags(&pep->requests, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	return fidfd_obj_publish(&pep->obj);
}
