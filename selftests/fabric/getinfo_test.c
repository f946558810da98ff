// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* fi_getinfo(): what it answers, and what it logs when it cannot. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include "harness.h"
#include "node.h"

#define TRANSFERS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define DIRECTIONS (FI_SEND | FI_RECV)
#define RMA_OUT (FI_READ | FI_WRITE)
#define RMA_IN (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define PRIMARY                                                         \
	(TRANSFERS | DIRECTIONS | RMA_OUT | RMA_IN | FI_DIRECTED_RECV | \
	 FI_NAMED_RX_CTX)

#define BOTH_COMM (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define LOOPBACK "127.0.0.1"

bool fresh_libfabric = true;

static char last_log[64 * KiB];

/* Every call goes through here, and leaves what it logged in last_log. */
static struct fi_info *ask(uint32_t version, const char *node,
			   const char *service, uint64_t flags,
			   const struct fi_info *hints)
{
	int log = memfd_create("log", 0), saved = dup(STDERR_FILENO), ret;
	struct fi_info *info = NULL;
	ssize_t len;

	CHECK(log >= 0 && dup2(log, STDERR_FILENO) >= 0);
	ret = fi_getinfo(version, node, service, flags, hints, &info);
	CHECK(dup2(saved, STDERR_FILENO) >= 0);
	len = pread(log, last_log, sizeof(last_log) - 1, 0);
	CHECK(len >= 0);
	last_log[len] = '\0';
	close(saved);
	close(log);
	CHECK_EQ(info ? 0 : -FI_ENODATA, ret);
	return info;
}

static struct fi_info *find(const struct fi_info *hints)
{
	return ask(NODE_API, NULL, NULL, 0, hints);
}

static void check_log(const char *text)
{
	if (!strstr(last_log, text))
		FAIL("the log lacks \"%s\": %s", text, last_log);
}

#define expect_log(text) TRACED(check_log(text))
#define expect_addr(addr, ip, port) TRACED(check_addr(addr, ip, port))

static void check_addr(const union name *addr, const char *ip, int port)
{
	union name wanted = {};

	CHECK(addr);
	if (inet_pton(AF_INET, ip, &wanted.in.sin_addr)) {
		wanted.in.sin_family = AF_INET;
		wanted.in.sin_port = htons(port);
		CHECK(!memcmp(addr, &wanted, sizeof(wanted.in)));
	} else {
		CHECK(inet_pton(AF_INET6, ip, &wanted.in6.sin6_addr));
		wanted.in6.sin6_family = AF_INET6;
		wanted.in6.sin6_port = htons(port);
		CHECK(!memcmp(addr, &wanted, sizeof(wanted.in6)));
	}
}

static void set_addr(void **addr, size_t *len, const char *ip, int port)
{
	struct sockaddr_in *in = calloc(1, sizeof(*in));

	CHECK(in && inet_pton(AF_INET, ip, &in->sin_addr));
	in->sin_family = AF_INET;
	in->sin_port = htons(port);
	*addr = in;
	*len = sizeof(*in);
}

static struct fi_info *new_hints(const char *provider)
{
	struct fi_info *hints = fi_allocinfo();

	CHECK(hints);
	hints->fabric_attr->prov_name = provider ? strdup(provider) : NULL;
	return hints;
}

FIXTURE(getinfo)
{
	struct fi_info *hints;
	const char *addr;
};

/* libfabric reads its variables at a process's first call. */
static void log_everything(void)
{
	setenv("FI_LOG_LEVEL", "info", 1);
	setenv("FI_LOG_PROV", "fidfd", 1);
	unsetenv("FI_PROVIDER");
}

FIXTURE_SETUP(getinfo)
{
	log_everything();
	self->hints = new_hints("fidfd");
	self->addr = test_env("ADDR");
}

FIXTURE_TEARDOWN(getinfo)
{
}

