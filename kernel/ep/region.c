// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A domain's ioctls for regions. Every region is in mm/region.c, for what peers ask
 * of our module. A pinned one is in the domain's registrar too, under the same rkey.
 */
#include "core/domain.h"
#include "ep/region.h"
#include "mm/memory.h"
#include "xprt/registrar.h"

/**
 * fidfd_mr_create() - handle FIDFD_MR_CREATE
 * @obj: the domain
 * @arg: a struct fidfd_mr_create
 *
 * Context: The owner's thread, with no lock.
 * Return: -EINVAL for a key that could be an rkey, or as fidfd_region_create().
 */
long fidfd_mr_create(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_mr_create *cmd = arg;

	if (to_domain(obj)->pins_regions && cmd->key < FIDFD_KEY_UNPINNED)
		return -EINVAL;
	return fidfd_region_create(obj, arg);
}

/**
 * fidfd_mr_pin() - handle FIDFD_MR_PIN
 * @obj: the domain
 * @arg: a struct fidfd_mr_create, which gets the key
 *
 * Context: The owner's thread, with no lock. May wait for page faults.
 * Return: 0, -ENOBUFS if it cannot be pinned, or another negative errno.
 */
long fidfd_mr_pin(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_domain *domain = to_domain(obj);
	struct fidfd_mr_create *cmd = arg;
	const struct fidfd_iov *iov = cmd->iov;
	u32 rkey;
	int err;

	if (cmd->reserved ||
	    (cmd->access & ~(FIDFD_MR_REMOTE_READ | FIDFD_MR_REMOTE_WRITE)))
		return -EOPNOTSUPP;
	if (!domain->pins_regions || cmd->key || !cmd->access ||
	    cmd->iov_count != 1 || cmd->base != iov->addr ||
	    iov->len > U64_MAX - iov->addr)
		return -EINVAL;
	if (!domain->registrar ||
	    fidfd_registrar_pin(domain->registrar, iov->addr, iov->len,
				cmd->access, &rkey))
		return -ENOBUFS;

	cmd->key = rkey;
	err = fidfd_region_create(obj, cmd);
	if (err) {
		fidfd_registrar_unpin(domain->registrar, rkey);
		/* A region that has left the device still has its old rkey. */
		return err == -EEXIST ? -ENOBUFS : err;
	}
	if (!(cmd->access & FIDFD_MR_REMOTE_READ))
		cmd->key |= FIDFD_KEY_NO_READ;
	if (!(cmd->access & FIDFD_MR_REMOTE_WRITE))
		cmd->key |= FIDFD_KEY_NO_WRITE;
	return 0;
}

static void fidfd_mr_unpin(struct fidfd_domain *domain, u64 key)
{
	if (domain->pins_regions && domain->registrar &&
	    key < FIDFD_KEY_UNPINNED)
		fidfd_registrar_unpin(domain->registrar, lower_32_bits(key));
}

/**
 * fidfd_mr_bind() - handle FIDFD_MR_BIND
 * @obj: the domain
 * @arg: a struct fidfd_mr_control
 *
 * A device counts nothing, so it loses the region.
 *
 * Context: The owner's thread, with no lock.
 * Return: as fidfd_region_bind().
 */
long fidfd_mr_bind(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_mr_control *cmd = arg;
	long err = fidfd_region_bind(obj, arg);

	if (!err)
		fidfd_mr_unpin(to_domain(obj), cmd->key);
	return err;
}

/**
 * fidfd_mr_close() - handle FIDFD_MR_CLOSE
 * @obj: the domain
 * @arg: a struct fidfd_mr_control
 *
 * Context: The owner's thread, with no lock.
 * Return: as fidfd_region_close().
 */
long fidfd_mr_close(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_mr_control *cmd = arg;
	long err = fidfd_region_close(obj, arg);

	if (!err || err == -EINTR)
		fidfd_mr_unpin(to_domain(obj), cmd->key);
	return err;
}
