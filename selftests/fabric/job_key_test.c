// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* FI_FIDFD_AUTH_KEY: the authorization key of programs that set none. */
#include "pair.h"

#define VARIABLE "FI_FIDFD_AUTH_KEY"
#define SECRET "0d5c7be1a94f2386"

/* The variable is read when the fabric is opened. NULL leaves it unset. */
static void open_with(struct node *node, const char *key)
{
	CHECK_EQ(0, key ? setenv(VARIABLE, key, 1) : unsetenv(VARIABLE));
	node_open(node);
}

static void check_rejected(struct node *from, struct node *to)
{
	union name name = node_name(to);

	node_name(from);
	node_insert(from, &name);
	node_send(from, "x", 1, CTX(1));
	cq_expect(from->tx_cq, CTX(1), FI_EKEYREJECTED);
}

#define expect_rejected(from, to) TRACED(check_rejected(from, to))

TRIO_FIXTURE(job_key, FI_MSG);

#define A (&self->a)
#define B (&self->b)
#define C (&self->c)

/* Only a and b are of one job. */
static void check_jobs(FIXTURE_DATA(job_key) * self)
{
	node_pair(A, B);
	expect_transfer(A, B, SMALL);
	expect_rejected(C, A);
	expect_rejected(B, C);
}

TEST_F(job_key, keeps_other_jobs_out)
{
	open_with(A, SECRET "1");
	open_with(B, SECRET "1");
	open_with(C, SECRET "2");
	check_jobs(self);
}

TEST_F(job_key, keeps_programs_without_one_out)
{
	open_with(A, SECRET);
	open_with(B, SECRET);
	open_with(C, NULL);
	check_jobs(self);
}

TEST_F(job_key, empty_is_none)
{
	open_with(A, "");
	open_with(B, NULL);
	open_with(C, SECRET);
	check_jobs(self);
}

TEST_F(job_key, all_of_a_long_one_counts)
{
	char key[1000] = {};

	memset(key, 'k', sizeof(key) - 1);
	open_with(A, key);
	open_with(B, key);
	key[sizeof(key) - 2]++;
	open_with(C, key);
	check_jobs(self);
}

TEST_F(job_key, equals_the_same_bytes_from_a_program_whose_own_key_wins)
{
	B->hints->ep_attr->auth_key = (uint8_t *)strdup(SECRET);
	B->hints->ep_attr->auth_key_size = strlen(SECRET);
	C->hints->domain_attr->auth_key = (uint8_t *)strdup("own");
	C->hints->domain_attr->auth_key_size = strlen("own");
	open_with(A, SECRET);
	open_with(B, "another");
	open_with(C, SECRET);
	check_jobs(self);
}

TEST(other_endpoint_types_still_work)
{
	static const enum fi_ep_type types[] = { FI_EP_MSG, FI_EP_DGRAM };

	for (int i = 0; i < 1 + device_has_ud(); i++) {
		struct node a, b;

		node_init(&a, types[i], FI_MSG);
		node_init(&b, types[i], FI_MSG);
		open_with(&a, SECRET);
		open_with(&b, SECRET);
		node_pair(&a, &b);
		expect_transfer(&a, &b, SMALL);
		node_close(&a);
		node_close(&b);
	}
}

/* libfabric logs and lists the value of each variable that it knows. */
TEST(is_neither_in_an_info_nor_known_to_libfabric)
{
	struct fi_param *params;
	struct node node;
	int count;

	node_init(&node, FI_EP_RDM, FI_MSG);
	open_with(&node, SECRET);
	node_enable(&node);
	EXPECT_EQ(NULL, node.info->ep_attr->auth_key);
	EXPECT_EQ(NULL, node.info->domain_attr->auth_key);

	ASSERT_EQ(0, fi_getparams(&params, &count));
	ASSERT_LT(0, count);
	while (count--)
		EXPECT_STRNE(VARIABLE, params[count].name);
}

TEST_HARNESS_MAIN