TEST_F(getinfo, every_entry_is_complete_and_matches_itself)
{
	struct fi_info *list = find(self->hints);
	uint32_t format = FI_SOCKADDR_IN;

	ASSERT_NE(NULL, list);
	EXPECT_EQ(FI_EP_RDM, list->ep_attr->type);
	EXPECT_EQ(FI_SOCKADDR_IN, list->addr_format);
	for (struct fi_info *info = list; info; info = info->next) {
		struct fi_info *hints = fi_dupinfo(info), *again = find(hints);

		EXPECT_GE(info->addr_format, format);
		format = info->addr_format;
		ASSERT_NE(NULL, info->src_addr);
		EXPECT_EQ(0, ((union name *)info->src_addr)->in.sin_port);
		EXPECT_EQ(NULL, info->dest_addr);
		EXPECT_STREQ("fidfd", info->fabric_attr->name);
		EXPECT_STREQ(info->domain_attr->name,
			     info->nic->device_attr->name);
		EXPECT_EQ(0, info->caps & FI_SOURCE_ERR);

		ASSERT_NE(NULL, again);
		EXPECT_EQ(NULL, again->next);
		EXPECT_STREQ(strdup(fi_tostr(hints, FI_TYPE_INFO)),
			     fi_tostr(again, FI_TYPE_INFO));
	}
	EXPECT_EQ(FI_SOCKADDR_IN6, format);
}

TEST_F(getinfo, any_version_and_missing_attributes_are_accepted)
{
	struct fi_info bare = { .fabric_attr = self->hints->fabric_attr };

	ASSERT_NE(NULL, find(&bare));
	EXPECT_EQ(0, find(&bare)->domain_attr->mr_mode);
	for (int major = 0; major <= 1; major++) {
		struct fi_info *info =
			ask(FI_VERSION(major, 0), NULL, NULL, 0, self->hints);

		ASSERT_NE(NULL, info);
		EXPECT_EQ(FI_MR_SCALABLE, info->domain_attr->mr_mode);
	}
}

TEST_F(getinfo, fi_source_names_the_local_address)
{
	struct fi_info *hints = self->hints, *info;

	hints->ep_attr->type = FI_EP_RDM;
	set_addr(&hints->src_addr, &hints->src_addrlen, self->addr, 1);
	set_addr(&hints->dest_addr, &hints->dest_addrlen, self->addr, 2);
	info = ask(NODE_API, self->addr, "7", FI_SOURCE, hints);
	ASSERT_NE(NULL, info);
	expect_addr(info->src_addr, self->addr, 7);
	expect_addr(info->dest_addr, self->addr, 2);
	info = ask(NODE_API, self->addr, NULL, FI_SOURCE, hints);
	expect_addr(info->src_addr, self->addr, 0);
}

TEST_F(getinfo, service_alone_is_a_wildcard_only_for_a_listener)
{
	struct fi_info *list = ask(NODE_API, NULL, "7", FI_SOURCE, self->hints);
	int listeners = 0;

	for (struct fi_info *info = list; info; info = info->next) {
		const struct sockaddr_in *src = info->src_addr;

		if (info->addr_format != FI_SOCKADDR_IN)
			continue;
		listeners += info->ep_attr->type == FI_EP_MSG;
		EXPECT_EQ(htons(7), src->sin_port);
		EXPECT_EQ(info->ep_attr->type == FI_EP_MSG,
			  !src->sin_addr.s_addr);
	}
	EXPECT_LT(0, listeners);
}

TEST_F(getinfo, node_names_the_destination_and_the_route_the_source)
{
	const char *addr6 = test_env("ADDR6");
	struct fi_info *hints = self->hints, *info;
	char uri[128];

	info = ask(NODE_API, self->addr, "7", 0, hints);
	ASSERT_NE(NULL, info);
	expect_addr(info->dest_addr, self->addr, 7);
	expect_addr(info->src_addr, has_device() ? self->addr : LOOPBACK, 0);

	snprintf(uri, sizeof(uri), "fi_sockaddr_in6://[%s]:8", addr6);
	info = ask(NODE_API, uri, NULL, 0, hints);
	ASSERT_NE(NULL, info);
	EXPECT_EQ(sizeof(struct sockaddr_in6), info->dest_addrlen);
	expect_addr(info->dest_addr, addr6, 8);
	expect_addr(info->src_addr, has_device() ? addr6 : "::1", 0);
	EXPECT_EQ(NULL, ask(NODE_API, uri, "8", 0, hints));

	set_addr(&hints->src_addr, &hints->src_addrlen, self->addr, 1);
	snprintf(uri, sizeof(uri), "fi_sockaddr_in://%s:9", self->addr);
	info = ask(NODE_API, uri, NULL, 0, hints);
	ASSERT_NE(NULL, info);
	expect_addr(info->dest_addr, self->addr, 9);
	expect_addr(info->src_addr, self->addr, 1);
}

