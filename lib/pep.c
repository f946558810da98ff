// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Passive endpoints (listeners), and the handles of their connection requests.
 * eq.c comes here for the fi_info of an FI_CONNREQ, and endpoint_open.c to make
 * an endpoint from that fi_info's handle.
 */
#include <sys/queue.h>

#include "endpoint.h"
#include "info.h"

/*
 * What fi_info.handle may point to: a listener or one of its requests. A
 * program may use an fi_info after either is gone, so its handle is searched
 * for in the list below, and never dereferenced.
 */
struct handle {
	TAILQ_ENTRY(handle) link;
	struct fid *fid;
	struct fidfd_pep *pep;
	uint64_t request; /* 0 for the passive endpoint itself */
	enum fidfd_ep_type type; /* of the endpoint that can accept the request */
	struct fid request_fid;
};

struct fidfd_pep {
	struct fidfd_object obj;
	struct fi_info *info;
	struct handle handle;
	int backlog;
	uint32_t protocols; /* enum fidfd_listen_flags */
	bool named;
	bool listening;
};

/* Guards the list, and keeps each listed handle's endpoint from being freed. */
static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, handle) handles = TAILQ_HEAD_INITIALIZER(handles);

static void handles_lock_for_fork(void)
{
	pthread_mutex_lock(&handles_lock);
}

static void handles_unlock_after_fork(void)
{
	pthread_mutex_unlock(&handles_lock);
}

/**
 * fidfd_pep_register_atfork() - keep the list of handles usable in a forked
 *	child
 *
 * Context: Once, when the library is loaded. Each fork() then holds
 * handles_lock.
 * Return: 0, or a positive errno.
 */
int fidfd_pep_register_atfork(void)
{
	return pthread_atfork(handles_lock_for_fork, handles_unlock_after_fork,
			      handles_unlock_after_fork);
}

static struct fidfd_pep *to_pep(void *fid)
{
	return fid;
}

static struct handle *handle_find(const void *fid)
{
	struct handle *handle = TAILQ_FIRST(&handles);

	while (handle && handle->fid != fid)
		handle = TAILQ_NEXT(handle, link);
	return handle;
}

static void handle_drop(struct handle *handle)
{
	TAILQ_REMOVE(&handles, handle, link);
	if (handle->request)
		free(handle);
}

/* Rejects the request @fid. Unless @pep is NULL, it must be that listener's. */
static int reject(struct fidfd_pep *pep, struct fid *fid, const void *data,
		  size_t len)
{
	struct fidfd_cm cmd = {};
	struct handle *handle;
	int ret = -FI_EINVAL;

	pthread_mutex_lock(&handles_lock);
	handle = handle_find(fid);
	if (handle && handle->request && (!pep || pep == handle->pep)) {
		cmd.request = handle->request;
		ret = fidfd_cm_call(handle->pep->obj.fd, FIDFD_PEP_REJECT, &cmd,
				    data, len);
		if (!ret || ret == -FI_ENOENT)
			handle_drop(handle);
	}
	pthread_mutex_unlock(&handles_lock);
	return ret;
}

static int request_close(struct fid *fid)
{
	return reject(NULL, fid, NULL, 0);
}

static struct fi_ops request_ops = {
	.size = sizeof(struct fi_ops),
	.close = request_close,
	.bind = FIDFD_NOSYS,
	.control = FIDFD_NOSYS,
	.ops_open = FIDFD_NOSYS,
};

/* A request that was peeked at has its handle already. */
static struct fid *request_handle(struct fidfd_pep *pep,
				  const struct fidfd_event *event)
{
	struct handle *handle = TAILQ_FIRST(&handles);
	uint64_t request = event->value;

	while (handle && (handle->pep != pep || handle->request != request))
		handle = TAILQ_NEXT(handle, link);
	if (handle)
		return handle->fid;

	handle = malloc(sizeof(*handle));
	if (!handle)
		return NULL;
	*handle = (struct handle){
		.fid = &handle->request_fid,
		.pep = pep,
		.request = request,
		.type = event->type == FIDFD_EVENT_VERBS_CONNREQ ?
				FIDFD_EP_VERBS :
				FIDFD_EP_MSG,
		.request_fid.fclass = FI_CLASS_CONNREQ,
		.request_fid.ops = &request_ops,
	};
	TAILQ_INSERT_TAIL(&handles, handle, link);
	return handle->fid;
}

