// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Fails each allocation and user copy of a scene in turn: first the caller's,
 * then the workers'. A call that is refused for it must work when repeated.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "robust/guest.h"

#define WORKER_NTH PARAMETERS "worker_fail_nth"
#define WORKER_TRIES 3
#define WORKER_TURN_MS 5 /* longer than work waits for a reader */

static unsigned long countdown; /* for our own calls */
static bool workers_turn;
static int nth_fd;
static struct flow duo[2];

static int real_ioctl(int fd, unsigned long cmd, void *arg)
{
	return syscall(SYS_ioctl, fd, cmd, arg);
}

/* Reading and clearing the count copy too, and may be what it fails. */
static unsigned long disarm(void)
{
	char text[16] = "";
	long len = pread(nth_fd, text, sizeof(text) - 1, 0);

	while (pwrite(nth_fd, "0", 1, 0) != 1)
		CHECK_EQ(EFAULT, errno);
	return len < 0 ? 1 : strtoul(text, NULL, 10);
}

/* Or our next call or poll would do the work in the workers' place. */
static int ioctl_and_pause(int fd, unsigned long cmd, void *arg)
{
	int result = real_ioctl(fd, cmd, arg);

	if (result >= 0)
		sleep_ms(WORKER_TURN_MS);
	return result;
}

/* The linker sends every ioctl() of this program here. */
int __wrap_ioctl(int fd, unsigned long cmd, void *arg)
{
	char text[24];
	int result;

	if (workers_turn)
		return ioctl_and_pause(fd, cmd, arg);
	if (!countdown)
		return real_ioctl(fd, cmd, arg);
	result = snprintf(text, sizeof(text), "%lu", countdown);
	CHECK_EQ(result, pwrite(nth_fd, text, result, 0));
	result = real_ioctl(fd, cmd, arg);
	result = result < 0 ? -errno : result;
	countdown = disarm();
	/* An insert counts its successes, and has an error for each address. */
	if (!countdown && (cmd == FIDFD_AV_INSERT ? result <= 0 : result < 0))
		return real_ioctl(fd, cmd, arg);
	errno = -result;
	return result < 0 ? -1 : result;
}

static bool prepare(void)
{
	static const char *const knobs[][2] = {
		{ "failslab/ignore-gfp-wait", "N" },
		{ "failslab/verbose", "0" },
		{ "fail_page_alloc/ignore-gfp-wait", "N" },
		{ "fail_page_alloc/ignore-gfp-highmem", "N" },
		{ "fail_page_alloc/min-order", "0" },
		{ "fail_page_alloc/verbose", "0" },
		{ "fail_usercopy/verbose", "0" },
	};
	char path[128];

	if (access(WORKER_NTH, F_OK))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(knobs); i++) {
		snprintf(path, sizeof(path), "/sys/kernel/debug/%s",
			 knobs[i][0]);
		file_write(path, "%s", knobs[i][1]);
	}
	nth_fd = open("/proc/thread-self/fail-nth", O_RDWR | O_CLOEXEC);
	CHECK(nth_fd >= 0);
	return true;
}

#define PREPARE()                                               \
	do {                                                    \
		if (!prepare())                                 \
			SKIP(return, "needs the debug kernel"); \
	} while (0)

/**
 * struct scene - what is swept
 * @name: for the report
 * @before: untroubled, like @after; both may be NULL
 * @play: meets the fault
 * @after: checks and clears up
 * @workers: it has work done for it
 */
struct scene {
	const char *name;
	void (*before)(void);
	void (*play)(void);
	void (*after)(void);
	bool workers;
};

/* False if the scene ended before the fault's turn had come. */
static bool play_with_fault(const struct scene *scene, bool worker,
			    unsigned long nth)
{
	bool fired;

	if (scene->before)
		scene->before();
	if (worker)
		file_write(WORKER_NTH, "%lu", nth);
	else
		countdown = nth;
	workers_turn = worker;
	scene->play();
	workers_turn = false;
	fired = worker ? !file_number(WORKER_NTH, "") : !countdown;
	countdown = 0;
	if (worker)
		file_write(WORKER_NTH, "0");
	if (scene->after)
		scene->after();
	return fired;
}

