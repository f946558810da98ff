// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Binding and closing: what holds what, and what is left behind. */
#include <poll.h>
#include <stdatomic.h>

#include "pair.h"
#include "source.h"

#define UNTOUCHED ((void *)1)

MSG_AND_RDM_FIXTURE(object);

TEST_F(object, endpoint_leaves_its_info_alone)
{
	struct node *a = &self->a;
	char *before;

	node_open(a);
	before = strdup(fi_tostr(a->info, FI_TYPE_INFO));
	node_enable(a);
	ASSERT_STREQ(before, fi_tostr(a->info, FI_TYPE_INFO));
	node_close_ep(a);
}

TEST_F(object, whatever_an_endpoint_uses_is_busy_and_goes_on_working)
{
	struct node *a = &self->a;

	node_pair(a, &self->b);
	ASSERT_EQ(-FI_EBUSY, fi_close(&a->tx_cq->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&a->rx_cq->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(a->av ? &a->av->fid : &a->eq->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&a->domain->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&a->fabric->fid));
	expect_transfer(a, &self->b, SMALL);
	expect_transfer(&self->b, a, LARGE);
}

TEST_F(object, one_cq_serves_both_directions)
{
	self->a.one_cq = true;
	node_pair(&self->a, &self->b);
	expect_transfer(&self->a, &self->b, SMALL);
	expect_transfer(&self->b, &self->a, SMALL);
}

TEST_F(object, a_full_cq_keeps_sources_and_errors)
{
	struct node *a = &self->a, *b = &self->b;
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	a->hints->caps |= variant->type == FI_EP_RDM ? FI_SOURCE : 0;
	a->rx_attr.size = 1;
	node_pair(a, b);
	for (int i = 1; i <= 4; i++) {
		post_recv(a, NULL, 0, CTX(i));
		post_send(b, "x", i == 3, CTX(i));
	}
	WAIT_UNTIL(fdinfo_value(0, fd_of(&a->rx_cq->fid), "fidfd-backlog") ==
		   3);
	for (int i = 1; i <= 4; i++) {
		if (i == 3) {
			expect_error(a->rx_cq, CTX(i), FI_ETRUNC);
			continue;
		}
		ASSERT_EQ(1, fi_cq_readfrom(a->rx_cq, &entry, 1, &source));
		EXPECT_EQ(CTX(i), entry.op_context);
		EXPECT_EQ(a->av ? a->peer : FI_ADDR_NOTAVAIL, source);
	}
}

TEST_F(object, eq_bound_to_a_domain_is_busy)
{
	struct node *a = &self->a;

	node_open(a);
	ASSERT_EQ(0, fi_domain_bind(a->domain, &a->eq->fid, 0));
	ASSERT_EQ(-FI_EBUSY, fi_close(&a->eq->fid));
}

TEST_F(object, the_documented_order_of_closing_works)
{
	struct fi_wait_attr wait_attr = { .wait_obj = FI_WAIT_FD };
	struct fi_poll_attr poll_attr = {};
	struct node *a = &self->a;
	struct fid_cntr *cntr = node_add_cntr(a, FI_SEND | FI_RECV);
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_SET };
	struct fid_poll *poll;
	struct fid_stx *stx;
	struct fid_ep *alias;
	struct fid_eq *eq;
	struct fid_mr *mr;

	ASSERT_EQ(0, fi_wait_open(a->fabric, &wait_attr, &eq_attr.wait_set));
	ASSERT_EQ(0, fi_eq_open(a->fabric, &eq_attr, &eq, NULL));
	ASSERT_EQ(0, fi_domain_bind(a->domain, &eq->fid, 0));
	ASSERT_EQ(0, fi_poll_open(a->domain, &poll_attr, &poll));
	ASSERT_EQ(0, fi_poll_add(poll, &cntr->fid, 0));
	ASSERT_EQ(0, fi_mr_reg(a->domain, a, 1, FI_REMOTE_WRITE, 0, 1, 0, &mr,
			       NULL));
	ASSERT_EQ(0, fi_mr_bind(mr, &cntr->fid, FI_REMOTE_WRITE));
	ASSERT_EQ(0, fi_stx_context(a->domain, NULL, &stx, NULL));
	node_bind(a, &stx->fid, 0);
	node_pair(&self->b, a);
	ASSERT_EQ(0, fi_ep_alias(a->ep, &alias, FI_TRANSMIT));
	expect_transfer(a, &self->b, LARGE);
	expect_traffic(a);
	ASSERT_EQ(0, fi_poll_del(poll, &cntr->fid, 0));

	void *order[] = { alias,
			  a->ep,
			  poll,
			  mr,
			  a->tx_cq,
			  a->rx_cq,
			  cntr,
			  a->av,
			  stx,
			  a->domain,
			  eq,
			  a->eq,
			  eq_attr.wait_set,
			  a->fabric };

	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		ASSERT_EQ(0, order[i] ? fi_close(order[i]) : 0)
		TH_LOG("object %zu", i);
	}
	*a = (struct node){};
}

