// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Usage: fuzzer SEED CALLS. It leaves all that is open to the kernel. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzzer.h"

#define THREADS 3

struct tally tally;
static unsigned long goal;

static void *fuzz(void *seed)
{
	dice = *(uint64_t *)seed;
	while (tally.calls < goal)
		fuzz_step();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];
	uint64_t seeds[THREADS];

	CHECK_EQ(3, argc);
	dice = strtoull(argv[1], NULL, 0);
	goal = strtoul(argv[2], NULL, 0);
	become_nobody();
	pools_init();
	build_rdm();
	build_connection();

	for (int i = 0; i < THREADS; i++) {
		seeds[i] = random_next(&dice);
		CHECK_EQ(0, pthread_create(&threads[i], NULL, fuzz, &seeds[i]));
	}
	for (int i = 0; i < THREADS; i++)
		CHECK_EQ(0, pthread_join(threads[i], NULL));
	printf("%lu %lu %lu %lu %lu\n", tally.calls, tally.succeeded,
	       tally.scribbles, tally.completions, tally.connections);
	return 0;
}
