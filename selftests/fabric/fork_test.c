// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the manual promises a forked child, whose mappings start empty. */
#include "pair.h"

MSG_AND_RDM_FIXTURE(forked);

TEST_F(forked, receive_is_refused)
{
	struct child child;
	char buf[SMALL];

	node_pair(&self->a, &self->b);
	if (child_fork(&child)) {
		CHECK_EQ(-FI_EPERM, fi_recv(self->b.ep, buf, sizeof(buf), NULL,
					    FI_ADDR_UNSPEC, CTX(1)));
		node_close(&self->b);
		child_exit();
	}
	child_reap(&child);
	expect_transfer(&self->a, &self->b, SMALL);
}

TEST_F(forked, queues_can_be_read)
{
	struct fid_cntr *cntr = node_add_cntr(&self->b, FI_RECV);
	struct child child;
	char buf[SMALL];

	node_pair(&self->a, &self->b);
	post_recv(&self->b, buf, sizeof(buf), CTX(1));
	if (child_fork(&child)) {
		become_nobody();
		expect_done(self->b.rx_cq, CTX(1));
		WAIT_UNTIL(fi_cntr_read(cntr) == 1);
		expect_no_event(self->b.eq);
		child_exit();
	}
	post_send(&self->a, buf, 0, CTX(2));
	child_reap(&child);
	expect_no_completion(self->b.rx_cq);
}

TEST_HARNESS_MAIN