TEST_F(getinfo, bad_addresses_match_nothing)
{
	static const char *const nodes[] = {
		"localhost",
		"fi_sockaddr_in6://[::1",
		"fi_sockaddr_ib://1",
		"fi_sockaddr_in://[::1]:7",
	};
	struct fi_info *hints = self->hints;

	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
		EXPECT_EQ(NULL,
			  ask(NODE_API, nodes[i], NULL, FI_NUMERICHOST, hints));
	EXPECT_EQ(NULL, ask(NODE_API, SCRATCH_ADDR, NULL, FI_SOURCE, hints));
	expect_log(has_device() ? "is on no RDMA device" : "has no address");
	set_addr(&hints->src_addr, &hints->src_addrlen, self->addr, 0);
	hints->src_addrlen--;
	EXPECT_EQ(NULL, find(hints));
	expect_log("no IP sockaddr");
}

TEST_F(getinfo, formats_and_names_filter)
{
	static const uint32_t formats[] = { FI_SOCKADDR_IN, FI_SOCKADDR_IN6 };
	struct fi_info *hints = self->hints;

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		hints->addr_format = formats[i];
		ASSERT_NE(NULL, find(hints));
		for (struct fi_info *info = find(hints); info;
		     info = info->next)
			EXPECT_EQ(formats[i], info->addr_format);
	}
	hints->addr_format = FI_ADDR_STR;
	EXPECT_EQ(NULL, find(hints));
	expect_log("IP sockaddrs only");
	hints->addr_format = FI_SOCKADDR;
	ASSERT_NE(NULL, find(hints));
	EXPECT_EQ(FI_SOCKADDR_IN, find(hints)->addr_format);

	hints->domain_attr->name = strdup("no-such-device");
	EXPECT_EQ(NULL, find(hints));
	expect_log("is not the wanted no-such-device");
	hints->domain_attr->name = NULL;
	hints->fabric_attr->name = strdup("%s%n");
	EXPECT_EQ(NULL, find(hints));
	expect_log("the only fabric is fidfd, not %s%n");
}

TEST_F(getinfo, only_the_primary_capabilities_asked_for_are_given)
{
	static const uint64_t cases[][2] = {
		{ 0, PRIMARY },
		{ FI_MSG, FI_MSG | DIRECTIONS },
		{ FI_TAGGED | FI_SEND, FI_TAGGED | FI_SEND },
		{ FI_RMA, FI_RMA | RMA_OUT | RMA_IN },
		{ FI_ATOMIC | FI_REMOTE_READ, FI_ATOMIC | FI_REMOTE_READ },
		{ FI_MSG | FI_RMA | FI_RECV,
		  FI_MSG | FI_RMA | FI_RECV | RMA_OUT | RMA_IN },
		{ FI_MSG | FI_RMA | FI_WRITE,
		  FI_MSG | FI_RMA | FI_WRITE | DIRECTIONS },
		{ FI_TAGGED | FI_DIRECTED_RECV,
		  FI_TAGGED | FI_DIRECTED_RECV | DIRECTIONS },
	};

	self->hints->ep_attr->type = FI_EP_RDM;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct fi_info *info;
		uint64_t tx, rx;

		self->hints->caps = cases[i][0];
		info = find(self->hints);
		ASSERT_NE(NULL, info);
		tx = info->tx_attr->caps;
		rx = info->rx_attr->caps;
		EXPECT_EQ(cases[i][1], info->caps & PRIMARY);
		EXPECT_EQ(cases[i][1], (tx | rx) & PRIMARY);
		EXPECT_EQ(0, (tx | rx) & ~info->caps);
		EXPECT_EQ(0, tx & (FI_RECV | RMA_IN | FI_DIRECTED_RECV));
		EXPECT_EQ(0, rx & (FI_SEND | RMA_OUT));
	}
}

static void check_caps(const struct fi_info *info, const uint64_t *caps)
{
	CHECK(info);
	CHECK_EQ(caps[0], info->caps & PRIMARY);
	CHECK_EQ(caps[1], info->tx_attr->caps & PRIMARY);
	CHECK_EQ(caps[2], info->rx_attr->caps & PRIMARY);
}

