#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# libfabric's verbs provider as the peer, on a node that has no module.
# shellcheck source=selftests/common/tap.sh disable=SC2317,SC2016
. "$(dirname "$0")/../common/tap.sh"

pingpong='fi_pingpong -e msg -c -I 3 -S 65536'
ours="FI_FIDFD_PROTOCOL=verbs $pingpong -p fidfd"
theirs="on-peer $pingpong -p verbs"

# The verbs provider would hold this node's device, which a test removes.
without_verbs() {
	unshare --mount sh -c 'mount -t tmpfs none /dev/infiniband && exec "$@"' sh "$@"
}

listens() {
	"$@" ss -Hltn sport = 47592 | grep -q .
}

# ping_pong SERVER CLIENT [on-peer]: the last, if the server is on the other node.
ping_pong() {
	local server

	without_verbs timeout 120 sh -c "$1" >/dev/null &
	server=$!
	until listens "${@:3}"; do
		kill -0 "$server" 2>/dev/null || return
		sleep 0.2
	done
	capture without_verbs timeout 120 sh -c "$2"
	wait "$server" && ((status == 0)) && printed 1 '^64k +3 +=3 '
}

on-peer rmmod fidfd
report "the other node has no module" on-peer 'test ! -e /dev/fidfd'
report_verbs "fi_pingpong, with fidfd listening" ping_pong "$ours" "$theirs $FIDFD_TEST_ADDR"
report_verbs "fi_pingpong, with verbs listening" \
	ping_pong "$theirs" "$ours $FIDFD_TEST_PEER_ADDR" on-peer

capture without_verbs "$FIDFD_TEST_BUILD/selftests/fabric/verbs_peer_test"
((status == 0)) || show_output
for name in reject_accept_and_shutdown messages_and_rma_go_both_ways \
	a_kill_ends_every_operation our_device_is_removed; do
	for role in we_listen we_connect; do
		report_verbs "$role: $name" printed 1 "^ok [0-9]+ peer.$role.$name\$"
	done
done
on-peer 'insmod "$FIDFD_TEST_MODULE"'
echo "1..$count"
exit "$failed"