/*
 * Copies the NIC apart: fi_dupinfo() frees the original's if it runs out of
 * memory.
 */
static struct fi_info *info_dup(const struct fi_info *info)
{
	struct fi_info bare = *info, *dup;

	bare.nic = NULL;
	dup = fi_dupinfo(&bare);
	if (dup && info->nic &&
	    fi_control(&info->nic->fid, FI_DUP, &dup->nic)) {
		fi_freeinfo(dup);
		return NULL;
	}
	return dup;
}

/* Finds the device of the domain that @info names. */
static int info_device(const struct fi_info *info, int fabric_fd,
		       struct fidfd_device_find *device)
{
	const char *name = info->domain_attr->name;

	return name ? fidfd_device_by_name(fabric_fd, name, device) :
		      -FI_ENODEV;
}

/*
 * A wildcard listener's request may come from another device than its info's.
 * Any domain can accept a local request, so that keeps the listener's.
 */
static int info_set_device(struct fi_info *info, int fabric_fd, uint32_t index)
{
	struct fi_domain_attr *domain = info->domain_attr;
	struct fidfd_device_find device;

	if (index != FIDFD_DEVICE_NONE) {
		if (fidfd_device_by_index(fabric_fd, index, &device))
			return -FI_ENODEV;
	} else if (info_device(info, fabric_fd, &device)) {
		device = fidfd_no_device;
		fidfd_info_drop_remote(info);
	}
	if (domain->name && !strcmp(domain->name, device.out_name))
		return 0;

	free(domain->name);
	if (info->nic)
		fi_close(&info->nic->fid);
	domain->domain = NULL;
	domain->name = strdup(device.out_name);
	info->nic = fidfd_nic_read(&device);
	return domain->name && info->nic ? 0 : -FI_ENOMEM;
}

/* The request may have come to another device than the info's, with other limits. */
static int info_set_verbs(struct fi_info *info,
			  const struct fidfd_fabric *fabric)
{
	struct fidfd_device_find device;
	struct fidfd_info max;

	info->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	if (info_device(info, fabric->obj.fd, &device) ||
	    !fidfd_info_init(&max, FI_EP_MSG, &fabric->query, &fabric->params,
			     &device, info))
		return -FI_ENODEV;
	fidfd_info_narrow(&max, info);
	return 0;
}

static int info_set_request(struct fi_info *info, struct fidfd_pep *pep,
			    const struct fidfd_event *event)
{
	int ret;

	info->addr_format = fidfd_addr_format(&event->local);
	ret = fidfd_addr_dup(&event->local, &info->src_addr,
			     &info->src_addrlen);
	if (!ret)
		ret = fidfd_addr_dup(&event->peer, &info->dest_addr,
				     &info->dest_addrlen);
	if (!ret)
		ret = info_set_device(info, pep->obj.parent->fd, event->device);
	if (!ret && event->type == FIDFD_EVENT_VERBS_CONNREQ)
		ret = info_set_verbs(info, fidfd_object_fabric(&pep->obj));
	if (ret)
		return ret;

	info->handle = request_handle(pep, event);
	return info->handle ? 0 : -FI_ENOMEM;
}

/**
 * fidfd_pep_describe_request() - make the fi_info of an FI_CONNREQ
 * @event: the module's event
 * @info: set to the fi_info, which the program frees
 *
 * Context: Takes handles_lock.
 * Return: 0; -FI_EAGAIN if the listener has just been closed; or another error,
 * after which the request has been rejected.
 */
