/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An agent (agent.c) that "fidfd check" has started on some node (remote.c). */
#ifndef FIDFD_REMOTE_H
#define FIDFD_REMOTE_H

#include <sys/types.h>

#include "fidfd.h"

struct remote {
	pid_t pid;
	int fd;
	time_t deadline;
	const char *remark; /* the last line that was no answer */
};

/* One line of the agent's. Values are printable, and "-" if they are missing. */
struct answer {
	const char *word;
	char *values[6];
};

/* A @host of NULL is this node. @words end with NULL. */
void remote_start(struct remote *remote, const char *host,
		  const char *const *words);
bool remote_read(struct remote *remote, struct answer *answer);
/* Reads up to the answer @word. Returns NULL, or why that has not come. */
const char *remote_expect(struct remote *remote, const char *word,
			  struct answer *answer);
const char *
remote_silence(const struct remote *remote); /* after the last answer */
void remote_end(struct remote *remote);

#endif
