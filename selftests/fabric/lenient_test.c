// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the calls that other providers accept must then do. */
#include "pair.h"
#include "pinned.h"
#include "region.h"
#include "tagged.h"

#define LONGEST_PULL (256 * KiB)

TAGGED_FIXTURE(pair, FI_RMA);

static struct fid_cntr *bind_new_cntr(struct node *node, uint64_t roles)
{
	struct fid_cntr *cntr;

	CHECK_EQ(0, fi_cntr_open(node->domain, &(struct fi_cntr_attr){}, &cntr,
				 NULL));
	CHECK_EQ(0, fi_ep_bind(node->ep, &cntr->fid, roles));
	return cntr;
}

TEST_F(pair, counters_and_a_transmit_context_are_bound_after_enabling)
{
	struct node *a = &self->a, *b = &self->b;
	struct fid_cntr *sent, *served;
	struct fid_stx *shared;
	char *region;

	node_pair(a, b);
	region = region_alloc(b, SMALL);
	expect_write(a, 0, region, SMALL);
	ASSERT_EQ(0, fi_stx_context(a->domain, NULL, &shared, NULL));
	ASSERT_EQ(0, fi_ep_bind(a->ep, &shared->fid, 0));
	sent = bind_new_cntr(a, FI_WRITE | FI_SEND);
	served = bind_new_cntr(b, FI_REMOTE_WRITE | FI_RECV);

	expect_write(a, 0, region, SMALL);
	expect_transfer(a, b, SMALL);
	cntr_await(sent, 2);
	cntr_await(served, 2);
	ASSERT_EQ(-FI_EBUSY, fi_close(&sent->fid));

	ASSERT_EQ(0, fi_close(&shared->fid));

	expect_traffic(a);
	regions_close();
	node_close_ep(a);
	node_close_ep(b);
	ASSERT_EQ(0, fi_close(&sent->fid));
	ASSERT_EQ(0, fi_close(&served->fid));
}

TEST_F(pair, an_empty_write_signals_without_a_region)
{
	struct node *a = &self->a, *b = &self->b;
	struct fi_cq_err_entry entry;

	node_pair(a, b);
	ASSERT_EQ(0, fi_writedata(a->ep, NULL, 0, NULL, 42, a->peer, 0, 0,
				  CTX(1)));
	expect_done(a->tx_cq, CTX(1));
	entry = cq_next(b->rx_cq);
	ASSERT_EQ(0, entry.err);
	ASSERT_EQ(42, entry.data);
	ASSERT_TRUE(entry.flags & FI_REMOTE_CQ_DATA);

	expect_rma(a, READ_OP(NULL, 0, 0));
	ASSERT_EQ(FI_EKEYREJECTED, rma_run(a, WRITE_OP(&entry, 1, 0)));
}

TEST_F(pair, inject_complete_frees_a_medium_buffer_before_the_match)
{
	const size_t lengths[] = { 16 * KiB + 1, 64 * KiB + 1, LONGEST_PULL };
	struct node *a = &self->a, *b = &self->b;
	char *buf = buffer_alloc(LONGEST_PULL);

	node_pair(a, b);
	for (uint64_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		pattern_fill(buf, lengths[i], i);
		ASSERT_EQ(0, tsend_flags(a, buf, lengths[i], i, CTX(1),
					 FI_INJECT_COMPLETE | FI_COMPLETION));
		expect_done(a->tx_cq, CTX(1));
	}
	for (uint64_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		memset(buf, 0, LONGEST_PULL);
		post_trecv(b, buf, LONGEST_PULL, i, CTX(2));
		ASSERT_EQ(lengths[i], expect_done(b->rx_cq, CTX(2)).len);
		ASSERT_TRUE(pattern_matches(buf, lengths[i], i));
	}
}

/* The receive comes while the payload is on its way, or before or after that. */
TEST_F(pair, such_a_send_arrives_whenever_its_receive_is_posted)
{
	char *out = buffer_alloc(LONGEST_PULL),
	     *in = buffer_alloc(LONGEST_PULL);
	struct node *a = &self->a, *b = &self->b;

	node_pair(a, b);
	for (int round = 0; round < 12; round++) {
		size_t room = round % 3 ? LONGEST_PULL : LARGE;

		pattern_fill(out, LONGEST_PULL, round);
		ASSERT_EQ(0, tsend_flags(a, out, LONGEST_PULL, 1, CTX(1),
					 FI_INJECT_COMPLETE | FI_COMPLETION));
		usleep(round * 2000);
		post_trecv(b, in, room, 1, CTX(2));
		expect_error(b->rx_cq, CTX(2), round % 3 ? 0 : FI_ETRUNC);
		expect_done(a->tx_cq, CTX(1));
		ASSERT_TRUE(pattern_matches(in, room, round));
	}
}

