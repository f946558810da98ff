// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Pinning can be told to take no faults. */
#include <linux/mm.h>

static void __maybe_unused probe(unsigned int *flags)
{
	*flags = FOLL_NOFAULT;
}
