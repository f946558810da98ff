// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Making one call, choosing the next, and the calls on all but endpoints. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "fuzzer.h"
#include "robust/system.h"

#define LONGEST_WAIT_NS 200000

__thread unsigned int mutation_odds = 100;

static bool is_documented(int error)
{
	static const int errors[] = {
		ENOTTY,	  E2BIG,      EINVAL,	    EOPNOTSUPP,	   EFAULT,
		EBADF,	  EXDEV,      EBADFD,	    EPERM,	   EBUSY,
		EAGAIN,	  ENOSPC,     ENODEV,	    ENOMEM,	   ETIMEDOUT,
		EINTR,	  EIO,	      ECANCELED,    EMSGSIZE,	   ENOMSG,
		EACCES,	  EUCLEAN,    ENOENT,	    EEXIST,	   ENOLINK,
		ENOTCONN, EADDRINUSE, EDESTADDRREQ, EADDRNOTAVAIL, ENETUNREACH,
	};

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
		if (errors[i] == error)
			return true;
	return false;
}

/* Undoes what would block for long, or send to an address that is not ours. */
static void restrain(unsigned long cmd, void *arg, const void *original)
{
	struct fidfd_wait *wait = arg;
	struct fidfd_av_io *io = arg;
	struct fidfd_cm *cm = arg;

	if (cmd == FIDFD_WAIT && (uint64_t)wait->timeout_ns > LONGEST_WAIT_NS)
		wait->timeout_ns = LONGEST_WAIT_NS;
	if (cmd == FIDFD_EP_CONNECT)
		cm->addr = ((const struct fidfd_cm *)original)->addr;
	if (cmd == FIDFD_AV_INSERT) {
		io->addrs = ((const struct fidfd_av_io *)original)->addrs;
		io->count %= HANDLES + 1;
	}
}

long issue(int fd, unsigned long cmd, void *arg, size_t size)
{
	/* Room for a struct whose size has been mutated upwards. */
	static __thread uint64_t buf[4096 / sizeof(uint64_t)];
	long result;

	*(uint32_t *)arg = size;
	memcpy(buf, arg, size);
	if (one_in(mutation_odds)) {
		do {
			mutate(buf, size);
		} while (one_in(3));
		restrain(cmd, buf, arg);
	}
	result = ioctl(fd, cmd, buf);
	if (result < 0 && !is_documented(errno))
		FAIL("ioctl %#lx: %m", cmd);
	memcpy(arg, buf, size);
	memset(buf, 0, size);
	tally.calls++;
	tally.succeeded += result >= 0;
	return result;
}

static void check_words(const void *data, long len)
{
	for (const uint64_t *word = data; len >= 8; len -= 8, word++)
		if (is_kernel_address(*word))
			FAIL("read %#llx", 0ULL + *word);
}

static void make_domain(void)
{
	struct fidfd_device_find find = {};
	bool railed = one_in(4);
	struct fidfd_addr rail;

	if (one_in(4))
		keep(FABRICS, fabric_open());
	if (one_in(4))
		find.addr = name_of_node();
	issue(pick(FABRICS), FIDFD_DEVICE_FIND, &find, sizeof(find));
	if (one_in(has_device() ? 3 : 1) && !one_in(10))
		find.out_index = FIDFD_DEVICE_NONE;
	rail = name_of_node();
	rail.port = 0;
	keep(DOMAINS,
	     ISSUE(pick(FABRICS), FIDFD_DOMAIN_CREATE, fidfd_domain_create,
		   .flags = one_in(3) ? 0 : FIDFD_DOMAIN_LOCAL,
		   .device = find.out_index, .cache_entries = below(4),
		   .cache_bytes = some_length(MiB), .peer_timeout = below(3),
		   .rail_count = railed, .rails = railed ? PTR(&rail) : 0));
}

static void make_queue(void)
{
	int fabric = pick(FABRICS), domain = pick(DOMAINS);

	switch (below(5)) {
	case 0:
		keep(EQS, ISSUE(fabric, FIDFD_EQ_CREATE, fidfd_eq_create,
				.flags = below(2), .entries = below(8)));
		break;
	case 1:
		keep(CQS, ISSUE(domain, FIDFD_CQ_CREATE, fidfd_cq_create,
				.flags = below(2), .entries = 1 << below(7),
				.cpu = one_in(4)));
		break;
	case 2:
		keep(CNTRS, ISSUE_PLAIN(domain, FIDFD_CNTR_CREATE));
		break;
	case 3:
		keep(WAITSETS, ISSUE_PLAIN(fabric, FIDFD_WAITSET_CREATE));
		break;
	default:
		keep(POLLSETS, ISSUE_PLAIN(domain, FIDFD_POLLSET_CREATE));
	}
}

