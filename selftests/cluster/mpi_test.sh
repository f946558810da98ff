#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Four ranks on two nodes run mpi_check, as an ordinary user. MPI_DIR, if set, is
# the prefix of an MPI to use instead of Debian's Open MPI.
# shellcheck disable=SC2317 # report() calls the functions
# shellcheck source=selftests/mpi/job.sh
. selftests/mpi/job.sh

on_both() {
	bash -c "$1" && on-peer "$1"
}

ranks_are_ordinary() {
	printed 2 'on node-a: uid 65534, lock limit 8192 KiB' &&
		printed 2 'on node-b: uid 65534, lock limit 8192 KiB'
}

# pairs_use TRANSPORT: that one within a node, and the device between the nodes.
pairs_use() {
	printed 4 "^pair [0-3] on (node-.) to [0-3] on \\1: $1\$" &&
		printed 4 '^pair [0-3] on node-a to [0-3] on node-b: device$' &&
		printed 4 '^pair [0-3] on node-b to [0-3] on node-a: device$'
}

# peers NODE ADDRESS TRANSPORT: count such peers of that node's two ranks. Each
# context of a scalable endpoint lists them again.
peers() {
	grep "^peers on $1: " <<<"$output" | tr '{' '\n' |
		grep -F "\"transport\":\"$3\"" |
		grep -o "\"pid\":.*\"peer\":\"$2:[0-9]*" | sort -u | wc -l
}

# A rank that has sent to itself is its own peer too.
peers_name_their_transports() {
	local a=$FIDFD_TEST_ADDR b=$FIDFD_TEST_PEER_ADDR

	(($(peers node-a "$a" local) >= 2 && $(peers node-a "$a" rc) == 0 &&
		$(peers node-b "$b" local) >= 2 && $(peers node-b "$b" rc) == 0 &&
		$(peers node-a "$b" rc) == 4 && $(peers node-b "$a" rc) == 4))
}

# shellcheck disable=SC2016 # each node has its own module
fails_without_the_module() {
	on_both 'rmmod fidfd' || return
	capture "$launch" "$program" messages
	on_both 'insmod "$FIDFD_TEST_MODULE"' || return
	failed_in_init
}

echo 1..27

open_mpi_dir on_both
export FI_FIDFD_LOCAL=1

capture "$launch" "$program" messages pairs peers
show_output
report "the message job succeeds" test $status = 0
report "four ranks on two nodes, unprivileged" ranks_are_ordinary
report_checks point-to-point "reversed tags" wildcards probes \
	"synchronous send" cancel collectives
report "neighbours use the local transport, and others the device" pairs_use local
report "the command names each peer's transport" peers_name_their_transports

FI_FIDFD_LOCAL=0 capture "$launch" "$program" unexpected pairs
show_output
report "the job that sends ahead succeeds" test $status = 0
report_checks "sends before receives" "last first"
report "with FI_FIDFD_LOCAL=0 all pairs use the device" pairs_use device

capture "$launch" "$program" threads windows
show_output
report "the window job succeeds" test $status = 0
report_checks put get accumulate compare-and-swap

FI_FIDFD_RMA=hardware capture "$launch" "$program" windows direct
show_output
report "the window job succeeds on pinned regions" test $status = 0
report_checks put get accumulate compare-and-swap
report "every rank reaches them directly" printed 4 '^rank [0-3] has had [1-9][0-9]* direct'

report "the job fails without the module" fails_without_the_module
exit $failed
