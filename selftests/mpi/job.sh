# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash disable=SC2034
# For the suites that run mpi_check: where it is, and how to read its output.
# shellcheck source=selftests/common/tap.sh
. selftests/common/tap.sh

program=$FIDFD_TEST_BUILD/selftests/${MPI_DIR:+${MPI_DIR##*/}/}mpi/mpi_check
launch=selftests/mpi/launch

# open_mpi_dir RUNNER...: let the ranks reach an MPI that is in a private home.
open_mpi_dir() {
	local path=${MPI_DIR:-}

	while [[ $path ]]; do
		"$@" "chmod a+rx ${path@Q}"
		path=${path%/*}
	done
}

report_checks() {
	local check

	for check; do
		report "$check" printed 1 "^$check: ok,"
	done
}

# Only a failure inside MPI_Init counts: no rank may have introduced itself.
failed_in_init() {
	# 124 and 137 are the launcher's time-out.
	((status != 0 && status != 124 && status != 137)) &&
		printed 0 '^rank [0-9]+ of' && ! printed 0 'MPI_Init|PML|pml' &&
		return
	echo "# exit status $status"
	show_output
	return 1
}