/* Each send and its write, or its read, meet in one word of a region. */
static void keep_order_after_sends(struct node *a, struct node *b, bool pinned)
{
	uint64_t *word = buffer_alloc(8), sent, written, seen, key, addr;

	a->hints->tx_attr->msg_order = FI_ORDER_WAS | FI_ORDER_RAS;
	b->hints->rx_attr->msg_order = FI_ORDER_WAS | FI_ORDER_RAS;
	if (pinned)
		b->hints->domain_attr->mr_mode = PINNED_MODES |
						 FI_FIDFD_MR_HARDWARE;
	node_pair(a, b);
	key = fi_mr_key(region_open(b, word, 8, REMOTE_ACCESS, KEY));
	addr = pinned ? (uintptr_t)word : 0;

	for (int round = 0; round < 40; round++) {
		bool read = round % 2;

		sent = 2 * round + 1;
		written = sent + 1;
		post_recv(b, word, 8, CTX(1));
		CHECK_EQ(0, send_flags(a, &sent, 8, CTX(2),
				       FI_MORE | FI_COMPLETION));
		rma_post(a,
			 (struct rma_op){ read ? RMA_READ : RMA_WRITE,
					  read ? &seen : &written, 8, addr, key,
					  FI_COMPLETION },
			 CTX(3));
		cq_drain(a->tx_cq, 2);
		expect_done(b->rx_cq, CTX(1));
		CHECK_EQ(read ? sent : written, read ? seen : *word);
	}
	regions_close();
}

TEST_F(pair, rma_follows_an_earlier_send)
{
	keep_order_after_sends(&self->a, &self->b, false);
}

TEST_F(pair, so_does_rma_to_a_pinned_region)
{
	keep_order_after_sends(&self->a, &self->b, true);
}

static void receive_early(struct node *node)
{
	static char in[SMALL];

	CHECK_EQ(0, fi_recv(node->ep, in, SMALL, NULL, 77, CTX(9)));
}

/* The receive names a source, which a MSG endpoint must ignore. */
TEST(a_receive_comes_before_enabling_on_a_directed_msg_endpoint)
{
	struct node a, b;

	node_init(&a, FI_EP_MSG, FI_MSG | FI_DIRECTED_RECV | FI_SOURCE);
	node_init(&b, FI_EP_MSG, FI_MSG);
	a.before_enable = receive_early;
	node_pair(&a, &b);
	post_send(&b, "early", 5, CTX(1));
	expect_done(b.tx_cq, CTX(1));
	ASSERT_EQ(5, expect_done(a.rx_cq, CTX(9)).len);
	node_close(&a);
	node_close(&b);
}

TEST_F(pair, a_sender_needs_no_receive_cq)
{
	struct node *a = &self->a, *b = &self->b;

	node_open(b);
	ASSERT_EQ(0, fi_endpoint(b->domain, b->info, &b->ep, NULL));
	ASSERT_EQ(0, fi_ep_bind(b->ep, b->av ? &b->av->fid : &b->eq->fid, 0));
	ASSERT_EQ(0, fi_ep_bind(b->ep, &b->tx_cq->fid, FI_TRANSMIT));
	node_pair(a, b);
	expect_transfer(b, a, SMALL);
}

TRIO_FIXTURE(ids, FI_MSG | FI_SOURCE | FI_AV_USER_ID);

/* The last entry of the table that fi_av_set_user_id() of API 1.20 goes through. */
static int set_user_id(struct fid_av *av, fi_addr_t index, fi_addr_t id)
{
	int (**calls)(struct fid_av *, fi_addr_t, fi_addr_t, uint64_t) =
		(void *)&av->ops->av_set;

	CHECK((char *)&calls[4] - (char *)av->ops <= av->ops->size);
	return calls[3](av, index, id, 0);
}

static fi_addr_t source_of(struct node *from, struct node *to)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	post_recv(to, NULL, 0, CTX(1));
	post_send(from, NULL, 0, CTX(2));
	expect_done(from->tx_cq, CTX(2));
	CHECK_EQ(1, fi_cq_sreadfrom(to->rx_cq, &entry, 1, &source, NULL,
				    patience_ms()));
	return source;
}

TEST_F(ids, an_id_given_with_the_address_is_its_source)
{
	struct node *a = &self->a, *b = &self->b;
	const fi_addr_t id = 0xfedcba9876543210;
	fi_addr_t index = id;
	union name name;

	node_learn(a, b);
	name = node_name(a);
	ASSERT_EQ(1,
		  fi_av_insert(b->av, &name, 1, &index, FI_AV_USER_ID, NULL));
	ASSERT_EQ(0, index);
	ASSERT_EQ(id, source_of(a, b));

	node_pair(&self->c, b);
	ASSERT_EQ(1, source_of(&self->c, b));

	ASSERT_EQ(0, fi_av_remove(b->av, &index, 1, 0));
	ASSERT_EQ(0, node_insert(b, &name));
	ASSERT_EQ(0, source_of(a, b));
}

TEST_F(ids, a_vector_for_ids_names_nobody_until_one_is_set)
{
	struct node *a = &self->a, *b = &self->b;

	b->av_attr.flags = FI_AV_USER_ID;
	node_pair(a, b);
	ASSERT_TRUE(b->info->domain_attr->caps & FI_AV_USER_ID);
	ASSERT_EQ(FI_ADDR_NOTAVAIL, source_of(a, b));
	ASSERT_EQ(0, set_user_id(b->av, b->peer, 77));
	ASSERT_EQ(77, source_of(a, b));
	ASSERT_EQ(-FI_EINVAL, set_user_id(b->av, b->peer + 1, 78));
}

TEST_HARNESS_MAIN