static void close_something(void)
{
	ISSUE_PLAIN(pick(EQS + below(POOLS - EQS)), FIDFD_CLOSE);
}

/* Any command, to any fd, with a struct that is nearly all zero. */
static void stray_call(void)
{
	static const unsigned long makers[] = {
		FIDFD_DOMAIN_CREATE,  FIDFD_EQ_CREATE,	    FIDFD_CQ_CREATE,
		FIDFD_CNTR_CREATE,    FIDFD_EP_CREATE,	    FIDFD_PEP_CREATE,
		FIDFD_WAITSET_CREATE, FIDFD_POLLSET_CREATE,
	};
	unsigned long cmd = FIDFD_IO(1 + below(0x41));
	uint64_t arg[16] = {};
	long fd;

	if (cmd == FIDFD_AV_INSERT || cmd == FIDFD_EP_SHUTDOWN)
		return;
	fd = issue(pick_any(), cmd, arg, 8 * (1 + below(ARRAY_SIZE(arg))));
	for (size_t i = 0; i < ARRAY_SIZE(makers); i++)
		if (fd >= 0 && cmd == makers[i])
			close(fd);
}

static void ask(void)
{
	if (one_in(2))
		ISSUE(pick(FABRICS), FIDFD_QUERY, fidfd_query);
	else
		ISSUE(pick(DOMAINS), FIDFD_DOMAIN_STATS, fidfd_domain_stats);
}

static void wait_or_signal(void)
{
	int fd = pick(EQS + below(4));

	if (one_in(4))
		ISSUE_PLAIN(fd, FIDFD_SIGNAL);
	else
		ISSUE(fd, FIDFD_WAIT, fidfd_wait, .threshold = below(3),
		      .timeout_ns = one_in(30) ? LONGEST_WAIT_NS : 0);
}

static void use_eq(void)
{
	struct event event = { .head.len = below(64) };

	if (one_in(4)) {
		event.head.type = ONE_OF(0, 0, 0, below(7));
		event.head.error = one_in(4);
		ISSUE(pick(EQS), FIDFD_EQ_WRITE, fidfd_eq_io,
		      .event = PTR(&event), .len = sizeof(event.head) + 60);
		return;
	}
	ISSUE(pick(EQS), FIDFD_EQ_READ, fidfd_eq_io, .flags = 1 | below(8),
	      .event = PTR(arena_pick(200)), .len = below(200));
	if (one_in(2) && read_now(pick(EQS), &event, sizeof(event)) > 0) {
		check_words(&event, sizeof(event.head));
		answer_event(&event.head);
	}
}

static void use_cq(void)
{
	struct fidfd_cqe cqes[16];
	int fd = pick(CQS);
	long len;

	ISSUE_PLAIN(fd, FIDFD_CQ_ENTER);
	if (one_in(20))
		read_now(fd, arena_pick(256), below(256));
	len = read_now(fd, cqes, sizeof(cqes));
	check_words(cqes, len);
	for (long i = 0; i < len / (long)sizeof(*cqes); i++)
		tally.completions += !cqes[i].error;
}

static void use_cntr(void)
{
	bool deferred = one_in(4);

	if (one_in(8))
		ISSUE(pick(DOMAINS), FIDFD_WORK_CANCEL, fidfd_work_cancel,
		      .flags = one_in(4), .context = below(8),
		      .trigger_fd = one_in(2) ? -1 : pick(CNTRS));
	else
		ISSUE(pick(CNTRS), FIDFD_CNTR_UPDATE, fidfd_cntr_update,
		      .op = below(5), .value = below(8),
		      .trigger_fd = deferred ? pick(CNTRS) : -1,
		      .threshold = deferred ? below(16) : 0,
		      .context = below(8));
}

static void use_set(void)
{
	int set = pick(WAITSETS + below(2));

	if (one_in(2))
		ISSUE(set, FIDFD_SET_READ, fidfd_set_read, .count = below(8),
		      .ready = PTR(arena_pick(128)));
	else
		ISSUE(set, ONE_OF(FIDFD_SET_ADD, FIDFD_SET_DEL),
		      fidfd_set_member, .fd = pick(EQS + below(4)));
}