TEST_F(getinfo, capabilities_of_a_context_are_not_widened)
{
	const uint64_t both = FI_TAGGED | FI_RMA, recv = FI_TAGGED | FI_RECV;
	const uint64_t tx = both | FI_SEND | RMA_OUT;
	/* Those of the endpoint, of tx_attr and of rx_attr. */
	const struct {
		uint64_t asked[3], given[3];
	} cases[] = {
		{ { both, 0, recv }, { tx | FI_RECV, tx, recv } },
		{ { both | RMA_OUT | RMA_IN, 0, recv },
		  { tx | FI_RECV | RMA_IN, tx, recv } },
		{ { both, 0, FI_RECV }, { tx | FI_RECV, tx, recv } },
		{ { both, FI_TAGGED, FI_RMA | FI_REMOTE_READ },
		  { both | FI_SEND | FI_REMOTE_READ, FI_TAGGED | FI_SEND,
		    FI_RMA | FI_REMOTE_READ } },
		{ { FI_TAGGED, both, 0 },
		  { tx | FI_RECV, tx, both | FI_RECV } },
		{ { FI_RMA | FI_WRITE, FI_RMA, FI_RMA },
		  { FI_RMA | FI_WRITE, FI_RMA | FI_WRITE, FI_RMA } },
		{ { FI_TAGGED, 0, both | FI_WRITE },
		  { recv | FI_SEND | FI_RMA | FI_WRITE,
		    both | FI_SEND | FI_WRITE, both | FI_RECV } },
		{ { FI_RECV, 0, 0 },
		  { recv | FI_MSG, FI_TAGGED | FI_MSG, recv | FI_MSG } },
		{ { both, both, both },
		  { tx | FI_RECV | RMA_IN, tx, both | FI_RECV | RMA_IN } },
		{ { both, 0, FI_MULTI_RECV },
		  { tx | FI_RECV | RMA_IN, tx, both | FI_RECV | RMA_IN } },
	};

	self->hints->ep_attr->type = FI_EP_MSG;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct fi_info *info;

		self->hints->caps = cases[i].asked[0];
		self->hints->tx_attr->caps = cases[i].asked[1];
		self->hints->rx_attr->caps = cases[i].asked[2];
		info = find(self->hints);
		check_caps(info, cases[i].given);
		/* An answer that is used as hints gains nothing either. */
		check_caps(find(info), cases[i].given);
	}
}

TEST_F(getinfo, choices_are_echoed_and_no_mode_is_needed)
{
	struct fi_info *hints = self->hints, *info;
	struct fid handle = {};

	hints->caps = FI_MSG | FI_RMA;
	hints->mode = ~0ULL;
	hints->handle = &handle;
	*hints->domain_attr = (struct fi_domain_attr){
		.threading = FI_THREAD_DOMAIN,
		.control_progress = FI_PROGRESS_MANUAL,
		.data_progress = FI_PROGRESS_MANUAL,
		.av_type = FI_AV_TABLE,
		.mr_mode = ~(FI_MR_BASIC | FI_MR_SCALABLE),
		.tclass = FI_TC_LOW_LATENCY,
	};
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->tx_attr->msg_order = FI_ORDER_RAW;
	hints->rx_attr->op_flags = FI_MULTI_RECV;
	hints->ep_attr->tx_ctx_cnt = 2;
	hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;

	info = find(hints);
	ASSERT_NE(NULL, info);
	EXPECT_EQ(0, info->mode | info->tx_attr->mode | info->rx_attr->mode);
	EXPECT_EQ(0, info->domain_attr->mr_mode);
	EXPECT_EQ(FI_PROTO_FIDFD, info->ep_attr->protocol);
	EXPECT_EQ(&handle, info->handle);
	EXPECT_EQ(FI_THREAD_DOMAIN, info->domain_attr->threading);
	EXPECT_EQ(FI_PROGRESS_MANUAL, info->domain_attr->control_progress);
	EXPECT_EQ(FI_PROGRESS_MANUAL, info->domain_attr->data_progress);
	EXPECT_EQ(FI_AV_TABLE, info->domain_attr->av_type);
	EXPECT_EQ(FI_DELIVERY_COMPLETE, info->tx_attr->op_flags);
	EXPECT_EQ(FI_MULTI_RECV, info->rx_attr->op_flags);
	EXPECT_EQ(FI_ORDER_RAW | FI_ORDER_SAS, info->tx_attr->msg_order);
	EXPECT_LT(0, info->ep_attr->max_order_raw_size);
	EXPECT_EQ(2, info->ep_attr->tx_ctx_cnt);
	EXPECT_EQ(FI_SHARED_CONTEXT, info->ep_attr->rx_ctx_cnt);
}

