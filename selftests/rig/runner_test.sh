#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The runner must fail whenever a suite or the kernel does.
# shellcheck disable=SC2016

rig=$(dirname "$(realpath "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
count=0

# expect NAME RESULTS TEXT COMMAND...: tally records RESULTS and shows TEXT.
expect() {
	local name=$1 wanted=$2 text=$3 got

	shift 3
	: >"$scratch/counts"
	"$rig/tally" inner "$scratch/counts" "$@" >"$scratch/log" 2>&1
	got=$(sed '/^why /d; s/ .*//' "$scratch/counts" | xargs)
	if [[ $got == "$wanted" ]] && grep -q "$text" "$scratch/log" "$scratch/counts"; then
		echo "ok $((++count)) $name"
	else
		sed 's/^/# /' "$scratch/log"
		echo "not ok $((++count)) $name"
	fi
}

# suite SCRIPT: run it as a suite.
suite() {
	mkdir -p "$scratch/selftests"
	printf '#!/bin/bash\n%s\n' "$1" >"$scratch/selftests/fake_test.sh"
	chmod +x "$scratch/selftests/fake_test.sh"
	FIDFD_TEST_SRC=$scratch SUITE_TIMEOUT=3 "$rig/run-suites" fake
}

# guest COMMAND: run it in a guest, as a run of no suites.
guest() {
	MODULE=none KMEMLEAK=0 O=$scratch "$rig/boot" inner "$K" "echo '#> done'; $1"
}

export -f suite guest
export rig scratch

expect counts_results "pass fail skip" "not ok 2" \
	suite 'printf "1..3\nok 1\nnot ok 2\nok 3 # SKIP\n"; exit 1'
expect keeps_remarks fail "^why # the cause" \
	suite 'printf "1..1\n# the cause\nnot ok 1\n"; exit 1'
expect fails_without_plan "pass fail" "no TAP plan" suite 'echo ok 1'
expect fails_on_short_run "pass fail" "plan of 2" suite 'printf "1..2\nok 1\n"'
expect fails_on_no_tests fail "plan of 0" suite 'echo 1..0'
expect fails_on_crash "pass fail" "exit status 137" \
	suite 'printf "1..1\nok 1\n"; kill -KILL $$'
expect fails_on_hang "pass fail" "timed out" \
	suite 'printf "1..1\nok 1\n"; sleep 60'
expect passes_quiet_guest "" Linux guest uname
expect fails_on_splat fail "] WARNING: made up" \
	guest 'echo "WARNING: made up" >/dev/kmsg'
expect fails_on_panic fail "Kernel panic" guest 'echo c >/proc/sysrq-trigger'
echo "1..$count"
