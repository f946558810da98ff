#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# layers.py must catch each kind of violation, and pass what the rules allow.

rig=$(dirname "$(realpath "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
count=0

# add FILE TEXT: append to a source, which is given an opening comment if new.
add() {
	local file=$scratch/kernel/$1

	mkdir -p "$(dirname "$file")"
	[[ -e $file ]] || printf '// licence\n/* Purpose */\n' >"$file"
	printf '%b\n' "$2" >>"$file"
}

# fresh: a tree that breaks no rule.
fresh() {
	rm -rf "$scratch/kernel"
	add core/low.c '/**\n * low() - do\n */\nvoid low(void)\n{\n}'
	add ep/high.c '#include "core/low.h"\n/**\n * high() - do\n */'
	add ep/high.c 'struct x *\nhigh(int a,\n     int b)\n{\n\tlow();\n}'
	add ep/high.h 'static inline void peek(void)\n{\n}'
	add diag/events.h 'void event(void);'
	add diag/events.c '/**\n * event() - do\n */\nvoid event(void)\n{\n\thigh();\n}'
	add diag/dump.c '/**\n * dump() - do\n */\nvoid dump(void)\n{\n}'
}

# expect NAME STATUS PATTERN [OPTION]: check the tree, and then start afresh.
expect() {
	local output

	output=$(cd "$scratch" && "$rig/layers.py" "${@:4}" 2>&1)
	if [[ $? == "$2" && $output =~ ^$3$ && $output != *$'\n'* ]]; then
		echo "ok $((++count)) $1"
	else
		echo "# ${output//$'\n'/$'\n'# }"
		echo "not ok $((++count)) $1"
	fi
	fresh
}

# body CODE: a static function in the bottom layer.
body() {
	add core/low.c "static void local(void)\n{\n\t$1;\n}"
}

fresh
add core/low.c '#include "diag/events.h"\n#include "limits.h"'
body 'other("high() ib_x", sizeof(struct high), p->high) /* high() rdma_x */'
add core/source.c 'static void report(void)\n{\n\tevent();\n}'
add xprt/rdma/qp.c 'struct ib_qp *qp;'
add kunit/x_test.c 'void bare(struct ib_qp *qp)\n{\n}'
expect passes_what_is_allowed 0 ''

add core/low.c '#include "ep/high.h"'
expect upward_include 1 'kernel/core/low.c:9: includes ep/high.h, from above'
add core/low.c '#include "core/../ep/high.h"'
expect roundabout_include 1 '.*of no layer'
body 'high(1, 2)'
expect upward_call 1 'kernel/core/low.c:11: uses high.. of ep/high.c, above'
body 'peek()'
expect upward_inline_call 1 '.*uses peek.*'
body 'p->run = high'
expect upward_pointer 1 '.*uses high.*'
body 'dump()'
expect diag_beyond_tracing 1 '.*uses dump.*'
body 'ib_post_send()'
expect verbs_outside_xprt 1 '.*names ib_post_send outside xprt/'
add ep/high.h 'struct rdma_cm_id;'
expect cm_outside_xprt 1 '.*names rdma_cm_id outside xprt/'
add core/low.c '/* Plain */\nint bare(void)\n{\n}'
expect plain_comment 1 '.*bare.. has no kernel-doc'
add core/low.c '/**\n * other() - do\n */\nint bare(void)\n{\n}'
expect kernel_doc_of_another 1 '.*bare.. has no kernel-doc'
sed -i 2d "$scratch/kernel/ep/high.h"
expect no_opening_comment 1 'kernel/ep/high.h:1: has no opening comment'
add misc/x.c ''
expect unknown_folder 1 '.*is in no layer'

expect no_cycles 0 '' --cycles
body 'event()'
expect cycle_of_three 0 '3 files: core/low.c diag/events.c ep/high.c' --cycles
body 'event()'
expect cycle_across_folders 1 'a cycle of calls crosses folders: core/low.c .*'
echo "1..$count"