static void check_declined(struct fi_info *hints, const char *reason)
{
	if (find(hints))
		FAIL("not declined: %s", reason);
	check_log(reason);
}

/* Returns new hints. */
static struct fi_info *declined(struct fi_info *hints, const char *reason)
{
	check_declined(hints, reason);
	return new_hints("fidfd");
}

TEST_F(getinfo, what_is_declined_has_a_logged_reason)
{
	struct fi_info *hints = self->hints;

	hints->caps = FI_MSG | FI_HMEM;
	hints = declined(hints, "no FI_HMEM: ");
	hints->caps = FI_MSG | FI_MULTICAST;
	hints = declined(hints, "no FI_MULTICAST: ");
	hints->caps = FI_COLLECTIVE;
	hints = declined(hints, "no FI_COLLECTIVE: ");
	hints->rx_attr->caps = FI_HMEM;
	hints = declined(hints, "no FI_HMEM: ");
	hints->tx_attr->op_flags = FI_MULTICAST;
	hints = declined(hints, "op_flags");
	hints->ep_attr->type = FI_EP_DGRAM;
	hints->tx_attr->msg_order = FI_ORDER_WAS;
	hints = declined(hints, "FI_ORDER_WAS");
	hints->rx_attr->comp_order = FI_ORDER_DATA;
	hints = declined(hints, "comp_order");
	hints->tx_attr->inject_size = MiB;
	hints = declined(hints, "inject_size is at most");
	hints->ep_attr->type = FI_EP_SOCK_STREAM;
	hints = declined(hints, "FI_EP_SOCK_STREAM");
	hints->ep_attr->protocol = FI_PROTO_RXM;
	hints = declined(hints, "its own protocol");
	hints->ep_attr->tx_ctx_cnt = 1000;
	hints = declined(hints, "tx_ctx_cnt is at most");
	hints->domain_attr->mr_mode = FI_MR_BASIC | FI_MR_LOCAL;
	hints = declined(hints, "must stand alone");
}

static int count_named(struct fi_info *list, const char *provider)
{
	int count = 0;

	for (struct fi_info *info = list; info; info = info->next)
		count += !strcmp(info->fabric_attr->prov_name, provider);
	return count;
}

static void check_not_layered(struct fi_info *list)
{
	CHECK(count_named(list, "fidfd"));
	for (struct fi_info *info = list; info; info = info->next)
		CHECK(!strstr(info->fabric_attr->prov_name, "fidfd;"));
}

TEST_F(getinfo, utility_providers_layer_only_when_named)
{
	TRACED(check_not_layered(find(NULL)));
	TRACED(check_not_layered(find(new_hints(NULL))));
	TRACED(check_not_layered(find(self->hints)));
	EXPECT_LT(0, count_named(find(new_hints("fidfd;ofi_rxm")),
				 "fidfd;ofi_rxm"));
}

TEST_F(getinfo, fi_provider_selects_the_native_endpoints)
{
	setenv("FI_PROVIDER", "fidfd", 1);
	TRACED(check_not_layered(find(NULL)));
}

TEST_F(getinfo, fi_provider_may_name_a_utility_provider)
{
	setenv("FI_PROVIDER", "fidfd;ofi_rxm", 1);
	EXPECT_LT(0, count_named(find(NULL), "fidfd;ofi_rxm"));
}

