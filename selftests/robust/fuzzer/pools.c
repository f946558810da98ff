// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the threads share: fds, mapped rings, names and memory. */
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "fuzzer.h"

/* Far from all else, so that a mutated pointer does not hit the fuzzer. */
#define ARENA ((char *)0x20000000)
#define NAMES 8

static _Atomic int fds[POOLS][POOL_SLOTS];
static _Atomic uint16_t ports[NAMES];
static struct raw_node node;
static char *pages;

/* The receive ring is the longest of what can be mapped for writing. */
static size_t slot_size(void)
{
	return roundup(sizeof(struct fidfd_rx_ring), getpagesize());
}

static void *page_of(enum pool pool, int slot)
{
	return pages + (pool * POOL_SLOTS + slot) * slot_size();
}

/* Moving the mapping into place leaves no moment at which the page is absent. */
static void map_page(enum pool pool, int slot, int fd)
{
	size_t size = pool == EPS ? slot_size() : getpagesize();
	void *page = page_of(pool, slot);
	int flags = MAP_SHARED;
	void *fresh;

	fresh = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd,
		     FIDFD_MMAP_USER);
	if (fresh == MAP_FAILED)
		fresh = mmap(NULL, size, PROT_READ | PROT_WRITE,
			     flags | MAP_ANONYMOUS, -1, 0);
	CHECK(mremap(fresh, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, page) ==
	      page);
}

int keep(enum pool pool, long fd)
{
	/* The first fabric and domain stay, so that most objects are kin. */
	int slot = pool <= DOMAINS ? 1 : below(POOL_SLOTS);

	if (fd < 0)
		return fd;
	for (int i = 0; i < POOL_SLOTS && pool > DOMAINS; i++)
		if (fds[pool][i] < 0)
			slot = i;
	if (pool == CQS || pool == CNTRS || pool == EPS)
		map_page(pool, slot, fd);
	close(atomic_exchange(&fds[pool][slot], fd));
	return fd;
}

int pick(enum pool pool)
{
	int slot = below(POOL_SLOTS);

	if (pool <= DOMAINS)
		return fds[pool][one_in(30)];
	for (int i = 1; i < POOL_SLOTS && fds[pool][slot] < 0; i++)
		slot = (slot + 1) % POOL_SLOTS;
	return fds[pool][slot];
}

int pick_any(void)
{
	return pick(below(POOLS));
}

void *pick_page(enum pool pool)
{
	return page_of(pool, below(POOL_SLOTS));
}

/* A read-only page follows the arena, and then nothing. */
void *arena_pick(uint32_t len)
{
	if (one_in(50))
		return ARENA + ARENA_SIZE + ONE_OF(-8, 0, getpagesize() - 8);
	return ARENA + (below(ARENA_SIZE - len) & (one_in(4) ? ~0 : ~15));
}

void name_keep(int fd)
{
	struct fidfd_ep_name name = {};

	if (!issue(fd, FIDFD_EP_GETNAME, &name, sizeof(name)))
		ports[below(NAMES)] = name.addr.port;
}

struct fidfd_addr name_of_node(void)
{
	static const struct fidfd_addr loopback6 = { .ip[15] = 1 };

	if (!one_in(node.local ? 4 : 16))
		return node.addr;
	return one_in(4) ? loopback6 : ipv4_addr("127.0.0.1");
}

struct fidfd_addr name_pick(void)
{
	struct fidfd_addr name = name_of_node();

	for (int i = 0; i < NAMES && !name.port; i++)
		name.port = ports[below(NAMES)];
	return name.port ? name : (struct fidfd_addr){};
}

void pools_init(void)
{
	CHECK(mmap(ARENA, ARENA_SIZE + getpagesize(), PROT_READ,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
		   0) == ARENA);
	CHECK(!mprotect(ARENA, ARENA_SIZE, PROT_READ | PROT_WRITE));
	pages = buffer_alloc(POOLS * POOL_SLOTS * slot_size());
	for (int i = 0; i < POOLS * POOL_SLOTS; i++)
		fds[i / POOL_SLOTS][i % POOL_SLOTS] = -1;

	raw_node_open(&node);
	fds[FABRICS][0] = node.fabric;
	fds[DOMAINS][0] = node.domain;
	keep(EQS, eq_open(node.fabric));
	keep(CNTRS, cntr_open(node.domain));
	keep(CQS, CALL(node.domain, FIDFD_CQ_CREATE, fidfd_cq_create,
		       .entries = 16));
	must(CALL(node.domain, FIDFD_AV_CREATE, fidfd_av_create));
	must(CALL(node.domain, FIDFD_MR_CREATE, fidfd_mr_create,
		  .access = FIDFD_MR_REMOTE_READ | FIDFD_MR_REMOTE_WRITE,
		  .iov_count = 1, .iov[0] = { PTR(ARENA), ARENA_SIZE }));
}
