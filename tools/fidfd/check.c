// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * fidfd check: has agents describe some nodes, and try each rail between pairs of them.
 * Pairs that share no node run at once, each in a process of its own.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "remote.h"

#define MAX_HOSTS 256
#define MAX_RAILS 16
#define THIS_NODE "this-node"

/* The values of a "rail" answer */
enum {
	DEVICE,
	ADDRESS,
	SUBNET
};

/* How one provider has done on one rail. It is shared, so it has no pointers. */
struct outcome {
	char latency[16], bandwidth[16], kinds[96];
	char error[400]; /* empty if it has passed */
};

struct node {
	const char *host; /* NULL for this one */
	char *name;
	struct answer about; /* has no word unless the node is fit */
	struct answer rails[MAX_RAILS];
	size_t rail_count;
};

struct pair {
	const struct node *from, *to;
	struct outcome fidfd[MAX_RAILS], verbs[MAX_RAILS];
};

static char **remarks;
static size_t remark_count;
static bool failed;

static void remark(bool failure, const char *where, const char *text)
{
	remarks = grow(remarks, remark_count, sizeof(*remarks));
	remarks[remark_count++] = format(
		"%-7s  %s: %s", failure ? "failed" : "warning", where, text);
	failed |= failure;
}

static void read_description(struct node *node, struct remote *remote)
{
	const char *error = NULL;
	struct answer answer;
	int warnings = 0;

	while (!error && remote_read(remote, &answer)) {
		if (!strcmp(answer.word, "node"))
			node->about = answer;
		else if (!strcmp(answer.word, "rail") &&
			 node->rail_count < MAX_RAILS)
			node->rails[node->rail_count++] = answer;
		else if (!strcmp(answer.word, "warning") && warnings++ < 8)
			remark(false, node->name, answer.values[0]);
		else if (!strcmp(answer.word, "error"))
			error = answer.values[0];
	}
	if (!error && !node->about.word)
		error = remote_silence(remote);
	else if (!error && !node->rail_count)
		error = "it has no rail";
	if (error) {
		remark(true, node->name, error);
		node->rail_count = 0;
	}
	remote_end(remote);
}

static void describe_nodes(struct node *nodes, size_t count)
{
	struct remote remotes[MAX_HOSTS];

	for (size_t i = 0; i < count; i++)
		remote_start(&remotes[i], nodes[i].host,
			     (const char *[]){ "describe", NULL });
	for (size_t i = 0; i < count; i++)
		read_description(&nodes[i], &remotes[i]);
}

static void add_values(struct table *table, const struct node *node,
		       const struct answer *answer)
{
	table_cell(table, format("%s", node->name));
	for (size_t i = 0; i < ARRAY_SIZE(answer->values); i++)
		table_cell(table, format("%s", answer->values[i]));
}

static void print_nodes(const struct node *nodes, size_t count)
{
	struct table about = {}, rails = {};

	table_heading(&about,
		      "HOST LINUX MACHINE MODULE COMMAND LIBFABRIC LOCK-LIMIT");
	table_heading(&rails, "HOST DEVICE ADDRESS SUBNET >MTU RATE FIRMWARE");
	for (const struct node *node = nodes; node < nodes + count; node++) {
		if (node->about.word)
			add_values(&about, node, &node->about);
		for (size_t i = 0; i < node->rail_count; i++)
			add_values(&rails, node, &node->rails[i]);
	}
	table_print(&about, "");
	putchar('\n');
	table_print(&rails, "");
	putchar('\n');
}

/* The rail of @pair's second node for @index of its first: by subnet, or else by order. */
static char *const *partner(const struct pair *pair, size_t index)
{
	const char *subnet = pair->from->rails[index].values[SUBNET];
	const struct node *to = pair->to;

	for (size_t i = 0; i < to->rail_count; i++) {
		char *const *rail =
			to->rails[(index + i) % to->rail_count].values;

		if (!strcmp(rail[SUBNET], subnet))
			return rail;
	}
	return to->rails[index % to->rail_count].values;
}

#define KEEP(field, text) snprintf(field, sizeof(field), "%s", text)

static void try_rail(const struct pair *pair, size_t index,
		     const char *provider, struct outcome *outcome)
{
	char *const *from = pair->from->rails[index].values;
	char *const *to = partner(pair, index);
	const struct node *blamed = pair->to;
	struct remote server, client;
	struct answer answer;
	const char *error;

	remote_start(&server, pair->to->host,
		     (const char *[]){ "serve", provider, to[DEVICE],
				       to[ADDRESS], NULL });
	error = remote_expect(&server, "port", &answer);
	if (!error) {
		remote_start(&client, pair->from->host,
			     (const char *[]){ "visit", provider, from[DEVICE],
					       to[ADDRESS], answer.values[0],
					       NULL });
		error = remote_expect(&client, "done", &answer);
		blamed = pair->from;
		remote_end(&client);
	}
	remote_end(&server);

	KEEP(outcome->error,
	     error ? format("on %s: %s", blamed->name, error) : "");
	if (error)
		return;
	KEEP(outcome->latency, answer.values[0]);
	KEEP(outcome->bandwidth, answer.values[1]);
	KEEP(outcome->kinds, answer.values[2]);
}

