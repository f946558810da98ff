#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Run the KUnit tests of kernel/kunit, which report in the kernel's log.

module=${FIDFD_TEST_MODULE%.ko}_kunit.ko
if [[ ! $FIDFD_TEST_GUEST || ! -e $module ]]; then
	echo "1..0 # SKIP needs the debug kernel"
	exit 4
fi

modprobe kunit enable=1 && busybox dmesg -c >/dev/null && busybox insmod "$module" || exit
busybox rmmod fidfd_kunit
# A suite's cases are indented. The plan is the sum of the suites' own.
busybox dmesg | awk '
sub(/^    1\.\./, "") { planned += $0; next }
sub(/^    ok [0-9]+/, "ok " count + 1) || sub(/^    not ok [0-9]+/, "not ok " count + 1) {
	count++
	print
	next
}
/FAILED|Expected|==/ { print "# " $0 }
END { print "1.." planned }'
