#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# libfabric's own fi_pingpong, with its defaults and in each other mode.
# shellcheck source=selftests/common/tap.sh disable=SC2317
. "$(dirname "$0")/../common/tap.sh"

port=47592 # its default
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

listens() {
	ss -Hltn "sport = $port" | grep -q .
}

has_traffic() {
	grep -qs '^fidfd-received:.[1-9]' "/proc/$1/fdinfo"/*
}

# while_alive PID COMMAND...: wait until the command succeeds.
while_alive() {
	until "${@:2}"; do
		kill -0 "$1" 2>/dev/null || return
		sleep 0.2
	done
}

# Its output goes to a full pipe, which keeps the client and its fds in place
# from the first result until the module's counters have been read.
pingpong() {
	local run=(fi_pingpong -p fidfd -c -I 2 "$@") server client pipe

	"${run[@]}" >"$scratch/out" 2>&1 &
	server=$!
	while_alive "$server" listens || return
	rm -f "$scratch/pipe" && mkfifo "$scratch/pipe" || return
	exec {pipe}<>"$scratch/pipe"
	dd if=/dev/zero of="$scratch/pipe" bs=4k oflag=nonblock 2>/dev/null
	stdbuf -oL "${run[@]}" "$FIDFD_TEST_ADDR" >&"$pipe" &
	client=$!
	while_alive "$client" has_traffic "$client" || return
	cat <&"$pipe" >/dev/null &
	wait "$client" && wait "$server" && grep -q '^64 *2 *=2 ' "$scratch/out"
}

# check NAME ARGUMENT...
check() {
	report "$1" pingpong "${@:2}"
	((!failed)) || sed 's/^/# /' "$scratch/out"
	{ jobs -p | xargs -r kill -KILL; wait; } 2>/dev/null
}

if [[ $FIDFD_TEST_DRIVER == siw ]]; then
	echo "ok $((++count)) plain # SKIP the device has no datagrams"
	echo "ok $((++count)) tagged # SKIP the device has no datagrams"
else
	check plain
	check tagged -m tagged -S 64
fi
check msg -e msg -S 64
check rdm -e rdm -S 64
check rdm_tagged -e rdm -m tagged -S 64
echo "1..$count"
exit "$failed"
