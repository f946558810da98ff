/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Fault injection for the work that no task of the caller's does. */
#ifndef FIDFD_INJECT_H
#define FIDFD_INJECT_H

#if defined(FIDFD_DEBUG) && defined(CONFIG_FAULT_INJECTION)
#define FIDFD_INJECT 1

/* A worker brackets its work, and gives the second what the first returned. */
unsigned int fidfd_inject_begin(void);
void fidfd_inject_end(unsigned int nth);
#else
static inline unsigned int fidfd_inject_begin(void)
{
	return 0;
}

static inline void fidfd_inject_end(unsigned int nth)
{
}
#endif

#endif
