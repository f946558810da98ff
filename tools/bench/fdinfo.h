/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef BENCH_FDINFO_H
#define BENCH_FDINFO_H

#include <stdint.h>
#include <sys/types.h>

uint64_t fdinfo_sum_of(pid_t pid, const char *field);
uint64_t fdinfo_sum(const char *field);

#endif