static void scribble_and_free(struct fi_info *info)
{
	memset(info->domain_attr->name, 'x', strlen(info->domain_attr->name));
	memset(info->src_addr, 0xff, info->src_addrlen);
	memset(info->tx_attr, 0xff, sizeof(*info->tx_attr));
	memset(info->rx_attr, 0xff, sizeof(*info->rx_attr));
	fi_freeinfo(info);
}

TEST_F(object, info_may_be_freed_at_once)
{
	struct node *b = &self->b;
	struct fi_info *info;

	node_open(b);
	node_make_ep(b, NULL);
	info = b->info;
	b->info = fi_dupinfo(info);
	scribble_and_free(info);
	node_pair(&self->a, b);
	expect_transfer(b, &self->a, SMALL);
}

TEST_F(object, unknown_domain_name_is_refused)
{
	struct fid_domain *domain = UNTOUCHED;
	struct fi_domain_attr *attr;

	node_open(&self->a);
	attr = self->a.info->domain_attr;
	free(attr->name);
	attr->name = strdup("no-such-device");
	ASSERT_GT(0, fi_domain(self->a.fabric, self->a.info, &domain, NULL));
	ASSERT_EQ(UNTOUCHED, domain);
}

static void expect_refusal(struct node *node, struct fi_info *info)
{
	struct fid_ep *ep = UNTOUCHED;

	CHECK_EQ(-FI_EINVAL, fi_endpoint(node->domain, info, &ep, NULL));
	CHECK(ep == UNTOUCHED);
	fi_freeinfo(info);
}

TEST_F(object, endpoint_checks_its_info)
{
	struct node *a = &self->a;
	struct fi_info *info;

	node_open(a);
	info = fi_dupinfo(a->info);
	info->caps |= FI_MULTICAST;
	expect_refusal(a, info);
	info = fi_dupinfo(a->info);
	info->ep_attr->type = FI_EP_SOCK_STREAM;
	expect_refusal(a, info);
	info = fi_dupinfo(a->info);
	info->ep_attr->max_msg_size++;
	expect_refusal(a, info);
	info = fi_dupinfo(a->info);
	info->tx_attr->inject_size++;
	expect_refusal(a, info);
	info = fi_dupinfo(a->info);
	info->rx_attr->iov_limit++;
	expect_refusal(a, info);
}

