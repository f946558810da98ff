// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Two more devices, at the ends of a veth pair: how each is listed and picked,
 * and the traffic class of the packets between them. Guests only.
 */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <netpacket/packet.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "dgram.h"

#define WEST "203.0.113.1"
#define EAST "203.0.113.2"
#define ROCE_PORT 4791
#define CONFIGFS "/sys/kernel/config"
#define WEST_CONFIG CONFIGFS "/rdma_cm/west"

/* Each link's RDMA device has the link's name. */
static void link_set_up(const char *link, const char *host)
{
	CHECK_EQ(0, shell("ip address add %s/24 dev %s", host, link));
	/* Its packets come from another address of this same node. */
	CHECK_EQ(0, shell("echo 1 >/proc/sys/net/ipv4/conf/%s/accept_local",
			  link));
	CHECK_EQ(0, shell("rdma link add %s type %s netdev %s", link,
			  test_env("DRIVER"), link));
}

static void links_add(void)
{
	CHECK_EQ(
		0,
		shell("ip link add west up type veth peer east && ip link set east up"));
	link_set_up("west", WEST);
	link_set_up("east", EAST);
}

static void links_delete(void)
{
	rmdir(WEST_CONFIG);
	if (if_nametoindex("west"))
		shell("rdma link delete west; rdma link delete east; ip link delete west");
}

/* Returns the default DSCP of west, which stays zero without configfs. */
static int set_site_dscp(int dscp)
{
	if (access(CONFIGFS "/rdma_cm", F_OK) &&
	    mount("none", CONFIGFS, "configfs", 0, NULL))
		return 0;
	CHECK(!mkdir(WEST_CONFIG, 0755));
	CHECK_EQ(0, shell("echo %d >%s/ports/1/default_roce_tos", dscp << 2,
			  WEST_CONFIG));
	return dscp;
}

FIXTURE(devices)
{
	struct node node;
};

FIXTURE_SETUP(devices)
{
	if (!in_guest())
		SKIP(return, "adds and deletes network links");
	links_add();
	node_init(&self->node, FI_EP_RDM, FI_MSG);
	self->node.hints->addr_format = FI_SOCKADDR_IN;
}

FIXTURE_TEARDOWN_PARENT(devices)
{
	links_delete();
}

/* The one entry there is for @dest. */
static struct fi_info *only_entry(struct node *node, const char *dest)
{
	struct fi_info *info;

	CHECK_EQ(0, fi_getinfo(NODE_API, dest, dest ? "7" : NULL, 0,
			       node->hints, &info));
	CHECK(!info->next);
	return info;
}

static bool is_on(struct fi_info *info, const char *device, const char *host)
{
	const struct sockaddr_in *src = info->src_addr;

	return !strcmp(device, info->domain_attr->name) &&
	       !strcmp(device, info->nic->device_attr->name) &&
	       src->sin_addr.s_addr == inet_addr(host);
}

TEST_F(devices, each_is_listed_with_its_own_attributes)
{
	struct fi_info *list, *first, *west, *east;
	char first_name[16];

	snprintf(first_name, sizeof(first_name), "%s0", test_env("DRIVER"));
	ASSERT_EQ(0,
		  fi_getinfo(NODE_API, NULL, NULL, 0, self->node.hints, &list));
	first = list;
	ASSERT_TRUE(first->next && first->next->next);
	east = first->next;
	west = east->next;
	EXPECT_EQ(NULL, west->next);
	EXPECT_TRUE(is_on(first, first_name, test_env("ADDR")));
	EXPECT_TRUE(is_on(east, "east", EAST) && is_on(west, "west", WEST));

	EXPECT_EQ(4096, first->nic->link_attr->mtu);
	EXPECT_EQ(1024, west->nic->link_attr->mtu);
	EXPECT_EQ(FI_LINK_UP, west->nic->link_attr->state);
	EXPECT_LT(0, west->nic->link_attr->speed);
	EXPECT_STREQ("Ethernet", west->nic->link_attr->network_type);
	EXPECT_STRNE(east->nic->link_attr->address,
		     west->nic->link_attr->address);

	self->node.hints->domain_attr->name = strdup("east");
	EXPECT_TRUE(is_on(only_entry(&self->node, NULL), "east", EAST));
}

TEST_F(devices, the_route_picks_one)
{
	const char *route = "ip route replace 198.18.0.0/24 dev %s";
	struct node *node = &self->node;
	struct fid_ep *ep;

	ASSERT_EQ(0, shell(route, "west"));
	EXPECT_TRUE(is_on(only_entry(node, "198.18.0.1"), "west", WEST));
	ASSERT_EQ(0, shell(route, "east"));
	EXPECT_TRUE(is_on(only_entry(node, "198.18.0.1"), "east", EAST));
	EXPECT_TRUE(is_on(only_entry(node, WEST), "west", WEST));

	/* An endpoint cannot have the address of another domain's device. */
	node_open(node);
	EXPECT_EQ(-FI_EADDRNOTAVAIL,
		  fi_endpoint(node->domain, only_entry(node, WEST), &ep, NULL));
}

/* a is on west and begins, b is on east. */
FIXTURE(tclass)
{
	struct node a, b;
	int wire;
};

