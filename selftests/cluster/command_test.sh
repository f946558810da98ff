#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The fidfd command across two nodes: the doctor, "check", and an MPI job that hangs.
# shellcheck source=selftests/common/tap.sh disable=SC2317
. selftests/common/tap.sh

nobody=selftests/mpi/as-nobody

# eventually PID COMMAND...: for as long as that process lives.
eventually() {
	until "${@:2}"; do
		kill -0 "$1" 2>/dev/null || return
		sleep 0.5
	done
}

listening() {
	fidfd show endpoints | grep -q 'listening .*:7470 '
}

doctors_meet() {
	local listener

	timeout 300 env -u FI_FIDFD_LOCAL "$nobody" fidfd doctor --listen \
		>"$FIDFD_TEST_OUT/doctor" 2>&1 &
	listener=$!
	eventually "$listener" listening || return
	capture on-peer env -u FI_FIDFD_LOCAL fidfd doctor "$FIDFD_TEST_ADDR"
	show_output
	((status == 0)) && printed 1 "^ok +peer .* with $FIDFD_TEST_ADDR$" &&
		wait "$listener" &&
		grep -qE '^ok +peer .* the other node$' "$FIDFD_TEST_OUT/doctor"
}

check() {
	capture "$nobody" fidfd check --rsh "$PWD/selftests/mpi/rsh" "$@"
	show_output
}

packets() {
	on-peer "cat /sys/class/infiniband/${FIDFD_TEST_DRIVER}0/ports/1/hw_counters/rcvd_pkts"
}

# With the local transport on, which the transfers must not take.
check_measures_the_rail() {
	local rail="/${FIDFD_TEST_DRIVER}0 +" figure='[0-9]+\.[0-9]+ +' before

	before=$(packets)
	FI_FIDFD_LOCAL=1 check node-b
	((status == 0)) && printed 1 "^node-b +$(on-peer uname -r | tr + .) " &&
		printed 1 "^this-node${rail}node-b$rail($figure){4}messages, .*tags" &&
		printed 1 '^All checks passed' &&
		{ [[ $FIDFD_TEST_DRIVER != rxe ]] || (($(packets) > before + 1000)); }
}

check_blames_the_node_that_is_unfit() {
	on-peer chmod 600 /dev/fidfd
	check node-b node-b
	on-peer chmod 666 /dev/fidfd
	((status == 1)) && printed 2 '^failed +node-b: .*Permission denied; .*chmod 666' || return
	capture fidfd check --rsh false node-b
	((status == 1)) && printed 1 '^failed +node-b: no answer' || return
	capture fidfd check -- -oProxyCommand=true
	((status == 2))
}

rank_is_stuck() {
	local pid

	pid=$(pgrep -x wrong_tag) || return
	capture "$nobody" fidfd why "$pid"
	printed 1 '^ +posted +0x[0-9a-f]*0002a ' &&
		printed 1 "^ +arrived +0x[0-9a-f]*0002b +- +$FIDFD_TEST_PEER_ADDR:[0-9]+ +4 "
}

why_shows_both_tags() {
	local job found

	RANKS=2 selftests/mpi/launch "$FIDFD_TEST_BUILD/selftests/mpi/wrong_tag" &
	job=$!
	eventually "$job" rank_is_stuck
	found=$?
	show_output
	kill "$job"
	wait "$job"
	((found == 0)) && printed 1 'differ in tag bits 0x1\.'
}

echo 1..4
report "doctors on two nodes exchange messages and RMA" doctors_meet
report "check tries the rail, beside verbs" check_measures_the_rail
report "check names a node that is unfit" check_blames_the_node_that_is_unfit
report "why shows the posted tag beside the one that arrived" why_shows_both_tags
exit $failed
