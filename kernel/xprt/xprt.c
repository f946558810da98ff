// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What all transports share: the peer time-out, and their module-wide setup. */
#include <linux/moduleparam.h>

#include "xprt/ud/buffer.h"
#include "xprt/xprt.h"

static unsigned int peer_timeout = 10;

static int fidfd_set_timeout(const char *val, const struct kernel_param *kp)
{
	return param_set_uint_minmax(val, kp, 1, 3600);
}

static const struct kernel_param_ops fidfd_timeout_ops = {
	.set = fidfd_set_timeout,
	.get = param_get_uint,
};
module_param_cb(peer_timeout, &fidfd_timeout_ops, &peer_timeout, 0644);
MODULE_PARM_DESC(
	peer_timeout,
	"Seconds within which a vanished peer is reported (1-3600, default 10)");

/**
 * fidfd_tick() - the period of keepalives and time-outs
 *
 * Context: Any context.
 * Return: a tenth of peer_timeout, in jiffies.
 */
unsigned long fidfd_tick(void)
{
	return READ_ONCE(peer_timeout) * HZ / FIDFD_TIMEOUT_TICKS;
}

/**
 * fidfd_peer_timeout() - read the module parameter peer_timeout
 *
 * Context: Any context.
 * Return: the seconds within which a vanished peer is reported.
 */
unsigned int fidfd_peer_timeout(void)
{
	return READ_ONCE(peer_timeout);
}

/**
 * fidfd_xprt_init() - set up the transports
 *
 * Context: Module load.
 * Return: 0 or -ENOMEM.
 */
int fidfd_xprt_init(void)
{
	return fidfd_ud_cache_init();
}

/**
 * fidfd_xprt_exit() - undo fidfd_xprt_init()
 *
 * Context: Module unload, once every transport context is destroyed.
 */
void fidfd_xprt_exit(void)
{
	fidfd_ud_cache_exit();
}