TEST_F(object, bind_and_enable_check_their_arguments)
{
	struct node *a = &self->a, *b = &self->b;
	struct fid_ep *ep;

	node_open(a);
	node_open(b);
	ASSERT_EQ(0, fi_endpoint(a->domain, a->info, &ep, NULL));
	ASSERT_EQ(0, fi_ep_bind(ep, a->av ? &a->av->fid : &a->eq->fid, 0));
	ASSERT_EQ(-FI_ENOCQ, fi_enable(ep));
	ASSERT_EQ(-FI_EOPBADSTATE, fi_recv(ep, NULL, 0, NULL, 0, CTX(1)));

	ASSERT_EQ(-FI_EINVAL, fi_ep_bind(ep, &a->domain->fid, 0));
	ASSERT_EQ(-FI_EBADFLAGS,
		  fi_ep_bind(ep, &a->tx_cq->fid, FI_TRANSMIT | FI_PEEK));
	ASSERT_GT(0, fi_ep_bind(ep, &b->tx_cq->fid, FI_TRANSMIT));
	ASSERT_EQ(0, fi_ep_bind(ep, &a->tx_cq->fid, FI_TRANSMIT));
	ASSERT_EQ(-FI_EINVAL, fi_ep_bind(ep, &a->rx_cq->fid, FI_TRANSMIT));
	/* A bind that fails in one role takes neither. */
	ASSERT_EQ(-FI_EINVAL,
		  fi_ep_bind(ep, &a->rx_cq->fid, FI_TRANSMIT | FI_RECV));
	ASSERT_EQ(0, fi_ep_bind(ep, &a->rx_cq->fid, FI_RECV));

	ASSERT_EQ(0, fi_enable(ep));
	ASSERT_EQ(0, fi_enable(ep));
	ASSERT_EQ(0, fi_ep_bind(ep, &a->rx_cq->fid, FI_RECV));
	ASSERT_EQ(-FI_EOPBADSTATE, fi_ep_bind(ep, &a->tx_cq->fid, FI_RECV));
	ASSERT_EQ(-FI_EOPBADSTATE,
		  fi_ep_bind(ep, &a->rx_cq->fid,
			     FI_RECV | FI_SELECTIVE_COMPLETION));
	ASSERT_EQ(0, fi_close(&ep->fid));
}

TEST_F(object, close_drops_operations_and_lets_go_of_their_buffers)
{
	char *out = pattern_alloc(LARGE, 1), *in = buffer_alloc(LARGE);
	struct node *a = &self->a, *b = &self->b;

	node_pair(a, b);
	expect_transfer(a, b, SMALL);
	post_recv(b, in, LARGE, CTX(1));
	post_send(b, out, LARGE, CTX(2));
	WAIT_UNTIL(node_stat(a, "held"));
	node_close_ep(b);
	expect_no_completion(b->rx_cq);
	expect_no_completion(b->tx_cq);

	/* What was announced can no longer be fetched. */
	post_recv(a, in, LARGE, CTX(3));
	fi_cancel(&a->ep->fid, CTX(3));
	expect_error(a->rx_cq, CTX(3), ANY_ERROR);
	ASSERT_TRUE(all_bytes_are(in, LARGE, 0));
}

/* The child must not be able to use, or to end, what the parent opened. */
TEST_F(object, forked_child_cannot_disturb_the_parent)
{
	struct child child;

	node_pair(&self->a, &self->b);
	if (child_fork(&child)) {
		CHECK_EQ(-FI_EPERM, send_flags(&self->a, NULL, 0, CTX(1), 0));
		node_close(&self->a);
		child_exit();
	}
	child_reap(&child);
	expect_transfer(&self->a, &self->b, SMALL);
	expect_transfer(&self->b, &self->a, LARGE);
}

/* Each of these three calls spends most of its time under a lock. */
struct busy {
	struct node node;
	struct fid_wait *set;
	struct fid_eq *member;
	size_t call;
	atomic_bool stop;
};

static void read_errors(struct busy *busy)
{
	struct fi_eq_err_entry entry = {};

	CHECK_EQ(-FI_EAGAIN, fi_eq_readerr(busy->node.eq, &entry, 0));
}

static int slow_check(void *context)
{
	sleep_ms(1);
	return 0;
}

static void try_the_set(struct busy *busy)
{
	struct fid *set = &busy->set->fid;

	CHECK_EQ(0, fi_trywait(busy->node.fabric, &set, 1));
}

