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

/* For outages of an exact length, since starting "wire set" can take seconds. */
static inline void wire_set_loss(FILE *shaper, int percent)
{
	for (char end = 'a'; end <= 'b'; end++)
		fprintf(shaper,
			"qdisc change dev wire_%c root netem loss %d%%\n", end,
			percent);
	CHECK_EQ(0, fflush(shaper));
	sleep_ms(10);
}

/* Returns once it has obeyed one command, and so has all that it needs loaded. */
static inline FILE *wire_open_shaper(void)
{
	FILE *shaper = popen("tc -batch -", "we");

	CHECK(shaper);
	wire_set_loss(shaper, 100);
	for (int i = 0; shell("tc qdisc show dev wire_b | grep -q loss"); i++)
		CHECK(i < 100);
	wire_set_loss(shaper, 0);
	return shaper;
}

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