int fidfd_pep_describe_request(const struct fidfd_event *event,
			       struct fi_info **info)
{
	struct fidfd_cm refusal = { .request = event->value };
	struct handle *handle;
	int ret = -FI_EAGAIN;

	pthread_mutex_lock(&handles_lock);
	handle = handle_find(fidfd_pointer(event->source));
	if (handle) {
		*info = info_dup(handle->pep->info);
		ret = *info ? info_set_request(*info, handle->pep, event) :
			      -FI_ENOMEM;
	}
	if (handle && ret) {
		/* The program will never see the request, so refuse it here. */
		fidfd_cm_call(handle->pep->obj.fd, FIDFD_PEP_REJECT, &refusal,
			      NULL, 0);
		fi_freeinfo(*info);
	}
	pthread_mutex_unlock(&handles_lock);
	return ret;
}

/**
 * fidfd_pep_handle_type() - find the type of endpoint that can accept a request
 * @fid: fi_info.handle
 * @otherwise: the type for a handle that is no request
 *
 * Context: Takes handles_lock.
 * Return: FIDFD_EP_MSG or FIDFD_EP_VERBS.
 */
enum fidfd_ep_type fidfd_pep_handle_type(struct fid *fid,
					 enum fidfd_ep_type otherwise)
{
	enum fidfd_ep_type type;
	struct handle *handle;

	pthread_mutex_lock(&handles_lock);
	handle = handle_find(fid);
	type = handle && handle->request ? handle->type : otherwise;
	pthread_mutex_unlock(&handles_lock);
	return type;
}

/**
 * fidfd_pep_create_ep() - make an endpoint that takes over a request or a name
 * @fid: fi_info.handle: a connection request, or a listener
 * @ep: the endpoint
 * @domain_fd: the endpoint's domain
 * @cmd: for FIDFD_EP_CREATE; its parent and index are set here
 *
 * Context: Takes handles_lock.
 * Return: 0, -FI_EINVAL for a handle that is gone, or the module's error.
 */
int fidfd_pep_create_ep(struct fid *fid, struct fidfd_object *ep, int domain_fd,
			struct fidfd_ep_create *cmd)
{
	struct handle *handle;
	int ret = -FI_EINVAL;

	pthread_mutex_lock(&handles_lock);
	handle = handle_find(fid);
	if (handle) {
		cmd->parent_fd = handle->pep->obj.fd;
		cmd->index = handle->request;
		ret = fidfd_object_create(ep, domain_fd, FIDFD_EP_CREATE, cmd);
		if (!ret && handle->request)
			handle_drop(handle);
	}
	pthread_mutex_unlock(&handles_lock);
	return ret;
}

static int pep_name(struct fidfd_pep *pep, struct fidfd_addr *addr)
{
	int ret = fidfd_name_set(&pep->obj, addr);

	pep->named |= !ret;
	return ret;
}

static int pep_setname(fid_t fid, void *buf, size_t len)
{
	struct fidfd_addr addr;

	return fidfd_addr_import(&addr, buf, len) ?:
						    pep_name(to_pep(fid), &addr);
}

/* Binds a listener that has no name to a free port on all devices. */
static int pep_autobind(struct fidfd_pep *pep)
{
	struct fidfd_addr any;

	if (pep->named)
		return 0;
	fidfd_addr_any(&any, fidfd_format_family(pep->info->addr_format));
	return pep_name(pep, &any);
}

static int pep_getname(fid_t fid, void *buf, size_t *len)
{
	struct fidfd_pep *pep = to_pep(fid);

	return pep_autobind(pep) ?:
		       fidfd_name_get(pep->obj.fd, FIDFD_EP_GETNAME, buf, len);
}

static int pep_listen(struct fid_pep *fid)
{
	struct fidfd_pep *pep = to_pep(fid);
	int ret = pep_autobind(pep);

	if (ret)
		return ret;
	ret = fidfd_cmd(pep->obj.fd, FIDFD_PEP_LISTEN, fidfd_pep_listen,
			.backlog = pep->backlog, .flags = pep->protocols);
	pep->listening |= !ret;
	return ret;
}

