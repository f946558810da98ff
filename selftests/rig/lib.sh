# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash disable=SC2034
# Paths and helpers shared by the scripts that run on the host.

set -euo pipefail

RIG=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
SRC=$(realpath "$RIG/../..")
CACHE=${FIDFD_CACHE:-$HOME/.cache/fidfd}
PATH=$PATH:/usr/sbin:/sbin
mkdir -p "$CACHE/locks"

say() {
	echo "rig: $*" >&2
}

die() {
	say "$@"
	exit 1
}

# lock NAME: keep other runs away from one cache entry until this script ends.
lock() {
	local fd

	exec {fd}>"$CACHE/locks/$1"
	flock -n "$fd" && return
	flock -w 5 "$fd" && return
	say "waiting for another run to prepare $1"
	flock "$fd"
}

# Run make with none of the flags and variables of a make that called us.
clean_make() {
	env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS -u O -u M make "$@"
}

# take_slot: wait until fewer than FIDFD_SLOTS runs are active on this machine.
take_slot() {
	local fd slot told=

	while [[ -n ${FIDFD_SLOTS:-} ]]; do
		for ((slot = 0; slot < FIDFD_SLOTS; slot++)); do
			exec {fd}>"$CACHE/locks/slot-$slot"
			flock -n "$fd" && return
			exec {fd}>&-
		done
		[[ -n $told ]] || say "waiting for one of $FIDFD_SLOTS guest slots"
		told=1
		sleep 1
	done
}

# choose_transport: from DEV and LOCAL, set "transport" to the variables that
# tell the tests and the provider how a node reaches itself. By default that is
# through the device, which would otherwise carry nothing in a single guest.
choose_transport() {
	if [[ ${DEV:-} == none && ${LOCAL:-} == 0 ]]; then
		die "DEV=none and LOCAL=0 leave no transport"
	elif [[ ${DEV:-} == none || ${LOCAL:-} == 1 ]]; then
		transport=(FIDFD_TEST_LOCAL=1)
	else
		transport=(FIDFD_TEST_LOCAL=0 FI_FIDFD_LOCAL=0)
	fi
}

# module_dir KERNEL_DIR: print where the module is built for that kernel.
module_dir() {
	echo "$O/kernel-$(<"$1/release")"
}
