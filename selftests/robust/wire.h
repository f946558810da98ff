/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The rig's "wire" command, for suites in C. */
#ifndef FIDFD_TEST_WIRE_H
#define FIDFD_TEST_WIRE_H

#include <stdio.h>

#include "common.h"

/* The two ends that "wire add" makes */
#define WIRE_ADDR_A "203.0.113.129"
#define WIRE_ADDR_B "203.0.113.130"
/* and those of "wire -2 add" */
#define WIRE_ADDR_C "203.0.113.193"
#define WIRE_ADDR_D "203.0.113.194"

#define WIRE_DARK "set loss 100%%"

#define wire(...) CHECK_EQ(0, shell("wire " __VA_ARGS__))

struct wire_stats {
	unsigned long sent;
	unsigned long dropped;
};

static inline struct wire_stats wire_stats(void)
{
	FILE *output = popen("wire stats", "re");
	struct wire_stats stats;

	CHECK(output);
	CHECK_EQ(2, fscanf(output, "sent %lu dropped %lu", &stats.sent,
			   &stats.dropped));
	CHECK_EQ(0, pclose(output));
	return stats;
}

#endif