FIXTURE_VARIANT(tclass)
{
	enum fi_ep_type type;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(tclass, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(tclass, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(tclass, dgram) { FI_EP_DGRAM };
/* clang-format on */

static void init_ends(struct node *a, struct node *b, enum fi_ep_type type)
{
	node_init(a, type, FI_MSG);
	node_init(b, type, FI_MSG);
	a->host = WEST;
	b->host = EAST;
}

FIXTURE_SETUP(tclass)
{
	struct sockaddr_ll link = { .sll_family = AF_PACKET,
				    .sll_protocol = htons(ETH_P_ALL) };

	if (!in_guest() || strcmp(test_env("DRIVER"), "rxe"))
		SKIP(return, "needs Soft-RoCE on links of its own");
	links_add();
	link.sll_ifindex = if_nametoindex("west");
	self->wire = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	ASSERT_EQ(0, bind(self->wire, (void *)&link, sizeof(link)));
	init_ends(A, B, variant->type);
}

FIXTURE_TEARDOWN_PARENT(tclass)
{
	links_delete();
}

/* Every packet that has passed, but for the cm's, has its sender's DSCP. */
static void expect_dscp(int wire, int west, int east)
{
	struct {
		struct iphdr ip;
		struct udphdr udp;
		uint32_t opcode_and_pkey, dest_qp;
	} packet;
	int seen[2] = {};

	while (recv(wire, &packet, sizeof(packet), 0) >= 0) {
		bool from_west = packet.ip.saddr == inet_addr(WEST);

		if (packet.ip.version != 4 ||
		    packet.ip.protocol != IPPROTO_UDP ||
		    packet.udp.dest != htons(ROCE_PORT) ||
		    (ntohl(packet.dest_qp) & 0xffffff) == 1)
			continue;
		CHECK_EQ(from_west ? west : east, packet.ip.tos >> 2);
		seen[from_west]++;
	}
	CHECK(seen[0] && seen[1]);
}

/* Leaves the nodes ready for another round. */
static void talk(struct node *a, struct node *b, int wire, int west, int east)
{
	enum fi_ep_type type = a->hints->ep_attr->type;
	size_t len = type == FI_EP_DGRAM ? SMALL : 20 * KiB;
	char junk;

	node_pair(b, a);
	node_transfer(a, b, len);
	node_transfer(b, a, len);
	node_expect_traffic(a);
	expect_dscp(wire, west, east);

	node_close(a);
	node_close(b);
	WAIT_UNTIL(!shell("[ -z \"$(rdma resource show qp | grep -v GSI)\" ]"));
	while (recv(wire, &junk, 1, 0) >= 0)
		;
	init_ends(a, b, type);
}

TEST_F(tclass, each_side_sends_in_its_own_class)
{
	A->hints->tx_attr->tclass = fi_tc_dscp_set(26);
	A->hints->domain_attr->tclass = fi_tc_dscp_set(1);
	B->hints->domain_attr->tclass = fi_tc_dscp_set(46);
	TRACED(talk(A, B, self->wire, 26, 46));

	/* The parameter serves an endpoint that names no DSCP. */
	setenv("FI_FIDFD_TOS", "104", 1);
	A->hints->tx_attr->tclass = fi_tc_dscp_set(0);
	B->hints->tx_attr->tclass = FI_TC_LOW_LATENCY;
	TRACED(talk(A, B, self->wire, 0, 104 >> 2));
}

TEST_F(tclass, unset_the_sites_default_stays)
{
	int site = set_site_dscp(24);

	A->hints->tx_attr->tclass = FI_TC_BULK_DATA;
	/* A channel has its caller's class, unless the other side names one. */
	TRACED(talk(A, B, self->wire, site,
		    variant->type == FI_EP_DGRAM ? 0 : site));
}

static struct node open_context(struct node *parent, struct fi_tx_attr *attr)
{
	struct node context = *parent;

	CHECK_EQ(0, fi_tx_context(parent->ep, 0, attr, &context.ep, NULL));
	CHECK_EQ(0, fi_ep_bind(context.ep, &parent->tx_cq->fid, FI_TRANSMIT));
	node_enable(&context);
	return context;
}

TEST_F(tclass, a_transmit_context_has_a_class_of_its_own)
{
	struct fi_tx_attr attr = { .tclass = fi_tc_dscp_set(10) };
	struct node context;
	struct fid_stx *stx;

	A->hints->tx_attr->tclass = fi_tc_dscp_set(26);
	B->hints->tx_attr->tclass = fi_tc_dscp_set(46);
	node_open(A);
	if (variant->type == FI_EP_RDM) {
		ASSERT_EQ(0, fi_scalable_ep(A->domain, A->info, &A->ep, NULL));
		ASSERT_EQ(0, fi_scalable_ep_bind(A->ep, &A->av->fid, 0));
		node_pair(B, A);
		context = open_context(A, &attr);
		expect_transfer(&context, B, SMALL);
		expect_traffic(&context);
	} else {
		ASSERT_EQ(0, fi_stx_context(A->domain, &attr, &stx, NULL));
		node_bind(A, &stx->fid, 0);
		node_pair(B, A);
		expect_transfer(A, B, SMALL);
		expect_transfer(B, A, SMALL);
		expect_traffic(A);
	}
	TRACED(expect_dscp(self->wire, 10, 46));
}

TEST_HARNESS_MAIN
