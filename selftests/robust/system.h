/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The knobs and gauges of a guest. A test that turns one puts it back. */
#ifndef FIDFD_TEST_SYSTEM_H
#define FIDFD_TEST_SYSTEM_H

#include "common.h"

#define PARAMETERS "/sys/module/fidfd/parameters/"
#define CGROUP "/sys/fs/cgroup/fidfd-test/"

void file_write(const char *path, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* The number after the first @key in a file; "" is its beginning. */
long long file_number(const char *path, const char *key);

struct parameters {
	long long values[5];
};

void parameters_save(struct parameters *saved);
void parameters_restore(const struct parameters *saved);

long long module_uses(void);

/* A fresh CGROUP, with the memory and RDMA controllers. */
void cgroup_create(void);
void cgroup_enter(void);
void cgroup_remove(void); /* once its processes have gone */
long long cgroup_kernel_bytes(void);

/* In the range where x86-64 keeps its heap, its vmalloc area and its pages. */
static inline bool is_kernel_address(uint64_t word)
{
	return word >= 0xffff880000000000 && word < 0xfffffe0000000000;
}

#endif
