/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef BENCH_FDINFO_H
#define BENCH_FDINFO_H

#include <stdint.h>

uint64_t fdinfo_sum(const char *field);

#endif