static int pep_reject(struct fid_pep *fid, fid_t handle, const void *data,
		      size_t len)
{
	return reject(to_pep(fid), handle, data, len);
}

static int pep_getopt(fid_t fid, int level, int name, void *buf, size_t *len)
{
	struct fidfd_fabric *fabric = fidfd_object_fabric(to_object(fid));
	uint32_t protocols = to_pep(fid)->protocols;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name == FI_OPT_FIDFD_VERBS_PEERS)
		return fidfd_opt_copy_out(!!protocols, buf, len);
	if (name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	return fidfd_opt_copy_out(protocols ? FIDFD_MAX_VERBS_CM_DATA :
					      fidfd_max_cm_data(&fabric->query),
				  buf, len);
}

static int pep_setopt(fid_t fid, int level, int name, const void *buf,
		      size_t len)
{
	struct fidfd_pep *pep = to_pep(fid);
	size_t value;

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_FIDFD_VERBS_PEERS ||
	    !(fidfd_object_fabric(&pep->obj)->query.out_features &
	      FIDFD_FEAT_VERBS))
		return -FI_ENOPROTOOPT;
	if (!buf || len != sizeof(value))
		return -FI_EINVAL;
	memcpy(&value, buf, sizeof(value));
	if (pep->protocols & FIDFD_LISTEN_NO_NATIVE)
		return value == 1 ? 0 : -FI_EINVAL;
	if (value > 1)
		return -FI_EINVAL;

	pep->protocols = value ? FIDFD_LISTEN_VERBS : 0;
	return pep->listening ? pep_listen(&pep->obj.pep) : 0;
}

static int pep_bind(struct fidfd_object *obj, struct fidfd_object *eq,
		    uint64_t flags)
{
	/* Some programs name directions, as for a CQ. They mean nothing here. */
	return fidfd_ep_bind_eq(obj->fd, eq, flags & ~FIDFD_MODIFIERS);
}

static int pep_control(struct fidfd_object *obj, int command, void *arg)
{
	struct fidfd_pep *pep = to_pep(obj);
	const int *backlog = arg;

	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!backlog || *backlog < 0)
		return -FI_EINVAL;

	pep->backlog = *backlog;
	return pep->listening ? pep_listen(&obj->pep) : 0;
}

static void pep_release(struct fidfd_object *obj)
{
	struct fidfd_pep *pep = to_pep(obj);
	struct handle *handle, *next;

	pthread_mutex_lock(&handles_lock);
	for (handle = TAILQ_FIRST(&handles); handle; handle = next) {
		next = TAILQ_NEXT(handle, link);
		if (handle->pep == pep)
			handle_drop(handle);
	}
	pthread_mutex_unlock(&handles_lock);
	fi_freeinfo(pep->info);
}

static const struct fidfd_class pep_class = {
	.bind = pep_bind,
	.control = pep_control,
	.release = pep_release,
};

static struct fi_ops_ep pep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = FIDFD_NOSYS,
	.getopt = pep_getopt,
	.setopt = pep_setopt,
	.tx_ctx = FIDFD_NOSYS,
	.rx_ctx = FIDFD_NOSYS,
	.rx_size_left = FIDFD_NOSYS,
	.tx_size_left = FIDFD_NOSYS,
};

static struct fi_ops_cm pep_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = pep_setname,
	.getname = pep_getname,
	.getpeer = FIDFD_NOSYS,
	.connect = FIDFD_NOSYS,
	.listen = pep_listen,
	.accept = FIDFD_NOSYS,
	.reject = pep_reject,
	.shutdown = FIDFD_NOSYS,
	.join = FIDFD_NOSYS,
};

