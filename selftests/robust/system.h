/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The knobs and gauges of a guest. A test that turns one puts it back. */
#ifndef FIDFD_TEST_SYSTEM_H
#define FIDFD_TEST_SYSTEM_H

#include "common.h"

#define CGROUP "/sys/fs/cgroup/fidfd-test/"

struct parameters {
	long long values[6];
};

void parameters_save(struct parameters *saved);
void parameters_restore(const struct parameters *saved);

long long module_uses(void);

/* A fresh CGROUP, with the memory and RDMA controllers. */
void cgroup_create(void);
void cgroup_enter(void);
void cgroup_remove(void); /* once its processes have gone */
long long cgroup_kernel_bytes(void);

/*
 * In the range where x86-64 keeps its heap, its vmalloc area and its pages. A
 * fuzzer's own -1, mutated and given back, is often there too, but has few
 * bytes other than 0x00 and 0xff.
 */
static inline bool is_kernel_address(uint64_t word)
{
	int varied = 0;

	for (uint64_t rest = word; rest; rest >>= 8)
		varied += (uint8_t)rest && (uint8_t)~rest;
	return word >= 0xffff880000000000 && word < 0xfffffe0000000000 &&
	       varied > 2;
}

#endif
