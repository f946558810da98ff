#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# A newcomer's first steps on a node that has no RDMA device: the doctor,
# fi_pingpong and the examples.
# shellcheck source=selftests/common/tap.sh disable=SC2317
. "$(dirname "$0")/../common/tap.sh"

unset FI_FIDFD_LOCAL
device=${FIDFD_TEST_DRIVER}0
user=(timeout $((120 + 5 * FIDFD_TEST_SLOW)) selftests/mpi/as-nobody)
log=$(mktemp)

finish() {
	rm -f "$log"
	jobs -pr | xargs -r kill
	[[ -z $deleted ]] ||
		rdma link add "$device" type "$FIDFD_TEST_DRIVER" netdev "$FIDFD_TEST_NETDEV"
}

# exited STATUS PATTERN...: the captured command has, and printed each once.
exited() {
	local pattern good=$((status == $1))

	for pattern in "${@:2}"; do
		printed 1 "$pattern" || good=0
	done
	((good)) || show_output
	((good))
}

# serve COMMAND...: start a server, and wait until it listens.
serve() {
	: >"$log"
	"$@" 2>"$log" &
	server=$!
	until grep -q listening "$log"; do
		kill -0 "$server" || return
		sleep 0.1
	done
}

# The server has received that many messages, and answered by the local transport.
served() {
	capture fidfd -j stat -p "$server"
	exited 0 "\"device\":\"local\",.*\"received\":$1,.*\"local_bytes\":[1-9]"
}

the_doctor_says_that_one_node_works() {
	capture "${user[@]}" fidfd doctor
	exited 0 '^warning +link +there is no RDMA device' \
		'cure: for more nodes: .*rdma link add' '^ok +loopback +one node works' &&
		printed 7 '^ok '
}

the_doctor_cannot_check_a_peer() {
	local argument

	for argument in "$FIDFD_TEST_ADDR" --listen; do
		capture "${user[@]}" fidfd doctor -j "$argument"
		exited 1 '"peer","result":"failed",[^}]*no RDMA device[^}]*rdma link add' || return
	done
}

# There is room for the doctor's fabric, but not for a listener as well.
the_doctor_really_transfers() {
	local knob=/sys/module/fidfd/parameters/user_objects limit

	limit=$(<"$knob")
	echo 3 >"$knob"
	capture "${user[@]}" fidfd doctor
	echo "$limit" >"$knob"
	exited 1 '^failed +loopback +by the local transport: '
}

the_doctor_notices_that_the_local_transport_is_off() {
	capture env FI_FIDFD_LOCAL=0 fidfd doctor
	exited 1 '^failed +link .*FI_FIDFD_LOCAL' 'cure: for one node: unset' \
		'^skipped +loopback'
}

the_doctor_notices_that_lo_is_down() {
	capture unshare -n fidfd doctor
	exited 1 '^failed +address +lo is down' 'cure: .*ip link set lo up' \
		'^skipped +loopback'
}

fi_pingpong_runs() {
	local pingpong=("${user[@]}" fi_pingpong -p fidfd -c -I 2)

	"${pingpong[@]}" >/dev/null &
	server=$!
	until ss -Hltn 'sport = 47592' | grep -q .; do
		kill -0 "$server" || return
		sleep 0.2
	done
	capture "${pingpong[@]}" 127.0.0.1
	exited 0 '^64 ' && wait "$server"
}

epoll_echo_and_raw_client_run() {
	serve epoll_echo -l 7481 || return
	capture "${user[@]}" epoll_echo 127.0.0.1 7481
	exited 0 '^34 messages echoed intact' || return
	capture "${user[@]}" raw_client 127.0.0.1 7481 one two
	exited 0 '^one$' '^two$' && served 36
}

cq_asyncio_runs() {
	capture "${user[@]}" tools/examples/cq_asyncio.py -n 3 127.0.0.1
	exited 0 '^tag 1: 1 bytes' '^tag 3: 3 bytes'
}

raw_client_cannot_reach_another_node() {
	capture "${user[@]}" raw_client 203.0.113.99 7481 text
	exited 1 'Network is unreachable'
}

deleted=''
trap finish EXIT
if [[ $FIDFD_TEST_DRIVER != none && -z $FIDFD_TEST_GUEST ]]; then
	echo '1..0 # SKIP only a guest may delete its RDMA device'
	exit
elif [[ $FIDFD_TEST_DRIVER != none ]]; then
	rdma link delete "$device" || exit
	deleted=1
fi

for name in the_doctor_says_that_one_node_works the_doctor_cannot_check_a_peer \
	the_doctor_really_transfers the_doctor_notices_that_the_local_transport_is_off \
	the_doctor_notices_that_lo_is_down fi_pingpong_runs epoll_echo_and_raw_client_run \
	cq_asyncio_runs raw_client_cannot_reach_another_node; do
	report "$name" "$name"
done
echo "1..$count"
exit "$failed"
