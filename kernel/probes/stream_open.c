// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A file can be opened as a stream, with no position. */
#include <linux/fs.h>

static void __maybe_unused probe(struct file *file)
{
	stream_open(NULL, file);
}