static void use_av(void)
{
	int64_t indices[] = { below(3 * HANDLES), below(3 * HANDLES) };
	struct fidfd_av_create create = {
		.flags = one_in(4),
		.context_bits = ONE_OF(0, 2),
		.name = { ONE_OF(0, 'a', 'b') },
	};
	int domain = pick(DOMAINS);
	bool removes = one_in(4); /* and spares the table that is in use */

	if (one_in(30))
		issue(domain, FIDFD_AV_CREATE, &create, sizeof(create));
	else if (one_in(10))
		ISSUE(domain, FIDFD_AV_CLOSE, fidfd_av_close,
		      .av = 2 + below(HANDLES));
	else if (one_in(10))
		insert_names();
	else
		ISSUE(domain, removes ? FIDFD_AV_REMOVE : FIDFD_AV_LOOKUP,
		      fidfd_av_io, .av = 2 * removes + below(HANDLES),
		      .count = below(3), .addrs = PTR(arena_pick(64)),
		      .indices = PTR(indices));
}

static void use_region(void)
{
	struct fidfd_mr_create create = {
		.access = ONE_OF(3, 3, below(4)),
		.key = 1 + below(REGIONS - 1),
		.iov_count = 1 + below(FIDFD_MAX_IOV),
	};
	bool bind = one_in(2);

	for (uint32_t i = 0; i < create.iov_count; i++)
		create.iov[i] = (struct fidfd_iov){ PTR(arena_pick(64 * KiB)),
						    below(64 * KiB) };
	if (one_in(2))
		issue(pick(DOMAINS), FIDFD_MR_CREATE, &create, sizeof(create));
	else
		ISSUE(pick(DOMAINS), bind ? FIDFD_MR_BIND : FIDFD_MR_CLOSE,
		      fidfd_mr_control, .key = create.key,
		      .cntr_fd = bind ? pick(CNTRS) : -1);
}

static void scribble(void)
{
	if (one_in(2))
		mutate(pick_page(CQS), sizeof(struct fidfd_cq_head));
	else
		mutate(pick_page(CNTRS), sizeof(struct fidfd_cntr_page));
	tally.scribbles++;
}

static void use_file(void)
{
	int fd = pick_any();
	size_t len = getpagesize() << below(2);
	void *area;

	poll_fd(fd, POLLIN | POLLOUT, 0);
	if (one_in(2))
		read_now(fd, arena_pick(256), below(256));
	if (one_in(20))
		fdinfo_value(0, fd, "fidfd-none");
	if (!one_in(10))
		return;
	area = mmap(NULL, len, ONE_OF(PROT_READ, PROT_READ | PROT_WRITE),
		    ONE_OF(MAP_SHARED, MAP_PRIVATE), fd,
		    ONE_OF(FIDFD_MMAP_KERNEL, FIDFD_MMAP_USER, len));
	if (area != MAP_FAILED)
		munmap(area, len);
}

/* Takes pages away under pins, cached or in flight. */
static void drop_pages(void)
{
	uintptr_t page = PTR(arena_pick(64 * KiB)) & -getpagesize();

	madvise((void *)page, 64 * KiB, MADV_DONTNEED);
}

/* The weights follow the cost, so that no kind of step takes all the time. */
static const struct step {
	unsigned int weight;
	void (*run)(void);
} steps[] = {
	{ 3, build_connection },   { 2, build_rdm },
	{ 1, build_scalable },	   { 3, make_domain },
	{ 3, close_something },	   { 10, drop_pages },
	{ 10, make_ep },	   { 15, make_queue },
	{ 150, scribble_rx_ring }, { 100, scribble },
	{ 200, use_file },	   { 300, ask },
	{ 300, use_region },	   { 500, use_eq },
	{ 500, use_cq },	   { 700, use_av },
	{ 700, wait_or_signal },   { 800, use_cntr },
	{ 800, use_set },	   { 900, post_ops },
	{ 1000, misuse_ep },	   { 1500, stray_call },
};

void fuzz_step(void)
{
	const struct step *step = steps;
	unsigned int total = 0, choice;

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		total += steps[i].weight;
	for (choice = below(total); choice >= step->weight; step++)
		choice -= step->weight;
	/* A long recipe must mostly succeed, for others to have its result. */
	mutation_odds = step->weight <= 3 ? 40 : 3;
	step->run();
}
