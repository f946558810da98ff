#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# A checked MPI job on two nodes goes on while its link is dark, and with a second
# rail, while the first is dark or without its device for good.
# shellcheck disable=SC2317 # report() calls the functions
# shellcheck source=selftests/mpi/job.sh
. selftests/mpi/job.sh

flag=/tmp/fidfd-soak log=/tmp/fidfd-soak.log
driver=$FIDFD_TEST_DRIVER

on_both() {
	bash -c "$1" && on-peer "$1"
}

# survives COMMAND...: the job is under way during the command, and ends after it.
survives() {
	local job

	touch "$flag"
	: >"$log"
	RANKS=2 "$launch" "$program" soak >"$log" 2>&1 &
	job=$!
	until grep -q soaking "$log" || ! kill -0 "$job" 2>/dev/null; do
		sleep 0.2
	done
	"$@"
	sleep 1
	rm "$flag"
	wait "$job"
	status=$? output=$(<"$log")
	((status == 0)) && printed 2 'has had [1-9][0-9]* failovers' && return
	show_output
	return 1
}

# Otherwise Open MPI names its ranks on any of them.
offers_the_first_rail() {
	[[ $(FI_FIDFD_RAILS='' fi_info -p fidfd) == *"domain: ${driver}1"* &&
		$(fi_info -p fidfd -d "${driver}1") == *"domain: ${driver}1"* &&
		$(fi_info -p fidfd) != *"domain: ${driver}1"* ]]
}

darkness() {
	wire set loss 100%
	sleep 25
	wire set
}

# This ends only with the job, since Open MPI opens every device for itself.
deletion() {
	rdma link delete "${driver}0" &
	until [[ $(fidfd show paths) != *"${driver}0"* ]]; do
		sleep 0.2
	done
}

echo 1..4
# The first shaping of a link is the one that can fail a QP of rxe.
wire set

FI_FIDFD_PEER_TIMEOUT=60 report "a job outlasts 25 dark seconds" survives darkness

on_both "rdma link add ${driver}1 type $driver netdev eth1"
export FI_FIDFD_RAILS=all

report "of two rails, the first is offered unless the other is named" offers_the_first_rail
report "with two rails, it outlasts one that stays dark" survives wire set loss 100%
wire set
report "and the deletion of its device" survives deletion
wait

rdma link add "${driver}0" type "$driver" netdev "$FIDFD_TEST_NETDEV"
on_both "rdma link delete ${driver}1"
exit $failed
