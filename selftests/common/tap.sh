# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash disable=SC2034
# For script suites: numbered TAP results, and commands whose output is checked.

count=0 failed=0

# report NAME COMMAND...: one result, which is the command's.
report() {
	((++count))
	if "${@:2}"; then
		echo "ok $count $1"
	else
		echo "not ok $count $1"
		failed=1
	fi
}

# report_verbs NAME COMMAND...: likewise, for one that uses the verbs protocol.
report_verbs() {
	if [[ $FIDFD_TEST_DRIVER == rxe && $(uname -r) == 5.10.* ]]; then
		echo "ok $((++count)) $1 # SKIP an RNR NAK locks this rxe up"
	else
		report "$@"
	fi
}

# capture COMMAND...: set $output and $status.
capture() {
	output=$("$@" 2>&1)
	status=$?
}

show_output() {
	echo "# ${output//$'\n'/$'\n# '}"
}

# printed COUNT PATTERN: exactly that many lines of $output match.
printed() {
	(($(grep -cE "$2" <<<"$output") == $1))
}
