#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The examples for adopters: raw_client, and epoll_echo with two kinds of client.
# shellcheck source=selftests/common/tap.sh disable=SC2317
. "$(dirname "$0")/../common/tap.sh"

export FI_FIDFD_LOCAL=0
port=7475
log=$(mktemp)
trap 'rm -f "$log"; jobs -p | xargs -r kill' EXIT

# serve PATTERN COMMAND...: start a server, and wait until it says PATTERN.
serve() {
	: >"$log"
	"${@:2}" 2>"$log" &
	server=$!
	until grep -q "$1" "$log"; do
		kill -0 "$server" || return
		sleep 0.1
	done
}

# says TEXT COMMAND...
says() {
	capture timeout $((60 + 5 * FIDFD_TEST_SLOW)) "${@:2}"
	[[ $status == 0 && $output == "$1" ]] && return
	show_output
	return 1
}

fidfd_has_received() {
	fidfd -j stat -p "$server" | grep -q "\"received\":$1,"
}

echoes_to_a_client() {
	says '34 messages echoed intact' env "$@" epoll_echo "$FIDFD_TEST_ADDR" "$port"
}

the_server_echoes() {
	serve listening env FI_FIDFD_PROTOCOL=both epoll_echo -l "$port" &&
		echoes_to_a_client && fidfd_has_received 34
}

its_port_serves_the_verbs_protocol_too() {
	echoes_to_a_client FI_FIDFD_PROTOCOL=verbs && fidfd_has_received 88
}

# More than the ring holds, so that it wraps.
the_uapi_alone_is_enough() {
	! ldd "$(command -v raw_client)" | grep fabric &&
		says "$(seq 20)" raw_client "$FIDFD_TEST_ADDR" "$port" {1..20} &&
		fidfd_has_received 54
}

a_refused_client_says_so() {
	capture raw_client "$FIDFD_TEST_ADDR" $((port + 9)) text
	((status == 1)) && printed 1 'refused'
}

a_server_on_this_node_is_reached_without_the_device() {
	local address

	serve listening env -u FI_FIDFD_LOCAL epoll_echo -l $((port + 4)) || return
	for address in "$FIDFD_TEST_ADDR" 127.0.0.1; do
		says five raw_client "$address" $((port + 4)) five || return
	done
	fidfd_has_received 2 &&
		fidfd -j stat -p "$server" | grep -q '"local_bytes":[1-9].*"device_bytes":0,'
}

for name in the_server_echoes the_uapi_alone_is_enough a_refused_client_says_so; do
	report "$name" "$name"
done
report_verbs its_port_serves_the_verbs_protocol_too{,}
report a_server_on_this_node_is_reached_without_the_device{,}
echo "1..$count"
exit "$failed"
