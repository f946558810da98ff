// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Opening, binding and closing: what holds what, and what is left behind. */
#include <fcntl.h>
#include <sys/resource.h>

#include "pair.h"

#define UNTOUCHED ((void *)1)

MSG_AND_RDM_FIXTURE(object);

static void expect_fid(struct fid *fid, size_t class, void *context)
{
	CHECK_EQ(class, fid->fclass);
	CHECK(fid->context == context);
	CHECK_EQ(FD_CLOEXEC, fcntl(fd_of(fid), F_GETFD));
}

TEST_F(object, open_sets_class_and_context_and_close_frees_the_fd)
{
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_ep *ep;
	int fds;

	node_open(&self->a);
	info = self->a.info;
	fds = count_fds(0);
	ASSERT_EQ(0, fi_fabric(info->fabric_attr, &fabric, CTX(1)));
	ASSERT_EQ(0, fi_domain(fabric, info, &domain, CTX(2)));
	ASSERT_EQ(0, fi_eq_open(fabric, &self->a.eq_attr, &eq, CTX(3)));
	ASSERT_EQ(0, fi_cq_open(domain, &self->a.tx_attr, &cq, CTX(4)));
	ASSERT_EQ(0, fi_endpoint(domain, info, &ep, CTX(5)));
	expect_fid(&fabric->fid, FI_CLASS_FABRIC, CTX(1));
	expect_fid(&domain->fid, FI_CLASS_DOMAIN, CTX(2));
	expect_fid(&eq->fid, FI_CLASS_EQ, CTX(3));
	expect_fid(&cq->fid, FI_CLASS_CQ, CTX(4));
	expect_fid(&ep->fid, FI_CLASS_EP, CTX(5));
	ASSERT_EQ(fds + 5, count_fds(0));

	/* Each parent is busy for as long as any one child is open. */
	ASSERT_EQ(0, fi_close(&cq->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&domain->fid));
	ASSERT_EQ(0, fi_cq_open(domain, &self->a.tx_attr, &cq, NULL));
	ASSERT_EQ(0, fi_close(&ep->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&domain->fid));
	ASSERT_EQ(0, fi_close(&cq->fid));
	ASSERT_EQ(0, fi_close(&domain->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&fabric->fid));
	ASSERT_EQ(0, fi_domain(fabric, info, &domain, NULL));
	ASSERT_EQ(0, fi_close(&eq->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&fabric->fid));
	ASSERT_EQ(0, fi_close(&domain->fid));
	ASSERT_EQ(0, fi_close(&fabric->fid));
	ASSERT_EQ(fds, count_fds(0));
}

TEST_F(object, open_leaves_attributes_and_info_alone)
{
	struct node *a = &self->a;
	struct fi_eq_attr eq_attr;
	struct fi_cq_attr cq_attr;
	char *before;

	a->eq_attr.size = 10;
	a->tx_attr.size = 10;
	eq_attr = a->eq_attr;
	cq_attr = a->tx_attr;
	node_open(a);
	ASSERT_EQ(0, memcmp(&eq_attr, &a->eq_attr, sizeof(eq_attr)));
	ASSERT_EQ(0, memcmp(&cq_attr, &a->tx_attr, sizeof(cq_attr)));

	before = strdup(fi_tostr(a->info, FI_TYPE_INFO));
	node_enable(a);
	ASSERT_STREQ(before, fi_tostr(a->info, FI_TYPE_INFO));
	node_close_ep(a);
}

static int count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	int count = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps))
		count += !!strstr(line, "[fidfd");
	fclose(maps);
	return count;
}

/* Every kind of open must fail with @error, and leave nothing behind. */
static void expect_opens_to_fail(struct node *node, int resource, int error)
{
	int fds = count_fds(0), mappings = count_mappings();
	struct fid_domain *domain = UNTOUCHED;
	struct fid_eq *eq = UNTOUCHED;
	struct fid_cq *cq = UNTOUCHED;
	struct fid_ep *ep = UNTOUCHED;
	struct rlimit old, none;

	CHECK(!getrlimit(resource, &old));
	none = (struct rlimit){ 0, old.rlim_max };
	CHECK(!setrlimit(resource, &none));
	CHECK_EQ(error, fi_eq_open(node->fabric, &node->eq_attr, &eq, NULL));
	CHECK_EQ(error, fi_cq_open(node->domain, &node->tx_attr, &cq, NULL));
	/* These two map nothing. */
	if (resource == RLIMIT_NOFILE) {
		CHECK_EQ(error,
			 fi_domain(node->fabric, node->info, &domain, NULL));
		CHECK_EQ(error,
			 fi_endpoint(node->domain, node->info, &ep, NULL));
	}
	CHECK(!setrlimit(resource, &old));

	CHECK(domain == UNTOUCHED && ep == UNTOUCHED);
	CHECK(eq == UNTOUCHED && cq == UNTOUCHED);
	CHECK_EQ(fds, count_fds(0));
	CHECK_EQ(mappings, count_mappings());
}

/* The teardown then shows that no reference was left either. */
TEST_F(object, failed_open_leaves_nothing)
{
	node_open(&self->a);
	expect_opens_to_fail(&self->a, RLIMIT_NOFILE, -FI_EMFILE);
	expect_opens_to_fail(&self->a, RLIMIT_AS, -FI_ENOMEM);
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

TEST_F(object, eq_bound_to_a_domain_is_busy)
{
	struct node *a = &self->a;

	node_open(a);
	ASSERT_EQ(0, fi_domain_bind(a->domain, &a->eq->fid, 0));
	ASSERT_EQ(-FI_EBUSY, fi_close(&a->eq->fid));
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
	ASSERT_EQ(-FI_EOPBADSTATE, fi_ep_bind(ep, &a->rx_cq->fid, FI_RECV));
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

TEST_HARNESS_MAIN
