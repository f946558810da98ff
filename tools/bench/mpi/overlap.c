// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * How much of a large MPI transfer is still to do after both ranks have posted
 * it and slept. Prints one line of JSON, with times in nanoseconds.
 */

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <mpi.h>

#include "../fdinfo.h"

#define SIZE (4 << 20)
#define ROUNDS 3
/* Sleep for this many times the length of a transfer. */
#define SLEEP_FACTOR 10

struct times {
	double post, wait;
};

static char buffer[SIZE];
static int rank, transfers;

/* Returns the times of the slower rank, in seconds. */
static struct times transfer(double pause)
{
	char value = ++transfers;
	MPI_Request request;
	struct times times;
	double start;

	memset(buffer, rank ? 0 : value, SIZE);
	MPI_Barrier(MPI_COMM_WORLD);

	start = MPI_Wtime();
	if (rank)
		MPI_Irecv(buffer, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
			  &request);
	else
		MPI_Isend(buffer, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
			  &request);
	times.post = MPI_Wtime() - start;
	if (pause)
		usleep(pause * 1e6);
	start = MPI_Wtime();
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	times.wait = MPI_Wtime() - start;

	MPI_Allreduce(MPI_IN_PLACE, &times, 2, MPI_DOUBLE, MPI_MAX,
		      MPI_COMM_WORLD);
	if (buffer[0] != value || memcmp(buffer, buffer + 1, SIZE - 1))
		errx(1, "wrong data");
	return times;
}

static struct times average(double pause)
{
	struct times mean = {};

	for (int i = 0; i < ROUNDS; i++) {
		struct times times = transfer(pause);

		mean.post += times.post / ROUNDS;
		mean.wait += times.wait / ROUNDS;
	}
	return mean;
}

int main(int argc, char **argv)
{
	struct times eager, rested;
	uint64_t carried;
	double whole;
	int ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks != 2)
		errx(2, "run this with two ranks");

	transfer(0);
	eager = average(0);
	whole = eager.post + eager.wait;
	rested = average(SLEEP_FACTOR * whole);

	carried = fdinfo_sum("fidfd-sent");
	if (!rank) {
		printf("{\"transfer\": %.0f, \"post\": %.0f, \"wait\": %.0f, ",
		       whole * 1e9, rested.post * 1e9, rested.wait * 1e9);
		printf("\"operations\": %d, \"bytes\": %d, ", transfers,
		       transfers * SIZE);
		printf("\"fidfd_operations\": %" PRIu64 "}\n", carried);
	}
	return MPI_Finalize();
}
