// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Memory regions. Local buffers need no registration, so the module is told
 * only of regions with remote access. A domain that pins them gets their keys from
 * the device.
 */
#include <sys/random.h>

#include "domain.h"
#include "info.h"
#include "queue.h"

#define CANNOT_PIN 1

struct fidfd_mr {
	struct fidfd_object obj;
	uint64_t base;
	bool remote;
	bool pinned;
};

static struct fidfd_mr *to_mr(void *fid)
{
	return fid;
}

static int mr_call(struct fidfd_object *obj, unsigned long request, int cntr_fd)
{
	return fidfd_cmd(obj->parent->fd, request, fidfd_mr_control,
			 .cntr_fd = cntr_fd, .key = obj->mr.key);
}

static int mr_bind(struct fidfd_object *obj, struct fidfd_object *cntr,
		   uint64_t flags)
{
	int ret;

	if (cntr->fid.fclass != FI_CLASS_CNTR ||
	    to_domain(obj->parent)->must_pin)
		return -FI_EINVAL;
	if (flags & ~FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	/* There will be nothing to count. */
	if (!flags || !to_mr(obj)->remote)
		return 0;
	ret = mr_call(obj, FIDFD_MR_BIND, cntr->fd);
	/* The device has let go of it. */
	if (!ret && to_mr(obj)->pinned)
		obj->mr.key |= FIDFD_KEY_NO_READ | FIDFD_KEY_NO_WRITE;
	return ret;
}

static int mr_get_raw(struct fidfd_mr *mr, struct fi_mr_raw_attr *attr)
{
	size_t room = *attr->key_size;

	*attr->key_size = sizeof(mr->obj.mr.key);
	if (room < *attr->key_size)
		return -FI_ETOOSMALL;
	*attr->base_addr = mr->base;
	memcpy(attr->raw_key, &mr->obj.mr.key, *attr->key_size);
	return 0;
}

static int mr_control(struct fidfd_object *obj, int command, void *arg)
{
	switch (command) {
	case FI_GET_RAW_MR:
		return mr_get_raw(to_mr(obj), arg);
	case FI_ENABLE:
		/* A region is enabled at once. */
		return 0;
	case FI_REFRESH:
		/* It follows the mappings, unless it is pinned. */
		return to_mr(obj)->pinned ? -FI_ENOSYS : 0;
	default:
		return -FI_ENOSYS;
	}
}

static int mr_retire(struct fidfd_object *obj)
{
	return to_mr(obj)->remote ? mr_call(obj, FIDFD_MR_CLOSE, -1) : 0;
}

static const struct fidfd_class mr_class = {
	.bind = mr_bind,
	.control = mr_control,
	.retire = mr_retire,
};

static int mr_publish(struct fidfd_mr *mr, const struct fi_mr_attr *attr,
		      unsigned long request)
{
	struct fidfd_mr_create cmd = {
		.size = sizeof(cmd),
		.access = fidfd_flag(attr->access, FI_REMOTE_READ,
				     FIDFD_MR_REMOTE_READ) |
			  fidfd_flag(attr->access, FI_REMOTE_WRITE,
				     FIDFD_MR_REMOTE_WRITE),
		.key = mr->obj.mr.key,
		.base = mr->base,
		.iov_count = attr->iov_count,
	};
	int ret;

	if (cmd.key == FI_KEY_NOTAVAIL)
		return -FI_EKEYREJECTED;

	fidfd_iov_import(cmd.iov, attr->mr_iov, attr->iov_count);
	ret = fidfd_ioctl(mr->obj.parent->fd, request, &cmd);
	if (ret < 0)
		return ret == -EEXIST ? -FI_ENOKEY : fidfd_errno(ret);
	mr->obj.mr.key = cmd.key;
	mr->remote = true;
	return 0;
}

/* It is random, so a peer cannot guess one key from another. */
static int mr_pick_key(struct fidfd_mr *mr, const struct fidfd_domain *domain)
{
	uint64_t *key = &mr->obj.mr.key;

	*key = FI_KEY_NOTAVAIL;
	while (*key == FI_KEY_NOTAVAIL ||
	       (domain->pins && *key < FIDFD_KEY_UNPINNED))
		if (getrandom(key, sizeof(*key), 0) < 0 && errno != EINTR)
			return fidfd_errno(-errno);
	return 0;
}

/* Returns 0, CANNOT_PIN or a negative libfabric errno. */
static int mr_pin(struct fidfd_mr *mr, const struct fi_mr_attr *attr,
		  uint64_t flags)
{
	int ret;

	if (attr->iov_count != 1 || flags & FI_RMA_EVENT)
		return CANNOT_PIN;
	mr->obj.mr.key = 0;
	ret = mr_publish(mr, attr, FIDFD_MR_PIN);
	mr->pinned = !ret;
	return ret == fidfd_errno(-ENOBUFS) ? CANNOT_PIN : ret;
}

/* A verbs peer can use only a pinned region, and only 32 bits of its key. */
static int mr_create_for_verbs(struct fidfd_mr *mr,
			       const struct fi_mr_attr *attr, uint64_t flags)
{
	int ret = 0;

	if (attr->iov_count > 1 || flags)
		return -FI_EINVAL;
	mr->obj.mr.key = 0;
	if (attr->access & FIDFD_REMOTE_CAPS && attr->iov_count &&
	    attr->mr_iov->iov_len)
		ret = mr_pin(mr, attr, 0);
	mr->obj.mr.key &= UINT32_MAX;
	if (ret != CANNOT_PIN)
		return ret;
	fidfd_warn(
		FI_LOG_MR,
		"cannot pin %zu bytes for a verbs peer: check \"ulimit -l\", and that all are mapped\n",
		attr->mr_iov->iov_len);
	return -FI_ENOMEM;
}

static int mr_create(struct fidfd_mr *mr, struct fidfd_domain *domain,
		     const struct fi_mr_attr *attr, uint64_t flags)
{
	bool provider_key = domain->mr_mode & FI_MR_PROV_KEY;
	bool remote = attr->access & FIDFD_REMOTE_CAPS;
	int ret = domain->pins && remote ? mr_pin(mr, attr, flags) : CANNOT_PIN;

	if (ret != CANNOT_PIN)
		return ret;
	do {
		ret = provider_key ? mr_pick_key(mr, domain) : 0;
		if (!ret && remote)
			ret = mr_publish(mr, attr, FIDFD_MR_CREATE);
	} while (provider_key && ret == -FI_ENOKEY);
	return ret;
}

static int mr_init(struct fidfd_mr *mr, struct fidfd_domain *domain,
		   const struct fi_mr_attr *attr, uint64_t flags)
{
	int ret;

	mr->obj.mr.mem_desc = mr;
	mr->obj.mr.key = attr->requested_key;
	if (domain->mr_mode & FI_MR_VIRT_ADDR && attr->iov_count)
		mr->base = (uintptr_t)attr->mr_iov[0].iov_base;

	ret = domain->must_pin ? mr_create_for_verbs(mr, attr, flags) :
				 mr_create(mr, domain, attr, flags);
	if (ret || !domain->async_mr)
		return ret;

	ret = fidfd_eq_report(domain->eq, FIDFD_EVENT_MR_COMPLETE, &mr->obj,
			      attr->context, 0, 0);
	if (ret)
		mr_retire(&mr->obj);
	return ret;
}

/*
 * Authorization keys are checked when peers connect, so a region cannot have
 * another than its domain's.
 */
static bool auth_key_fits(struct fidfd_domain *domain,
			  const struct fi_mr_attr *attr)
{
	const struct fidfd_auth_key *key = &domain->auth_key;

	if (fidfd_object_api(&domain->obj) < FI_VERSION(1, 5) ||
	    !attr->auth_key_size || !attr->auth_key)
		return true;
	return attr->auth_key_size == key->len &&
	       !memcmp(attr->auth_key, key->bytes, key->len);
}

static int mr_regattr(struct fid *domain, const struct fi_mr_attr *attr,
		      uint64_t flags, struct fid_mr **fid)
{
	struct fidfd_mr *mr;

	/* This says only that the memory is the host's. */
	flags &= ~FI_HMEM_HOST_ALLOC;
	if (flags & ~FI_RMA_EVENT)
		return -FI_EBADFLAGS;
	/*
	 * Like other providers, ignore the reserved offset, and bits of the access
	 * that are no rights: some programs pass their capabilities there.
	 */
	if (!attr || attr->iov_count > FIDFD_MAX_IOV ||
	    (attr->iov_count && !attr->mr_iov) ||
	    !auth_key_fits(to_domain(domain), attr))
		return -FI_EINVAL;
	/* An older program's struct ends before this field. */
	if (fidfd_object_api(to_object(domain)) >= FI_VERSION(1, 10) &&
	    attr->iface != FI_HMEM_SYSTEM)
		return -FI_ENOSYS;

	mr = fidfd_object_alloc(sizeof(*mr), &mr_class, FI_CLASS_MR,
				to_object(domain), attr->context);
	if (!mr)
		return -FI_ENOMEM;

	return fidfd_object_finish(
		&mr->obj, mr_init(mr, to_domain(domain), attr, flags), fid);
}

static int mr_regv(struct fid *domain, const struct iovec *iov, size_t count,
		   uint64_t access, uint64_t offset, uint64_t requested_key,
		   uint64_t flags, struct fid_mr **fid, void *context)
{
	struct fi_mr_attr attr = {
		.mr_iov = iov,
		.iov_count = count,
		.access = access,
		.offset = offset,
		.requested_key = requested_key,
		.context = context,
	};

	return mr_regattr(domain, &attr, flags, fid);
}

static int mr_reg(struct fid *domain, const void *buf, size_t len,
		  uint64_t access, uint64_t offset, uint64_t requested_key,
		  uint64_t flags, struct fid_mr **fid, void *context)
{
	struct iovec iov = { (void *)buf, len };

	return mr_regv(domain, &iov, 1, access, offset, requested_key, flags,
		       fid, context);
}

struct fi_ops_mr fidfd_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