static void take_a_listeners_name(struct busy *busy)
{
	struct fi_info info = *busy->node.info;
	struct fid_ep *ep;

	info.handle = &busy->node.pep->fid;
	CHECK_EQ(-FI_EOPBADSTATE,
		 fi_endpoint(busy->node.domain, &info, &ep, NULL));
}

static void (*const busy_calls[])(struct busy *busy) = {
	read_errors,
	try_the_set,
	take_a_listeners_name,
};

static int keep_busy(void *arg)
{
	struct busy *busy = arg;

	while (!busy->stop)
		busy_calls[busy->call](busy);
	return 0;
}

TEST(forked_child_waits_for_no_thread_of_the_parent)
{
	struct fi_wait_attr attr = { FI_WAIT_FD, FI_FIDFD_WAIT_FOREIGN };
	struct fi_eq_attr member = { .wait_obj = FI_WAIT_SET };
	struct blocked thread;
	struct child child;
	struct busy busy;

	node_init(&busy.node, FI_EP_MSG, FI_MSG);
	node_listen(&busy.node);
	ASSERT_EQ(0, fi_wait_open(busy.node.fabric, &attr, &member.wait_set));
	busy.set = member.wait_set;
	ASSERT_EQ(0, fi_eq_open(busy.node.fabric, &member, &busy.member, NULL));
	ASSERT_EQ(0, fi_fidfd_wait_add_fd(busy.set, fd_of(&busy.node.eq->fid),
					  POLLIN, slow_check, NULL));

	for (busy.call = 0; busy.call < ARRAY_SIZE(busy_calls); busy.call++) {
		busy.stop = false;
		blocked_start(&thread, keep_busy, &busy, true);
		for (int round = 0; round < 5; round++) {
			sleep_ms(5);
			if (child_fork(&child)) {
				alarm(patience_ms() / 1000);
				read_errors(&busy);
				CHECK_EQ(0, fi_close(&busy.member->fid));
				CHECK_EQ(0, fi_close(&busy.node.pep->fid));
				child_exit();
			}
			child_reap(&child);
		}
		busy.stop = true;
		blocked_result(&thread);
	}
}

static void live_once(enum fi_ep_type type, size_t len)
{
	struct node a, b;

	node_init(&a, type, FI_MSG);
	node_init(&b, type, FI_MSG);
	node_pair(&a, &b);
	expect_transfer(&a, &b, len);
	expect_traffic(&b);
	node_close(&a);
	node_close(&b);
}

TEST_F_TIMEOUT(object, hundreds_of_lives_leave_nothing, 60)
{
	int fds, mappings;

	/* libfabric itself opens some files once. */
	live_once(variant->type, SMALL);
	fds = count_fds(0);
	mappings = count_mappings();
	for (int i = 0; i < scaled(200); i++)
		live_once(variant->type, i % 4 ? SMALL : 20 * KiB);
	ASSERT_EQ(fds, count_fds(0));
	ASSERT_EQ(mappings, count_mappings());
	WAIT_UNTIL(!pinned_bytes(0));
}

static void ignore_signal(int signal)
{
}

/* Programs have timers and children, and do not retry what opens an object. */
TEST(signals_do_not_fail_the_opening_of_a_domain)
{
	const struct sigaction action = { .sa_handler = ignore_signal };
	uint64_t random = random_seed();
	struct fid_domain *domain;
	struct node node;

	node_init(&node, FI_EP_MSG, FI_MSG);
	node_open(&node);
	ASSERT_EQ(0, sigaction(SIGALRM, &action, NULL));
	for (int i = 0; i < scaled(200); i++) {
		ualarm(1 + random_below(&random, 2000), 0);
		ASSERT_EQ(0, fi_domain(node.fabric, node.info, &domain, NULL));
		ASSERT_EQ(0, fi_close(&domain->fid));
	}
	node_close(&node);
}

TEST_HARNESS_MAIN
