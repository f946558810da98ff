// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The architecture has compare-and-swap of any width on a user address. */
#include <linux/uaccess.h>

static int __maybe_unused probe(u64 __user *ptr, u64 *old)
{
	return __try_cmpxchg_user(ptr, old, 1, fault);
}
