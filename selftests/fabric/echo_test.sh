#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The epoll_echo example: one thread serves many clients, whatever they do.
# shellcheck source=selftests/common/tap.sh disable=SC2317
. "$(dirname "$0")/../common/tap.sh"

port=7471
clients=$((FIDFD_TEST_SLOW > 1 ? 4 : 8))
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# eventually COMMAND...
eventually() {
	local deadline=$((SECONDS + 60 + 5 * FIDFD_TEST_SLOW))

	until "$@"; do
		((SECONDS < deadline)) || return
		sleep 0.05
	done
}

# serve ARGUMENT...: start a server, whose pid is left in "$server".
serve() {
	rm -f "$scratch/log"
	epoll_echo -l "$port" "$@" 2>"$scratch/log" &
	server=$!
	eventually grep -qs listening "$scratch/log"
}

client() {
	epoll_echo "$FIDFD_TEST_ADDR" "$port" | grep -q 'echoed intact'
}

server_has_traffic() {
	grep -qs '^fidfd-received:.[1-9]' "/proc/$server/fdinfo"/*
}

serves_many_at_once_and_exits() {
	local pids=() pid

	serve -n "$clients" || return
	# Every request is waiting by the time that the server sees the first.
	kill -STOP "$server"
	while ((${#pids[@]} < clients)); do
		epoll_echo "$FIDFD_TEST_ADDR" "$port" >>"$scratch/out" &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		eventually grep -Eqs 'epoll|ep_poll' "/proc/$pid/stack" || return
	done
	kill -CONT "$server"
	for pid in "${pids[@]}" "$server"; do
		wait "$pid" || return
	done
	(($(grep -c 'echoed intact' "$scratch/out") == clients))
}

# A client is stopped in mid-conversation, and later killed.
survives_a_stuck_client() {
	local stuck

	serve || return
	until server_has_traffic; do
		[[ -z $stuck ]] || kill -CONT "$stuck" 2>/dev/null || stuck=
		if [[ -z $stuck ]]; then
			epoll_echo "$FIDFD_TEST_ADDR" "$port" >/dev/null &
			stuck=$!
		fi
		sleep 0.005
		kill -STOP "$stuck" 2>/dev/null
	done
	client && disown "$stuck" && kill -KILL "$stuck" && client &&
		grep -q '^Threads:.1$' "/proc/$server/status"
}

client_fails_without_a_server() {
	! epoll_echo "$FIDFD_TEST_ADDR" "$port" 2>"$scratch/log" &&
		grep -q refused "$scratch/log"
}

for name in serves_many_at_once_and_exits survives_a_stuck_client \
	client_fails_without_a_server; do
	report "$name" "$name"
	{ jobs -p | xargs -r kill -KILL; wait; } 2>/dev/null
done
echo "1..$count"
exit "$failed"