static uint32_t transport_flags(struct fidfd_pep *pep,
				const struct fi_info *info)
{
	struct fidfd_fabric *fabric = fidfd_object_fabric(&pep->obj);
	struct fidfd_device_find device;

	if (pep->protocols & FIDFD_LISTEN_NO_NATIVE)
		return 0;
	if (!info_device(info, fabric->obj.fd, &device) &&
	    fidfd_device_is_none(&device))
		return FIDFD_PEP_LOCAL | FIDFD_PEP_NO_DEVICE;
	return fabric->params.local ? FIDFD_PEP_LOCAL : 0;
}

static int pep_init(struct fidfd_pep *pep, const struct fi_info *info)
{
	struct fidfd_fabric *fabric = fidfd_object_fabric(&pep->obj);
	int tos = fidfd_pick_tos(fabric, info->tx_attr,
				 info->domain_attr->tclass);
	struct fidfd_pep_create cmd = {
		.size = sizeof(cmd),
		.flags = transport_flags(pep, info) |
			 (tos < 0 ? 0 : FIDFD_EP_TOS),
		.context = (uintptr_t)pep,
		.tos = MAX(tos, 0),
	};
	int ret;

	if (cmd.flags & FIDFD_PEP_NO_DEVICE && !fabric->params.local) {
		fidfd_warn(FI_LOG_EP_CTRL,
			   "a listener needs a device: " FIDFD_LOCAL_OFF "\n");
		return -FI_ENODEV;
	}
	if ((fabric->query.out_features & FIDFD_FEAT_RAILS) &&
	    fidfd_rails_wanted(fabric->params.rails))
		cmd.flags |= FIDFD_PEP_PERSISTS;
	if (fabric->query.out_features & FIDFD_FEAT_LONG_CM_DATA)
		cmd.flags |= FIDFD_EP_LONG_CM_DATA;
	pep->info = info_dup(info);
	if (!pep->info)
		return -FI_ENOMEM;
	ret = fidfd_object_create(&pep->obj, fabric->obj.fd, FIDFD_PEP_CREATE,
				  &cmd);
	if (ret || !info->src_addr)
		return ret;
	return pep_setname(&pep->obj.fid, info->src_addr, info->src_addrlen);
}

/**
 * fidfd_pep_open() - fi_passive_ep()
 * @fabric: the fabric
 * @info: from fi_getinfo()
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes handles_lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_pep_open(struct fid_fabric *fabric, struct fi_info *info,
		   struct fid_pep **fid, void *context)
{
	const struct fidfd_fabric *parent =
		fidfd_object_fabric(to_object(fabric));
	struct fi_info hints = fidfd_hints_complete(info);
	struct fidfd_info max;
	struct fidfd_pep *pep;
	int ret;

	if (!info || !info->domain_attr ||
	    !fidfd_info_init(&max, FI_EP_MSG, &parent->query, &parent->params,
			     NULL, &hints) ||
	    !fidfd_info_meets(&max, &hints))
		return -FI_EINVAL;

	pep = fidfd_object_alloc(sizeof(*pep), &pep_class, FI_CLASS_PEP,
				 to_object(fabric), context);
	if (!pep)
		return -FI_ENOMEM;

	pep->obj.pep.ops = &pep_ops;
	pep->obj.pep.cm = &pep_cm_ops;
	if (fidfd_protocol_is_verbs(max.ep.protocol))
		pep->protocols = FIDFD_LISTEN_VERBS | FIDFD_LISTEN_NO_NATIVE;
	else if (parent->params.protocol == FIDFD_PROTOCOL_BOTH)
		pep->protocols = FIDFD_LISTEN_VERBS;
	ret = pep_init(pep, info);
	if (ret)
		return fidfd_object_finish(&pep->obj, ret, fid);

	pep->handle = (struct handle){ .fid = &pep->obj.fid, .pep = pep };
	pthread_mutex_lock(&handles_lock);
	TAILQ_INSERT_HEAD(&handles, &pep->handle, link);
	pthread_mutex_unlock(&handles_lock);
	return fidfd_object_finish(&pep->obj, 0, fid);
}
