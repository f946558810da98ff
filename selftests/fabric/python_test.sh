#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The Python example reads another process's CQ through its fd alone.
# shellcheck disable=SC2317 # report() calls the functions
# shellcheck source=selftests/common/tap.sh
. selftests/common/tap.sh

example=tools/examples/cq_asyncio.py
messages=$((200 / FIDFD_TEST_SLOW))

expected() {
	local tag

	echo "reading anon_inode:[fidfd-cq]"
	for ((tag = 1; tag <= messages; tag++)); do
		echo "tag $tag: $((tag % 1000)) bytes"
	done
}

reads_every_completion() {
	capture "$example" -n "$messages" "$FIDFD_TEST_ADDR"
	[[ $status == 0 && $output == "$(expected)" ]] && return
	show_output | tail
	return 1
}

reports_an_owner_that_failed() {
	capture "$example" 203.0.113.99
	((status == 1)) && printed 1 '^cq_owner: fidfd has no device' &&
		printed 1 'cq_owner sent no fd$' && printed 0 Traceback && return
	show_output
	return 1
}

echo 1..2
report "reads every completion, in order" reads_every_completion
report "reports an owner that failed" reports_an_owner_that_failed
exit $failed
