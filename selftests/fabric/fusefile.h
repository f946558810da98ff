/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A FUSE file whose reads can be left unanswered. It needs root, in a guest. */
#ifndef FIDFD_TEST_FUSEFILE_H
#define FIDFD_TEST_FUSEFILE_H

#include "common.h"

#define FUSEFILE_SIZE (4 * MiB)

/**
 * struct fusefile - shared with the server, which ends with its caller
 * @hold: reads get no answer while this is set
 * @fail: reads are answered with EIO
 * @held: reads without an answer now
 * @data: the file as the server has it
 */
struct fusefile {
	_Atomic bool hold;
	_Atomic bool fail;
	_Atomic int held;
	char data[FUSEFILE_SIZE];
};

/* Call it before opening any fid. *@map gets a shared mapping of the file. */
struct fusefile *fusefile_start(char **map);

#endif
