// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Red-black trees have helpers that take a comparison. */
#include <linux/rbtree.h>

static void __maybe_unused probe(struct rb_root *tree)
{
	rb_find(NULL, tree, NULL);
}
