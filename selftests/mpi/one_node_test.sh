#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Four ranks run mpi_check on a node with no RDMA device. MPI_DIR, if set, is the
# prefix of an MPI to use instead of Debian's Open MPI.
# shellcheck disable=SC2317 # report() calls the functions

# A device has no address in a new network namespace.
if [[ $FIDFD_TEST_DRIVER != none ]]; then
	FIDFD_TEST_DRIVER=none exec unshare --net \
		bash -c "ip link set lo up && exec ${0@Q}"
fi

# shellcheck source=selftests/mpi/job.sh
. selftests/mpi/job.sh

is_told_of_the_variable() {
	FI_FIDFD_ONE_NODE=0 RANKS=2 FI_LOG_LEVEL=warn capture "$launch" "$program" messages
	failed_in_init && ! printed 0 'set FI_FIDFD_ONE_NODE=1' &&
		printed 1 'nothing on this node went through fidfd'
}

open_mpi_dir bash -c
unset FI_FIDFD_LOCAL

# Open MPI asks for FI_REMOTE_COMM, and MPICH does not.
[[ -e ${MPI_DIR:-}/bin/mpiexec.hydra ]] ||
	report "with FI_FIDFD_ONE_NODE=0 the log names it" is_told_of_the_variable

capture "$launch" "$program" threads messages unexpected pairs own-windows shared-windows
show_output
report "the job succeeds" test $status = 0
report "the command knows that it went through fidfd" printed 0 'nothing on this node'
report_checks point-to-point "reversed tags" wildcards probes \
	"synchronous send" cancel collectives "sends before receives" \
	"last first" put get accumulate compare-and-swap
report "windows that MPI allocates are right" printed 1 '^allocated windows: ok$'
report "every pair uses the local transport" printed 12 '^pair .*: local$'
echo "1..$count"
exit $failed
