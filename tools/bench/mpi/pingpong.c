// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * One way of a round trip between two MPI ranks. The options and the line of
 * JSON are those of fidfd-bench.
 */

#include <err.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <mpi.h>

#include "../fdinfo.h"

#define USAGE "usage: fidfd-mpi-pingpong [-s SIZE] [-n COUNT], on two ranks"

static int rank, size = 64, count = 1000;
static uint64_t operations;
static char *tx, *rx;

static void parse(int argc, char **argv)
{
	int option;

	while ((option = getopt(argc, argv, "s:n:")) != -1) {
		char *end = NULL;
		long value = option == '?' ? 0 : strtol(optarg, &end, 10);

		if (value < 1 || value > INT_MAX || *end)
			errx(2, USAGE);
		*(option == 's' ? &size : &count) = value;
	}
	if (optind != argc)
		errx(2, USAGE);
}

/* MPI_Wtime() has an origin of its own, which a profile does not share. */
static double now(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec + ts.tv_nsec / 1e9;
}

/*
 * Over libfabric, Open MPI's MPI_Send() spins without ever yielding, so on one
 * CPU it would measure the scheduler's time slice. MPI_Wait() does yield.
 */
static void send_message(void)
{
	MPI_Request request;

	MPI_Isend(tx, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void round_trips(int rounds)
{
	for (int i = 0; i < rounds; i++) {
		if (!rank)
			send_message();
		MPI_Recv(rx, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
		if (rank)
			send_message();
	}
	operations += 2ULL * rounds;
}

static void report(double start, double end)
{
	uint64_t counts[] = { fdinfo_sum("fidfd-sent"),
			      fdinfo_sum("fidfd-local-bytes"),
			      fdinfo_sum("fidfd-device-bytes") };

	MPI_Allreduce(MPI_IN_PLACE, counts, sizeof(counts) / sizeof(*counts),
		      MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	if (rank)
		return;
	printf("{\"mean\": %.1f, \"span\": [%.6f, %.6f], ",
	       (end - start) * 1e9 / count / 2, start, end);
	printf("\"operations\": %" PRIu64 ", \"bytes\": %" PRIu64 ", ",
	       operations, operations * size);
	printf("\"fidfd_operations\": %" PRIu64 ", ", counts[0]);
	printf("\"fidfd_local_bytes\": %" PRIu64 ", ", counts[1]);
	printf("\"fidfd_device_bytes\": %" PRIu64 "}\n", counts[2]);
}

int main(int argc, char **argv)
{
	double start, end;
	int ranks;

	parse(argc, argv);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks != 2)
		errx(2, USAGE);

	tx = malloc(size);
	rx = calloc(1, size);
	if (!tx || !rx)
		errx(1, "out of memory");
	for (int i = 0; i < size; i++)
		tx[i] = i % 251 + 1;

	round_trips(count / 4 + 1);
	start = now();
	round_trips(count);
	end = now();
	/* On one CPU, the other rank's checks would fall in the last round. */
	MPI_Barrier(MPI_COMM_WORLD);

	if (memcmp(tx, rx, size))
		errx(1, "wrong data");
	report(start, end);
	return MPI_Finalize();
}
