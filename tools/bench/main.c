// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The command line, the two processes, and the report. */

#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"
#include "fdinfo.h"

#define NUMBER_MAX (1UL << 30)

struct test {
	const char *name;
	void (*run)(struct node *node);
	/* FI_TAGGED here means that the test is for RDM endpoints only. */
	uint64_t caps;
	uint64_t op_flags;
	const char *help;
};

struct command {
	const struct test *test;
	const char *server;
	const char *port;
	bool listen;
};

/* What one side posted, beside what fidfd says that it carried. */
struct account {
	uint64_t operations, bytes;
	uint64_t carried, channels;
	uint64_t local_bytes, device_bytes;
	double syscalls;
};

/* clang-format off */
static const struct test tests[] = {
	{ "pingpong", test_pingpong, 0, 0,
	  "one way of a round trip, beside LOAD idle connections" },
	{ "stream", test_stream, 0, 0,
	  "one send of a WINDOW, with one reply to each window" },
	{ "mixed", test_mixed, 0, 0,
	  "a round trip beside a stream of large messages" },
	{ "connect", test_connect, 0, 0,
	  "a new endpoint, its connection and a first round trip" },
	{ "empty", test_empty, 0, 0,
	  "an empty fi_cq_read after traffic, beside LOAD idle connections" },
	{ "write", test_write, FI_RMA, FI_TRANSMIT_COMPLETE,
	  "one RMA write of a WINDOW" },
	{ "read", test_read, FI_RMA, FI_TRANSMIT_COMPLETE,
	  "one RMA read of a WINDOW" },
	{ "read-busy", test_read_busy, FI_RMA, FI_TRANSMIT_COMPLETE,
	  "the same, while the server computes; with -y it had polled" },
	{ "add", test_add, FI_ATOMIC, FI_TRANSMIT_COMPLETE,
	  "one atomic addition of a WINDOW; SIZE is 8" },
	{ "fetch-add", test_fetch_add, FI_ATOMIC, FI_TRANSMIT_COMPLETE,
	  "the same, fetching the old value" },
	{ "rpc", test_rpc, FI_RMA, 0,
	  "register SIZE bytes, have the server read them, deregister" },
	{ "posted", test_posted, FI_TAGGED, 0,
	  "stream, behind LOAD receives with other tags" },
	{ "unexpected", test_unexpected, FI_TAGGED, 0,
	  "receiving a held message, behind LOAD with other tags" },
	{ "any-tag-held", test_any_tag_held, FI_TAGGED | FI_DIRECTED_RECV, 0,
	  "LOAD directed receives of any tag, behind LOAD messages" },
	{ "any-tag-posted", test_any_tag_posted, FI_TAGGED | FI_DIRECTED_RECV, 0,
	  "LOAD messages, behind LOAD such receives" },
	{ "wild-held", test_wild_held, FI_TAGGED, 0,
	  "LOAD receives with three masks, behind LOAD messages" },
	{ "wild-posted", test_wild_posted, FI_TAGGED, 0,
	  "LOAD messages, behind LOAD such receives" },
	{ "claim", test_claim, FI_TAGGED, 0,
	  "claiming LOAD messages, and taking the newest first" },
	{ "cancel", test_cancel, FI_TAGGED, 0,
	  "cancelling LOAD receives, the newest first" },
	{ "cancel-triggered", test_cancel_triggered, FI_TAGGED | FI_TRIGGER, 0,
	  "the same, of receives that wait for a counter" },
	{ "wait", test_wait, FI_TAGGED, 0,
	  "fi_wait with one of LOAD members ready" },
	{ "poll", test_poll, FI_TAGGED, 0,
	  "fi_poll with one of LOAD members ready" },
	{ "peers", test_peers, FI_TAGGED, 0,
	  "kernel bytes for each of LOAD idle peers" },
	{ "addresses", test_addresses, FI_TAGGED, 0,
	  "kernel bytes for each of LOAD unused addresses" },
	{}
};