TEST_F(getinfo, missing_or_unusable_module_is_explained)
{
	ASSERT_NE(NULL, find(self->hints));
	ASSERT_EQ(0, unshare(CLONE_NEWNS));
	ASSERT_EQ(0, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	ASSERT_EQ(0, mount("none", "/dev", "tmpfs", 0, NULL));
	TRACED(check_declined(self->hints, "module is not loaded"));
	expect_log("<warn>");
	expect_log("modprobe fidfd");

	ASSERT_LE(0, creat("/dev/fidfd", 0600));
	TRACED(check_declined(self->hints, "does not speak ABI"));
	become_nobody();
	TRACED(check_declined(self->hints, "give it mode 0666"));
}

static int add_main_device(void)
{
	return shell("rdma link add %1$s0 type %1$s netdev %2$s",
		     test_env("DRIVER"), test_env("NETDEV"));
}

/* clang-format off */
FIXTURE(device) {};
/* clang-format on */

FIXTURE_SETUP(device)
{
	if (!in_guest() || !has_device())
		SKIP(return, "deletes the RDMA link");
	setenv("FI_FIDFD_LOCAL", "0", 1);
	setenv("FI_LOG_LEVEL", "warn", 1);
}

FIXTURE_TEARDOWN_PARENT(device)
{
	if (has_device() && shell("rdma link show | grep -q ."))
		ASSERT_EQ(0, add_main_device());
}

TEST_F(device, missing_device_or_address_is_explained)
{
	struct fi_info *hints = new_hints("fidfd");

	/* First, for libfabric's verbs provider would keep the device. */
	ASSERT_EQ(0, shell("rdma link delete %s0", test_env("DRIVER")));
	TRACED(check_declined(hints, "there is no RDMA device"));
	expect_log("rdma link add");

	/* Nothing is cached. */
	ASSERT_EQ(0, add_main_device());
	WAIT_UNTIL(find(hints));
	ASSERT_EQ(0, unshare(CLONE_NEWNET));
	TRACED(check_declined(hints, "no RDMA device has an IP address"));
}

static bool is_local(const struct fi_info *info)
{
	return !strcmp(info->domain_attr->name, "local");
}

/*
 * @order has a letter for each run of entries: L for the domain "local", D for
 * devices. Only an entry that can reach other nodes may say so.
 */
static struct fi_info *check_domains(struct fi_info *list, const char *order)
{
	char seen[16] = "";
	size_t runs = 0;

	for (struct fi_info *info = list; info; info = info->next) {
		const union name *src = info->src_addr;
		char letter = is_local(info) ? 'L' : 'D';
		uint64_t reach = BOTH_COMM;

		if (is_local(info) ||
		    (src->any.sa_family == AF_INET &&
		     src->in.sin_addr.s_addr == htonl(INADDR_LOOPBACK)))
			reach = FI_LOCAL_COMM;
		CHECK_EQ(reach, info->caps & BOTH_COMM);
		CHECK_EQ(reach, info->domain_attr->caps & BOTH_COMM);
		CHECK_EQ(0, (info->tx_attr->caps | info->rx_attr->caps) &
				    BOTH_COMM & ~reach);
		if (!runs || seen[runs - 1] != letter)
			seen[runs++] = letter;
		CHECK(runs < sizeof(seen));
	}
	if (strcmp(order, seen))
		FAIL("the domains are \"%s\", not \"%s\"", seen, order);
	return list;
}

#define expect_domains(list, order) TRACED(check_domains(list, order))

static struct fi_info *from(const char *node, const struct fi_info *hints)
{
	return ask(NODE_API, node, "7", FI_SOURCE, hints);
}

static struct fi_info *to(const char *node, const struct fi_info *hints)
{
	return ask(NODE_API, node, "7", 0, hints);
}

/* Gives the node SCRATCH_ADDR, on no RDMA device. */
static struct fi_info *setup_plain_link(void)
{
	log_everything();
	unsetenv("FI_FIDFD_LOCAL");
	CHECK_EQ(
		0,
		shell("ip link add %1$s up type dummy && ip address add %2$s/24 dev %1$s",
		      SCRATCH_NETDEV, SCRATCH_ADDR));
	return new_hints("fidfd");
}

FIXTURE(no_rdma)
{
	struct fi_info *hints;
};

FIXTURE_SETUP(no_rdma)
{
	ASSERT_EQ(0, unshare(CLONE_NEWNET));
	ASSERT_EQ(0, shell("ip link set lo up"));
	self->hints = setup_plain_link();
}

FIXTURE_TEARDOWN(no_rdma)
{
}

TEST_F(no_rdma, local_domain_has_every_type_on_loopback)
{
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG,
						 FI_EP_DGRAM };
	struct fi_info *info = expect_domains(find(self->hints), "L");

	for (int i = 0; i < 6; i++, info = info->next) {
		ASSERT_NE(NULL, info);
		EXPECT_EQ(types[i % 3], info->ep_attr->type);
		expect_addr(info->src_addr, i < 3 ? LOOPBACK : "::1", 0);
		EXPECT_STREQ("local", info->nic->device_attr->name);
		EXPECT_EQ(FI_BUS_UNKNOWN, info->nic->bus_attr->bus_type);
		if (types[i % 3] == FI_EP_DGRAM)
			EXPECT_EQ(4096, info->ep_attr->max_msg_size);
	}
	EXPECT_EQ(NULL, info);

	file_write("/proc/sys/net/ipv6/conf/lo/disable_ipv6", "1");
	info = expect_domains(find(self->hints), "L");
	EXPECT_EQ(NULL, info->next->next->next);
}

