// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A job that hangs: rank 0 waits for tag 42, and rank 1 has sent tag 43. */
#include <mpi.h>

int main(int argc, char **argv)
{
	int rank, value = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 0)
		MPI_Recv(&value, 1, MPI_INT, 1, 42, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
	else if (rank == 1)
		MPI_Send(&value, 1, MPI_INT, 0, 43, MPI_COMM_WORLD);
	return MPI_Finalize();
}
