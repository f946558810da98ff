// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Kernel memory for each idle peer and each unused address, as charged to a
 * memory cgroup that holds the client alone.
 */

#include <arpa/inet.h>
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "bench.h"

/* Long enough for buffers to shrink and the cgroup's counts to be flushed. */
#define IDLE_SECONDS 15
/* 198.18.0.0/15 is set aside for benchmarks. Nothing is sent there. */
#define UNUSED_NETWORK 0xc6120000
#define UNUSED_HOSTS 0x20000

static FILE *cgroup_open(const char *cgroup, const char *name, const char *mode)
{
	char path[PATH_MAX];
	FILE *file;

	if (!cgroup)
		errx(1, "this test needs an empty memory cgroup: see -g");
	snprintf(path, sizeof(path), "%s/%s", cgroup, name);
	file = fopen(path, mode);
	if (!file)
		err(1, "%s", path);
	return file;
}

void cgroup_join(const char *cgroup)
{
	FILE *file = cgroup_open(cgroup, "cgroup.procs", "we");

	if (fputs("0", file) < 0 || fclose(file))
		err(1, "joining %s", cgroup);
}

static double idle_kernel_bytes(struct node *node)
{
	double bytes = -1;
	char line[128];
	FILE *file;

	if (!node->client)
		return 0;
	file = cgroup_open(node->opt.cgroup, "memory.stat", "re");
	sleep(IDLE_SECONDS);
	while (fgets(line, sizeof(line), file))
		if (sscanf(line, "kernel %lf", &bytes) == 1)
			break;
	fclose(file);
	if (bytes < 0)
		errx(1, "memory.stat does not count kernel memory");
	return bytes;
}

static void measure_growth(struct node *node,
			   void (*add)(struct node *, size_t))
{
	double before;

	if (!node->opt.load)
		errx(1, "this test needs a load of at least one");
	link_open(&node->link);
	before = idle_kernel_bytes(node);
	for (size_t i = 0; i < node->opt.load; i++)
		add(node, i);
	node->result.mean = (idle_kernel_bytes(node) - before) / node->opt.load;
}

/* A window each way makes the buffers grow, so that they have to shrink. */
static void add_peer(struct node *node, size_t index)
{
	struct link *link = &node->link;

	link->tag = index;
	if (!node->client)
		link->ep = node_endpoint(node, node->info, node->cq);
	link_introduce(link);
	link_receive(link, node->opt.window - 1);

	if (!node->client)
		link_wait(link);
	for (size_t i = 0; i < node->opt.window; i++)
		link_send(link, link->tx.size);
	link_wait(link);
}

void test_peers(struct node *node)
{
	measure_growth(node, add_peer);
}

static void add_address(struct node *node, size_t index)
{
	struct sockaddr_in addr = {
		.sin_family = AF_INET,
		.sin_port = htons(1 + index / UNUSED_HOSTS),
		.sin_addr.s_addr = htonl(UNUSED_NETWORK + index % UNUSED_HOSTS),
	};

	if (node->client)
		node_insert(node, &addr);
}

void test_addresses(struct node *node)
{
	if (node->info->addr_format != FI_SOCKADDR_IN)
		errx(1, "this test needs an IPv4 address");
	measure_growth(node, add_address);
}