/*
 * A caller that happens to hold the progress lock does the workers' jobs, so one
 * scene that their fault misses does not show that the sweep is complete.
 */
static unsigned long count_faults(const struct scene *scene, bool worker)
{
	unsigned long stride = test_size("stride", 1), faults = 0;

	for (int misses = 0; misses < (worker ? WORKER_TRIES : 1); misses++) {
		while (play_with_fault(scene, worker, 1 + stride * faults)) {
			faults++;
			misses = 0;
		}
	}
	return faults;
}

static void sweep(struct scene scene)
{
	unsigned long in_calls = count_faults(&scene, false);
	unsigned long in_workers = scene.workers ? count_faults(&scene, true) :
						   0;

	printf("# %s: %lu faults in calls, %lu in workers\n", scene.name,
	       in_calls, in_workers);
	CHECK(in_calls);
	CHECK(in_workers || !scene.workers);
}

static void close_the_rest(void)
{
	CHECK(!close_range(nth_fd + 1, ~0U, 0));
}

static void make_queues(void)
{
	struct fidfd_ready ready;
	struct event event;
	int eq, cq, cntr, set;
	struct raw_node node;

	raw_node_open(&node);
	eq = eq_open(node.fabric);
	cq = must(CALL(node.domain, FIDFD_CQ_CREATE, fidfd_cq_create,
		       .entries = 128));
	cntr = cntr_open(node.domain);
	set = waitset_open(node.fabric);
	must(set_add(set, eq, 1));
	must(set_add(pollset_open(node.domain), cq, 2));
	must(eq_write(eq, 3));
	CHECK_EQ(1, set_read(set, &ready, 1));
	must(CALL(eq, FIDFD_EQ_READ, fidfd_eq_io, .event = PTR(&event),
		  .len = sizeof(event)));
	CHECK_EQ(3, event.head.context);
	CHECK_EQ(0, readiness(eq));
	must(cntr_defer(cntr, FIDFD_CNTR_ADD, 1, cntr_open(node.domain), 1, 4));
	must(CALL(node.domain, FIDFD_MR_CREATE, fidfd_mr_create,
		  .key = FIDFD_KEY_UNPINNED));
	must(CALL(node.domain, FIDFD_MR_BIND, fidfd_mr_control, .cntr_fd = cntr,
		  .key = FIDFD_KEY_UNPINNED));
}

static int make_ep(int domain, uint32_t type, int parent)
{
	return must(CALL(domain, FIDFD_EP_CREATE, fidfd_ep_create, .type = type,
			 .parent_fd = parent));
}

static void make_contexts(void)
{
	struct raw_node *node = &duo[0].node;
	struct fidfd_op_extra extra = { .cntr_fd = -1, .threshold = 1 };
	struct fidfd_op later = {
		.opcode = FIDFD_OP_RECV,
		.flags = FIDFD_OP_TRIGGER,
		.extra = PTR(&extra),
	};
	int root = make_ep(node->domain, FIDFD_EP_SCALABLE, -1);
	int ep = make_ep(node->domain, FIDFD_EP_RX_CONTEXT, root);
	uint32_t av = must(CALL(node->domain, FIDFD_AV_CREATE, fidfd_av_create,
				.name = "swept"));

	extra.trigger_fd = cntr_open(node->domain);
	must(CALL(root, FIDFD_EP_BIND, fidfd_ep_bind, .fd = -1, .av = av));
	must(CALL(root, FIDFD_EP_SETNAME, fidfd_ep_name, .addr = node->addr));
	must(plain(root, FIDFD_EP_ENABLE));
	must(ep_bind(ep, extra.trigger_fd, FIDFD_BIND_RECV));
	must(plain(ep, FIDFD_EP_ENABLE));
	CHECK_EQ(1, post(ep, &later, 1));

	ep = ep_open(node->domain);
	must(ep_bind(ep, make_ep(node->domain, FIDFD_EP_SHARED_TX, -1), 0));
	must(ep_bind(ep, make_ep(node->domain, FIDFD_EP_SHARED_RX, -1), 0));
	must(plain(ep, FIDFD_EP_ENABLE));
}

static void open_node(void)
{
	raw_node_open(&duo[0].node);
}

