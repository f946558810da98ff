#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Four ranks run mpi_check on a node with no RDMA device. MPICH, if set, is the
# prefix of an MPICH to use instead of Open MPI.
# shellcheck disable=SC2317 # report() calls the functions

# A device has no address in a new network namespace.
if [[ $FIDFD_TEST_DRIVER != none ]]; then
	FIDFD_TEST_DRIVER=none exec unshare --net \
		bash -c "ip link set lo up && exec ${0@Q}"
fi

# shellcheck source=selftests/mpi/job.sh
. selftests/mpi/job.sh

is_told_of_the_variable() {
	RANKS=2 FI_LOG_LEVEL=warn capture "$launch" "$program" messages
	failed_in_init && ! printed 0 'set FI_FIDFD_ONE_NODE=1'
}

open_mpich bash -c
unset FI_FIDFD_LOCAL

# Open MPI asks for FI_REMOTE_COMM, and MPICH does not.
if [[ ${MPICH:-} ]]; then
	echo 1..15
else
	echo 1..16
	report "without FI_FIDFD_ONE_NODE the log names it" is_told_of_the_variable
	export FI_FIDFD_ONE_NODE=1
fi

capture "$launch" --rma "$program" messages unexpected pairs own-windows
show_output
report "the job succeeds" test $status = 0
report_checks point-to-point "reversed tags" wildcards probes \
	"synchronous send" cancel collectives "sends before receives" \
	"last first" put get accumulate compare-and-swap
report "every pair uses the local transport" printed 12 '^pair .*: local$'
exit $failed