TEST_F(no_rdma, source_is_kept_if_the_node_has_it)
{
	struct fi_info *hints = self->hints, *info;

	info = expect_domains(from(SCRATCH_ADDR, hints), "L");
	expect_addr(info->src_addr, SCRATCH_ADDR, 7);
	info = expect_domains(from("127.0.1.1", hints), "L");
	expect_addr(info->src_addr, "127.0.1.1", 7);
	info = expect_domains(from(NULL, hints), "L");
	expect_addr(info->src_addr, LOOPBACK, 7);
	expect_addr(info->next->src_addr, "0.0.0.0", 7);
	EXPECT_EQ(NULL, from(NOBODY_THERE, hints));
	expect_log("has no address");
}

TEST_F(no_rdma, destination_must_be_on_this_node)
{
	struct fi_info *hints = self->hints, *info;

	info = expect_domains(to(SCRATCH_ADDR, hints), "L");
	expect_addr(info->src_addr, LOOPBACK, 0);
	expect_addr(info->dest_addr, SCRATCH_ADDR, 7);
	info = expect_domains(to("0.0.0.0", hints), "L");
	expect_addr(info->dest_addr, LOOPBACK, 7);

	/* One has a route, and the other has none. */
	EXPECT_EQ(NULL, to("203.0.113.2", hints));
	expect_log("another node takes an RDMA device");
	setenv("FI_FIDFD_ONE_NODE", "1", 1);
	EXPECT_EQ(NULL, to(NOBODY_THERE, hints));
	expect_log("another node takes an RDMA device");
}

TEST_F(no_rdma, remote_comm_needs_the_users_word)
{
	struct fi_info *hints = self->hints;
	uint64_t *places[] = { &hints->caps, &hints->domain_attr->caps,
			       &hints->tx_attr->caps, &hints->rx_attr->caps };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		*places[i] = BOTH_COMM;
		TRACED(check_declined(hints, "set FI_FIDFD_ONE_NODE=1"));
		EXPECT_EQ(NULL, to(NULL, hints));
		EXPECT_EQ(NULL, from(SCRATCH_ADDR, hints));
		expect_domains(from(LOOPBACK, hints), "L");
		expect_domains(to("::1", hints), "L");
		setenv("FI_FIDFD_ONE_NODE", "1", 1);
		expect_domains(find(hints), "L");
		unsetenv("FI_FIDFD_ONE_NODE");
		*places[i] = 0;
	}
}

TEST_F(no_rdma, auto_takes_the_launchers_word)
{
	static const char *const jobs[][2] = {
		{ "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE" },
		{ "PMI_SIZE", "MPI_LOCALNRANKS" },
	};
	struct fi_info *hints = self->hints;

	hints->caps = BOTH_COMM;
	setenv("FI_FIDFD_ONE_NODE", "auto", 1);
	expect_domains(find(hints), "L");
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		setenv(jobs[i][0], "4", 1);
		setenv(jobs[i][1], "2", 1);
		TRACED(check_declined(hints, "the job spans nodes"));
		setenv(jobs[i][1], "4", 1);
		expect_domains(find(hints), "L");
		unsetenv(jobs[i][1]);
	}
	setenv("SLURM_STEP_NUM_NODES", "2", 1);
	hints->caps = 0;
	TRACED(check_declined(hints, "the job spans nodes"));
}

TEST_F(no_rdma, what_is_off_or_down_is_explained)
{
	ASSERT_EQ(0, shell("ip link set lo down"));
	TRACED(check_declined(self->hints, "ip link set lo up"));
	EXPECT_EQ(NULL, to("::1", self->hints));
	expect_log("ip link set lo up");
	ASSERT_EQ(0, unshare(CLONE_NEWNET));
	TRACED(check_declined(self->hints, "ip link set lo up"));

	ASSERT_EQ(0, shell("ip link set lo up"));
	expect_domains(find(self->hints), "L");
	setenv("FI_FIDFD_LOCAL", "0", 1);
	TRACED(check_declined(self->hints, "no RDMA device"));
}

FIXTURE(with_rdma)
{
	struct fi_info *hints;
	const char *addr;
};