TEST_SIZED(creating_and_binding)
{
	PREPARE();
	sweep((struct scene){ "queues and regions", NULL, make_queues,
			      close_the_rest, false });
	sweep((struct scene){ "contexts", open_node, make_contexts,
			      close_the_rest, false });
}

static bool use_rdm;

static void open_duo(void)
{
	duo_open(duo, test_env("ADDR"), use_rdm, 1);
	duo[0].may_fail = true;
	duo[1].may_fail = true;
}

static void close_duo(void)
{
	duo_close(duo);
}

static void connect_duo(void)
{
	duo_connect(duo);
	if (use_rdm) {
		flow_start(&duo[1], FLOW_SEND, 0);
		flows_settle(duo, 2);
	} else {
		FLOWS_UNTIL(duo, 2, duo[1].error || (duo[0].up && duo[1].up));
	}
}

static void open_rdm(void)
{
	flow_open(duo, test_env("ADDR"), true, 1);
}

static void close_rdm(void)
{
	flow_close(duo);
}

TEST_SIZED(connecting)
{
	PREPARE();
	sweep((struct scene){ "connecting", open_duo, connect_duo, close_duo,
			      true });
	sweep((struct scene){ "an RDM endpoint", NULL, open_rdm, close_rdm,
			      false });
	use_rdm = true;
	sweep((struct scene){ "an RDM channel", open_duo, connect_duo,
			      close_duo, true });
}

/* To itself. Only the send must end: the datagram may be dropped. */
static void send_datagram(void)
{
	struct raw_node *node = &duo[0].node;
	int ep = ep_open_as(node->domain, FIDFD_EP_DGRAM, FIDFD_EP_SOURCE);
	struct fidfd_op send = { .context = 1 };
	int av = av_open(node->domain);
	struct fidfd_addr name;
	int64_t index;
	struct fidfd_cq_reader cq;

	cq_open(&cq, node->domain, 4);
	must(ep_bind(ep, cq.fd, FIDFD_BIND_SEND));
	must(ep_bind_av(ep, av));
	must(ep_set_name(ep, node->addr));
	must(plain(ep, FIDFD_EP_ENABLE));
	name = ep_name(ep);
	CHECK_EQ(1, av_io(node->domain, FIDFD_AV_INSERT, av, 1, &name, &index));
	CHECK_EQ(1, post(ep, &send, 1));
	CHECK_EQ(1, raw_cq_next(&cq).context);
	CHECK_EQ(0, readiness(cq.fd));
	munmap((void *)cq.ring, 1);
	munmap(cq.user, 1);
}

TEST_SIZED(datagrams)
{
	PREPARE();
	if (!device_has_ud())
		SKIP(return, "iWARP has none");
	/* A local one is sent within the call, and no worker allocates for it. */
	sweep((struct scene){ "a datagram", open_node, send_datagram,
			      close_the_rest, uses_device() });
}

static const struct posting {
	const char *name;
	enum flow_op op;
	uint32_t len;
} postings[] = {
	{ "an inject", FLOW_INJECT, 100 },
	{ "a send of one frame", FLOW_SEND, 100 },
	{ "a send of two frames", FLOW_SEND, 12 * KiB },
	{ "a large send", FLOW_SEND, 20 * KiB },
	{ "a small write and read", FLOW_WRITE, 100 },
	{ "a large write and read", FLOW_WRITE, 20 * KiB },
	{ "an atomic", FLOW_ADD, 0 },
}, *posting;

/* A new connection has no spare buffer, key or pin, and no page is present. */
static void open_connected(void)
{
	open_duo();
	connect_duo();
	CHECK(!duo[0].error && !duo[1].error);
}

static void post_one(void)
{
	uint64_t done = duo[0].done + (posting->op <= FLOW_INJECT);

	flow_start(&duo[1], posting->op, posting->len);
	flows_settle(duo, 2);
	FLOWS_UNTIL(duo, 2,
		    duo[0].done >= done || duo[0].error || duo[1].error);
}

TEST_SIZED(posting_operations)
{
	PREPARE();
	for (posting = postings; posting < postings + ARRAY_SIZE(postings);
	     posting++)
		sweep((struct scene){ posting->name, open_connected, post_one,
				      close_duo, true });
}

TEST_HARNESS_MAIN
