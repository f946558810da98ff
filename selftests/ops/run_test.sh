#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# "fidfd run" and "fidfd env", with programs that are not MPI's.
# shellcheck source=selftests/common/tap.sh disable=SC2317,SC2016
. "$(dirname "$0")/../common/tap.sh"

# A user of its own, whose count nothing else moves.
as_user=(setpriv --reuid=4711 --regid=4711 --clear-groups)
nothing='^fidfd: nothing on this node went through fidfd'

the_command_keeps_its_options_and_status() {
	capture "${as_user[@]}" fidfd run sh -c 'echo "$FI_PROVIDER" "$@"; exit 7' - -j --help
	((status == 7)) && printed 1 '^fidfd -j --help$' && printed 1 "$nothing"
}

traffic_is_noticed() {
	capture "${as_user[@]}" fidfd run fidfd doctor
	printed 1 '^ok +loopback' && printed 0 "$nothing"
}

a_missing_command_is_named() {
	capture fidfd run $'no\nsuch'
	((status == 127)) && printed 1 '' && printed 1 'cannot run no.x0asuch' || return
	capture fidfd run
	((status == 2))
}

a_signal_is_passed_on() {
	local line job

	coproc { exec fidfd run sh -c 'echo ready; exec sleep 100' 2>/dev/null; }
	job=$!
	read -r line <&"${COPROC[0]}" && [[ $line == ready ]] && kill "$job"
	wait "$job"
	(($? == 143))
}

our_directory_comes_first_and_text_stays_text() {
	local odd="/a b/'\$(exit 1)\"" ours=$FI_PROVIDER_PATH

	(
		export FI_PROVIDER_PATH=$odd:$ours
		eval "$(fidfd env)" && eval "$(fidfd env)" &&
			[[ $FI_PROVIDER_PATH == "$ours:$odd" && $FI_PROVIDER == fidfd ]]
	)
}

a_key_is_forwarded_by_name_alone() {
	FI_FIDFD_AUTH_KEY=secret capture fidfd env
	printed 1 '^export OMPI_MCA.*FI_FIDFD_AUTH_KEY' && printed 0 secret
}

for name in the_command_keeps_its_options_and_status traffic_is_noticed \
	a_missing_command_is_named a_signal_is_passed_on \
	our_directory_comes_first_and_text_stays_text a_key_is_forwarded_by_name_alone; do
	report "$name" "$name"
done
echo "1..$count"
exit "$failed"
