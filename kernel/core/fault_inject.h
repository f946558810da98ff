/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Fault injection (core/fault_inject.c). It compiles to nothing without
 * FIDFD_DEBUG.
 */
#ifndef FIDFD_CORE_FAULT_INJECT_H
#define FIDFD_CORE_FAULT_INJECT_H

#include <linux/bits.h>
#include <linux/types.h>

#include "core/cut_points.h"

/* The bits of the parameter destroy_fails */
enum fidfd_fault_inject_kind {
	FIDFD_FAULT_INJECT_QP = BIT(0),
	FIDFD_FAULT_INJECT_CQ = BIT(1),
	FIDFD_FAULT_INJECT_MR = BIT(2),
	FIDFD_FAULT_INJECT_PD = BIT(3),
};

#ifdef FIDFD_DEBUG
int fidfd_fault_inject_destroy(enum fidfd_fault_inject_kind kind);
bool fidfd_fault_inject_cut(enum fidfd_cut_point point);
#else
static inline bool fidfd_fault_inject_cut(enum fidfd_cut_point point)
{
	return false;
}

static inline int fidfd_fault_inject_destroy(enum fidfd_fault_inject_kind kind)
{
	return 0;
}
#endif

#if defined(FIDFD_DEBUG) && defined(CONFIG_FAULT_INJECTION)
#define FIDFD_FAULT_INJECT 1

unsigned int fidfd_fault_inject_begin(void);
void fidfd_fault_inject_end(unsigned int nth);
#else
static inline unsigned int fidfd_fault_inject_begin(void)
{
	return 0;
}

static inline void fidfd_fault_inject_end(unsigned int nth)
{
}
#endif

#endif
