// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Peers that send ahead of the receives, leave, and are replaced. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "peer.h"

void set_bound(const char *variable, size_t value)
{
	char text[24];

	snprintf(text, sizeof(text), "%zu", value);
	CHECK(!setenv(variable, text, 1));
}

int prompt_ms(void)
{
	return 7000 + 1000 * slowdown();
}

void cq_await_promptly(struct fid_cq *cq)
{
	if (!poll_fd(fd_of(&cq->fid), POLLIN, prompt_ms()))
		FAIL("no completion came in %d ms", prompt_ms());
}

ssize_t tagged_inject(struct node *node, uint64_t tag)
{
	char out[INJECT_SIZE];

	pattern_fill(out, sizeof(out), tag);
	return fi_tinject(node->ep, out, sizeof(out), node->peer, tag);
}

uint64_t post_until_refused(struct node *node,
			    ssize_t (*post)(struct node *node, uint64_t tag),
			    uint64_t least, uint64_t most)
{
	int64_t refused_at = 0;
	uint64_t count = 0;

	while (count < most) {
		ssize_t ret = post(node, count + 1);

		if (!ret) {
			count++;
			refused_at = 0;
			continue;
		}
		CHECK_EQ(-FI_EAGAIN, ret);
		refused_at = refused_at ?: now_ms();
		if (now_ms() - refused_at >
		    (count < least ? prompt_ms() : 2 * quiet_ms()))
			break;
		sleep_ms(2);
	}
	return count;
}

void node_take_port(struct node *node, const union name *name)
{
	char *service;

	CHECK(asprintf(&service, "%d", ntohs(name->in.sin_port)) > 0);
	node->service = service;
}