FIXTURE_SETUP(with_rdma)
{
	if (!in_guest() || !has_device())
		SKIP(return, "adds a link beside an RDMA device");
	self->hints = setup_plain_link();
	self->addr = test_env("ADDR");
}

FIXTURE_TEARDOWN_PARENT(with_rdma)
{
	scratch_link_delete();
}

TEST_F(with_rdma, local_domain_is_not_offered_by_accident)
{
	struct fi_info *hints = self->hints;

	expect_domains(find(hints), "D");
	expect_domains(from(NULL, hints), "D");
	expect_domains(from(self->addr, hints), "D");
	expect_domains(to(NULL, hints), "D");
	expect_domains(to(self->addr, hints), "D");
	expect_domains(to(NOBODY_THERE, hints), "D");
	EXPECT_EQ(NULL, from(SCRATCH_ADDR, hints));
	expect_log("is on no RDMA device");
	hints->caps = BOTH_COMM;
	expect_domains(find(hints), "D");
}

TEST_F(with_rdma, local_domain_is_offered_on_request)
{
	struct fi_info *hints = self->hints, *info;
	struct fid_fabric *fabric;

	hints->caps = FI_LOCAL_COMM;
	expect_domains(find(hints), "DL");
	expect_domains(to(NOBODY_THERE, hints), "D");
	hints->caps = 0;

	hints->domain_attr->name = strdup("local");
	info = expect_domains(from(self->addr, hints), "L");
	expect_addr(info->src_addr, self->addr, 7);
	hints->domain_attr->name = NULL;

	ASSERT_EQ(0, fi_fabric(info->fabric_attr, &fabric, NULL));
	ASSERT_EQ(0,
		  fi_domain(fabric, info, &hints->domain_attr->domain, NULL));
	expect_domains(find(hints), "L");
	hints->domain_attr->domain = NULL;

	setenv("FI_FIDFD_ONE_NODE", "1", 1);
	hints->caps = BOTH_COMM;
	expect_domains(find(hints), "L");
	expect_domains(to(self->addr, hints), "L");
}

TEST_F(with_rdma, addresses_that_no_device_has_stay_on_the_node)
{
	struct fi_info *hints = self->hints, *info;

	info = expect_domains(from(LOOPBACK, hints), "L");
	expect_addr(info->src_addr, LOOPBACK, 7);
	info = expect_domains(to(LOOPBACK, hints), "LD");
	for (; info; info = info->next)
		expect_addr(info->dest_addr, LOOPBACK, 7);
	expect_domains(to(SCRATCH_ADDR, hints), "L");

	hints->caps = BOTH_COMM;
	expect_domains(from(LOOPBACK, hints), "L");
	expect_domains(to(LOOPBACK, hints), "DL");
	expect_domains(to(SCRATCH_ADDR, hints), "D");

	hints->domain_attr->name = from(self->addr, hints)->domain_attr->name;
	info = expect_domains(from(LOOPBACK, hints), "D");
	expect_addr(info->src_addr, LOOPBACK, 7);
	set_addr(&hints->src_addr, &hints->src_addrlen, LOOPBACK, 0);
	EXPECT_EQ(NULL, to(NOBODY_THERE, hints));
	expect_log("a loopback source cannot reach");
}

TEST_F(with_rdma, without_the_local_transport_loopback_is_only_a_destination)
{
	struct fi_info *hints = self->hints, *info;
	const struct sockaddr_in *src;

	setenv("FI_FIDFD_LOCAL", "0", 1);
	info = expect_domains(to(LOOPBACK, hints), "D");
	expect_log("no RDMA device has a loopback address");
	src = info->src_addr;
	EXPECT_NE(htonl(INADDR_LOOPBACK), src->sin_addr.s_addr);
	expect_addr(info->dest_addr, inet_ntoa(src->sin_addr), 7);

	EXPECT_EQ(NULL, from(LOOPBACK, hints));
	expect_log("FI_FIDFD_LOCAL=0");
	EXPECT_EQ(NULL, from("::1", hints));
	EXPECT_EQ(NULL, to(SCRATCH_ADDR, hints));

	setenv("FI_FIDFD_ONE_NODE", "1", 1);
	hints->caps = FI_LOCAL_COMM;
	expect_domains(find(hints), "D");
	expect_log("FI_FIDFD_ONE_NODE is ignored");
}

TEST_HARNESS_MAIN
