#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# A release's fidfd command on today's module, and against today's command.
# shellcheck source=selftests/common/tap.sh disable=SC2317
. selftests/common/tap.sh

# Today's command runs as it is installed, with the local transport on.
unset FI_FIDFD_LOCAL

release=$FIDFD_TEST_RELEASE
released=(env "PATH=$release/bin:$PATH" "FI_PROVIDER_PATH=$release/lib")

# Those of the release's own tests that assume none of its limits.
own_tests=(
	statistics_equal_known_traffic
	top_shows_rates_and_not_sums
	why_sets_receives_beside_messages
	why_names_counters_and_their_thresholds
	why_names_an_unreachable_peer
	every_fd_is_shown_and_has_fdinfo
	monitor_reports_events_to_those_who_may_see_them
)

# has_module FILE: its build ID is that of the note on standard input.
has_module() {
	local note

	note=$(tr -d ' \n')
	[[ $note ]] && python3 -c '
import sys
sys.exit(bytes.fromhex(sys.argv[1]) not in open(sys.argv[2], "rb").read())' "$note" "$1"
}

versions_are_right() {
	local note=(od -An -tx1 /sys/module/fidfd/notes/.note.gnu.build-id)

	[[ $("${released[@]}" which fidfd) == "$release/bin/fidfd" ]] &&
		"${note[@]}" | has_module "$FIDFD_TEST_MODULE" &&
		on-peer "${note[@]}" |
		has_module "$release/kernel-$(on-peer uname -r)/fidfd.ko"
}

passes_its_own() {
	capture "${released[@]}" python3 -B "$release/../selftests/ops/command.py" -t "$1"
	((status == 0)) && printed 1 "^ok 1 $1" && return
	show_output
	return 1
}

# doctors_meet LISTENER CALLER ADDRESS: the first two name how each is run.
doctors_meet() {
	local -n listener=$1 caller=$2
	local log=$FIDFD_TEST_OUT/doctor pid

	"${listener[@]}" timeout 120 fidfd doctor --listen >"$log" 2>&1 &
	pid=$!
	until "${listener[@]}" fidfd show endpoints | grep -q 'listening .*:7470 '; do
		kill -0 "$pid" 2>/dev/null || break
		sleep 0.5
	done
	capture "${caller[@]}" fidfd doctor "$3"
	wait "$pid" && ((status == 0)) && printed 1 '^ok +peer' &&
		grep -qE '^ok +peer' "$log" && return
	show_output
	sed 's/^/# /' "$log"
	return 1
}

# shellcheck disable=SC2034 # doctors_meet takes them by name
today=(env) released_node=(on-peer "${released[@]}")

echo "1..$((${#own_tests[@]} + 4))"
report "each node has its module, and the command is the release's" versions_are_right
for name in "${own_tests[@]}"; do
	report "$name" passes_its_own "$name"
done
report "the released doctor on today's module calls a released node" \
	doctors_meet released_node released "$FIDFD_TEST_PEER_ADDR"
report "today's doctor calls a released node" \
	doctors_meet released_node today "$FIDFD_TEST_PEER_ADDR"
report "a released node calls today's doctor" \
	doctors_meet today released_node "$FIDFD_TEST_ADDR"
exit $failed
