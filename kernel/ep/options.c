// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An endpoint's options: FIDFD_EP_SETOPT and FIDFD_EP_GETOPT. */
#include "ep/ep.h"
#include "ep/options.h"
#include "proto/admit.h"
#include "proto/rx.h"

/* The lowest values that a program may give to a bound. */
#define FIDFD_LEAST_UNEXP 1024
#define FIDFD_LEAST_BYTES SZ_64K

static int fidfd_set_bound(u64 *bound, u64 value, u64 least, u64 most)
{
	if (value < least || value > most)
		return -EINVAL;
	WRITE_ONCE(*bound, value);
	return 0;
}

static int fidfd_ep_set_option(struct fidfd_ep *ep, u32 option, u64 value)
{
	struct fidfd_proto *proto = &ep->proto;

	switch (option) {
	case FIDFD_OPT_MIN_MULTI_RECV:
		ep->min_multi_recv.bytes = min_t(u64, value, U32_MAX);
		ep->min_multi_recv.is_default = false;
		if (proto->own_rx) {
			fidfd_rx_read_ring(proto->own_rx);
			proto->own_rx->min_multi_recv = ep->min_multi_recv;
		}
		return 0;
	case FIDFD_OPT_MAX_CHANNELS:
		if (!value || value > FIDFD_MAX_CHANNELS)
			return -EINVAL;
		WRITE_ONCE(proto->conns.max_paths, value);
		return 0;
	/* The next tick gives peers the credit that a raised bound allows. */
	case FIDFD_OPT_MAX_UNEXPECTED:
		return fidfd_set_bound(&proto->ops_pool.max, value,
				       FIDFD_LEAST_UNEXP, FIDFD_MAX_HELD);
	case FIDFD_OPT_MAX_UNEXPECTED_BYTES:
		return fidfd_set_bound(&proto->bytes_pool.max, value,
				       FIDFD_LEAST_BYTES, FIDFD_MAX_HELD_BYTES);
	case FIDFD_OPT_MAX_INJECTED:
		fidfd_admit_wake(proto);
		return fidfd_set_bound(&proto->tx.max_injected, value,
				       FIDFD_LEAST_BYTES, FIDFD_MAX_INJECTED);
	default:
		return -EOPNOTSUPP;
	}
}

/**
 * fidfd_ep_setopt() - handle FIDFD_EP_SETOPT
 * @obj: the endpoint
 * @arg: a struct fidfd_ep_opt
 *
 * Context: An ioctl. Takes the setup lock and the progress lock.
 * Return: 0, -EINVAL for a value out of range, or -EOPNOTSUPP.
 */
long fidfd_ep_setopt(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_ep_opt *cmd = arg;
	struct fidfd_ep *ep = to_ep(obj);
	int err;

	fidfd_ep_lock(ep);
	err = fidfd_ep_set_option(ep, cmd->option, cmd->value);
	fidfd_ep_unlock(ep);
	return err;
}

/**
 * fidfd_ep_getopt() - handle FIDFD_EP_GETOPT
 * @obj: the endpoint
 * @arg: a struct fidfd_ep_opt
 *
 * Context: An ioctl; no lock.
 * Return: 0, or -EOPNOTSUPP for an unknown option.
 */
long fidfd_ep_getopt(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_ep *ep = to_ep(obj);
	struct fidfd_ep_opt *cmd = arg;

	switch (cmd->option) {
	case FIDFD_OPT_MIN_MULTI_RECV:
		cmd->value = READ_ONCE(ep->min_multi_recv.bytes);
		return 0;
	case FIDFD_OPT_MAX_CHANNELS:
		cmd->value = READ_ONCE(ep->proto.conns.max_paths);
		return 0;
	case FIDFD_OPT_MAX_UNEXPECTED:
		cmd->value = READ_ONCE(ep->proto.ops_pool.max);
		return 0;
	case FIDFD_OPT_MAX_UNEXPECTED_BYTES:
		cmd->value = READ_ONCE(ep->proto.bytes_pool.max);
		return 0;
	case FIDFD_OPT_MAX_INJECTED:
		cmd->value = READ_ONCE(ep->proto.tx.max_injected);
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}