static void start_pair(struct pair *pair)
{
	pid_t pid;

	for (size_t i = 0; i < MAX_RAILS; i++) {
		pair->fidfd[i] =
			(struct outcome){ "-", "-", "-", "it was not tried" };
		pair->verbs[i] = pair->fidfd[i];
	}
	flush_output();
	pid = fork();
	if (pid < 0)
		die(1, "cannot start a process: %m");
	if (pid)
		return;
	for (size_t i = 0; i < pair->from->rail_count; i++) {
		try_rail(pair, i, "fidfd", &pair->fidfd[i]);
		try_rail(pair, i, "verbs", &pair->verbs[i]);
	}
	exit(0);
}

static void add_pair(struct table *table, const struct pair *pair)
{
	for (size_t i = 0; i < pair->from->rail_count; i++) {
		const struct outcome *ours = &pair->fidfd[i],
				     *verbs = &pair->verbs[i];
		char *from = format("%s/%s", pair->from->name,
				    pair->from->rails[i].values[DEVICE]);
		char *to = format("%s/%s", pair->to->name,
				  partner(pair, i)[DEVICE]);
		const char *const cells[] = { from,
					      to,
					      ours->latency,
					      verbs->latency,
					      ours->bandwidth,
					      verbs->bandwidth,
					      *ours->error ? "FAILED" :
							     ours->kinds };

		for (size_t cell = 0; cell < ARRAY_SIZE(cells); cell++)
			table_cell(table, format("%s", cells[cell]));
		if (*ours->error)
			remark(true, format("%s to %s", from, to), ours->error);
		if (*verbs->error)
			remark(false, format("%s to %s, by verbs", from, to),
			       verbs->error);
	}
}

/* The node with more rails comes first, so that each of those is tried. */
static void set_pair(struct pair *pair, const struct node *a,
		     const struct node *b)
{
	pair->from = a->rail_count < b->rail_count ? b : a;
	pair->to = pair->from == a ? b : a;
}

static void try_pairs(const struct node **fit, size_t count)
{
	size_t pair_count = (count + 1) / 2;
	struct pair *pairs = mmap(NULL, pair_count * sizeof(*pairs),
				  PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct table table = {};

	if (pairs == MAP_FAILED)
		die(1, "out of memory");
	for (size_t i = 0; i < pair_count; i++) {
		/* A node that is left over meets the first, once that is free. */
		while (2 * i + 1 == count && wait(NULL) > 0)
			;
		set_pair(&pairs[i], fit[2 * i], fit[(2 * i + 1) % count]);
		start_pair(&pairs[i]);
	}
	while (wait(NULL) > 0)
		;

	table_heading(
		&table,
		"FROM TO >FIDFD-US >VERBS-US >FIDFD-MB/S >VERBS-MB/S CHECKED");
	for (size_t i = 0; i < pair_count; i++)
		add_pair(&table, &pairs[i]);
	table_print(&table, "");
	puts("US: microseconds for 8 bytes, one way. MB/S: a stream of 1 MiB messages.\n");
}

static size_t read_hosts(struct node *nodes)
{
	size_t count = 0;

	if (!*options.operands)
		die(EXIT_USAGE, "check needs a host");
	if (!options.operands[1])
		nodes[count++].name = THIS_NODE;
	for (char *const *host = options.operands; *host; host++) {
		/* The remote shell would take it for an option. */
		if (!**host || **host == '-')
			die(EXIT_USAGE, "\"%s\" is no host's name", *host);
		if (count == MAX_HOSTS)
			die(EXIT_USAGE, "check takes at most %d hosts",
			    MAX_HOSTS);
		nodes[count++] = (struct node){ .host = *host,
						.name = printable(*host) };
	}
	return count;
}

int cmd_check(void)
{
	static struct node nodes[MAX_HOSTS];
	size_t count = read_hosts(nodes), fit_count = 0;
	const struct node *fit[MAX_HOSTS];

	puts("fidfd check " FIDFD_VERSION "\n");
	describe_nodes(nodes, count);
	print_nodes(nodes, count);
	for (size_t i = 0; i < count; i++)
		if (nodes[i].rail_count)
			fit[fit_count++] = &nodes[i];
	if (fit_count > 1)
		try_pairs(fit, fit_count);
	for (size_t i = 0; i < remark_count; i++)
		puts(remarks[i]);
	puts(failed ? "Some checks failed." : "All checks passed.");
	return failed;
}
