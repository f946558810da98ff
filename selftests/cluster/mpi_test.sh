#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Four ranks on two nodes run mpi_check, as an ordinary user. MPICH, if set, is
# the prefix of an MPICH to use instead of Open MPI.
# shellcheck disable=SC2317 # report() calls the functions
# shellcheck source=selftests/common/tap.sh
. selftests/common/tap.sh

program=$FIDFD_TEST_BUILD/selftests/${MPICH:+mpich/}mpi/mpi_check
launch=selftests/mpi/launch

on_both() {
	bash -c "$1" && on-peer "$1"
}

report_checks() {
	local check

	for check; do
		report "$check" printed 1 "^$check: ok,"
	done
}

ranks_are_ordinary() {
	printed 2 'on node-a: uid 65534, lock limit 8192 KiB' &&
		printed 2 'on node-b: uid 65534, lock limit 8192 KiB'
}

# Only a failure inside MPI_Init counts: no rank may have introduced itself.
# shellcheck disable=SC2016 # each node has its own module
fails_without_the_module() {
	on_both 'rmmod fidfd' || return
	capture "$launch" "$program" messages
	on_both 'insmod "$FIDFD_TEST_MODULE"' || return
	# 124 and 137 are the launcher's time-out.
	((status != 0 && status != 124 && status != 137)) &&
		printed 0 '^rank [0-9]+ of' && ! printed 0 'MPI_Init|PML|pml' &&
		return
	echo "# exit status $status"
	show_output
	return 1
}

echo 1..18

# The ranks must be able to reach an MPICH that is in a private home.
path=${MPICH:-}
while [[ $path ]]; do
	on_both "chmod a+rx ${path@Q}"
	path=${path%/*}
done

capture "$launch" "$program" messages
show_output
report "the message job succeeds" test $status = 0
report "four ranks on two nodes, unprivileged" ranks_are_ordinary
report_checks point-to-point "reversed tags" wildcards probes \
	"synchronous send" cancel collectives

capture "$launch" "$program" unexpected
show_output
report "the job that sends ahead succeeds" test $status = 0
report_checks "sends before receives" "last first"

capture "$launch" --rma "$program" windows
show_output
report "the window job succeeds" test $status = 0
report_checks put get accumulate compare-and-swap

report "the job fails without the module" fails_without_the_module
exit $failed