static const char synopsis[] =
	"Usage: fidfd-bench -a ADDRESS [OPTION...] TEST\n"
	"Prints one line of JSON, with times in nanoseconds.\n"
	"\n"
	"  -a ADDRESS   this node's IP address on the fabric\n"
	"  -p PROVIDER  default: fidfd\n"
	"  -r           tagged messages on RDM endpoints, instead of MSG\n"
	"  -s SIZE      bytes in each operation; default: 64\n"
	"  -n COUNT     samples, after a quarter as many to warm up; default: 1000\n"
	"  -w WINDOW    operations in each sample; default: 64\n"
	"  -l LOAD      see the tests; default: 0\n"
	"  -y           spin and yield, instead of blocking in epoll\n"
	"  -c           count the system calls in a sample, instead of timing it\n"
	"  -k           also count fidfd's interrupts, copies and so on; one node only\n"
	"  -g CGROUP    directory of an empty memory cgroup for the client\n"
	"\n"
	"Both sides run here, unless two nodes get the same options and:\n"
	"  -L           be the server\n"
	"  -S ADDRESS   be the client of the server at that address\n"
	"  -P PORT      TCP port on which they meet; default: 47600\n"
	"\n"
	"Tests, and what each measures:\n";
/* clang-format on */

long check(long ret, const char *call)
{
	if (ret < 0)
		errx(1, "%.*s: %s", (int)strcspn(call, "("), call,
		     fi_strerror(-ret));
	return ret;
}

void *zalloc(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		errx(1, "out of memory");
	return memory;
}

static void usage(int status)
{
	FILE *out = status ? stderr : stdout;

	fputs(synopsis, out);
	for (const struct test *test = tests; test->name; test++)
		fprintf(out, "  %-16s %s\n", test->name, test->help);
	exit(status);
}

static size_t parse_size(int option, size_t least)
{
	char *end;
	size_t value = strtoul(optarg, &end, 10);

	if (end == optarg || *end || value < least || value > NUMBER_MAX)
		errx(2, "-%c takes a number from %zu to %lu", option, least,
		     NUMBER_MAX);
	return value;
}

static void parse_option(int option, struct options *opt, struct command *cmd)
{
	switch (option) {
	case 'a':
		opt->address = optarg;
		break;
	case 'p':
		opt->provider = optarg;
		break;
	case 'r':
		opt->rdm = true;
		break;
	case 's':
		opt->size = parse_size(option, 1);
		break;
	case 'n':
		opt->iterations = parse_size(option, 1);
		break;
	case 'w':
		opt->window = parse_size(option, 1);
		break;
	case 'l':
		opt->load = parse_size(option, 0);
		break;
	case 'y':
		opt->spin = true;
		break;
	case 'c':
		opt->syscalls = true;
		break;
	case 'k':
		opt->costs = true;
		break;
	case 'g':
		opt->cgroup = optarg;
		break;
	case 'L':
		cmd->listen = true;
		break;
	case 'S':
		cmd->server = optarg;
		break;
	case 'P':
		cmd->port = optarg;
		break;
	default:
		usage(option == 'h' ? 0 : 2);
	}
}

static void parse(int argc, char **argv, struct options *opt,
		  struct command *cmd)
{
	int option;

	while ((option = getopt(argc, argv, "a:p:rs:n:w:l:yckg:LS:P:h")) != -1)
		parse_option(option, opt, cmd);
	if (optind != argc - 1 || !opt->address || (cmd->listen && cmd->server))
		usage(2);

	for (cmd->test = tests; cmd->test->name; cmd->test++)
		if (!strcmp(cmd->test->name, argv[optind]))
			break;
	if (!cmd->test->name)
		errx(2, "no test is called %s", argv[optind]);
	if (cmd->test->caps & FI_TAGGED)
		opt->rdm = true;
	if (opt->syscalls && cmd->test->run != test_pingpong &&
	    cmd->test->run != test_stream)
		errx(2, "-c is for pingpong and stream");
	if (opt->costs && (cmd->listen || cmd->server))
		errx(2, "-k needs both sides on this node");
}

/* Returns the server's pid to the client, and 0 to the server. */
static pid_t fork_server(struct node *node)
{
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair))
		err(1, "socketpair");
	pid = fork();
	if (pid < 0)
		err(1, "fork");
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	node->client = pid;
	node->control = pair[node->client];
	close(pair[!node->client]);
	return pid;
}

/* Every member of a set and every connection may be a descriptor. */
static void allow_descriptors(size_t load)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur += 4 * load;
	if (limit.rlim_max < limit.rlim_cur)
		limit.rlim_max = limit.rlim_cur;
	if (setrlimit(RLIMIT_NOFILE, &limit))
		warn("cannot raise the limit on descriptors");
}

static void agree(struct node *node, const struct test *test)
{
	const struct options *opt = &node->opt;
	uint64_t mine[] = { test - tests, opt->size, opt->iterations,
			    opt->window,  opt->load, opt->syscalls };
	char theirs[sizeof(mine)];

	control_exchange(node, mine, theirs, sizeof(mine));
	if (memcmp(mine, theirs, sizeof(mine)))
		errx(2, "the two sides were given different options");
}

static void report(struct node *node)
{
	const struct result *result = &node->result;
	struct account mine = {
		.operations = node->operations,
		.bytes = node->bytes,
		.carried = fdinfo_sum("fidfd-sent") + fdinfo_sum("fidfd-rma"),
		.channels = fdinfo_sum("fidfd-channels"),
		.local_bytes = fdinfo_sum("fidfd-local-bytes"),
		.device_bytes = fdinfo_sum("fidfd-device-bytes"),
		.syscalls = result->syscalls,
	};
	struct account theirs;

	control_exchange(node, &mine, &theirs, sizeof(mine));
	if (!node->client)
		return;

	printf("{\"provider\": \"%s\", ", node->info->fabric_attr->prov_name);
	if (node->opt.syscalls)
		printf("\"syscalls\": [%.3f, %.3f], ", mine.syscalls,
		       theirs.syscalls);
	else
		printf("\"mean\": %.1f, ", result->mean);
	if (result->end) {
		printf("\"median\": %.1f, \"p99\": %.1f, ", result->median,
		       result->p99);
		printf("\"span\": [%.6f, %.6f], ", result->start / 1e9,
		       result->end / 1e9);
	}
	for (int i = 0; node->opt.costs && i < COSTS; i++)
		printf("\"%s\": %.3f, ", costs[i].key, result->costs[i]);
	printf("\"operations\": %" PRIu64 ", \"bytes\": %" PRIu64 ", ",
	       mine.operations + theirs.operations, mine.bytes + theirs.bytes);
	printf("\"fidfd_operations\": %" PRIu64 ", ",
	       mine.carried + theirs.carried);
	printf("\"fidfd_local_bytes\": %" PRIu64 ", ",
	       mine.local_bytes + theirs.local_bytes);
	printf("\"fidfd_device_bytes\": %" PRIu64 ", ",
	       mine.device_bytes + theirs.device_bytes);
	printf("\"fidfd_channels\": %" PRIu64 "}\n", mine.channels);
}

int main(int argc, char **argv)
{
	static struct node node = {
		.opt.provider = "fidfd",
		.opt.size = 64,
		.opt.iterations = 1000,
		.opt.window = 64,
	};
	struct command cmd = { .port = "47600" };
	int status = 0;

	parse(argc, argv, &node.opt, &cmd);
	allow_descriptors(node.opt.load);
	node.client = cmd.server;
	if (cmd.server)
		node.control = control_connect(cmd.server, cmd.port);
	else if (cmd.listen)
		node.control = control_listen(node.opt.address, cmd.port);
	else
		node.server = fork_server(&node);
	/* There only the server's way of waiting is compared. */
	if (node.client && cmd.test->run == test_read_busy)
		node.opt.spin = false;
	if (node.client && node.opt.cgroup)
		cgroup_join(node.opt.cgroup);

	node_open(&node, cmd.test->caps, cmd.test->op_flags);
	agree(&node, cmd.test);
	link_init(&node.link, &node, node.opt.size);
	cmd.test->run(&node);
	control_barrier(&node);
	report(&node);

	/* Neither side closes anything while the other still reads its CQ. */
	shutdown(node.control, SHUT_WR);
	if (read(node.control, &status, 1))
		errx(1, "the other process failed");
	/* shm's endpoint is a file in /dev/shm, which an exit leaves behind. */
	if (node.info->addr_format == FI_ADDR_STR && node.link.ep)
		CHECK(fi_close(&node.link.ep->fid));
	if (node.server && (waitpid(node.server, &status, 0) < 0 || status))
		errx(1, "the server failed");
	return 0;
}
