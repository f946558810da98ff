/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Threads that make, use, misuse and close each other's objects. A call is
 * built to be plausible, and then sometimes mutated. Addresses are the one
 * exception: it connects only to names that it was given itself.
 */
#ifndef FIDFD_TEST_FUZZER_H
#define FIDFD_TEST_FUZZER_H

#include "robust/dice.h"
#include "uapi/raw.h"

enum pool {
	FABRICS,
	DOMAINS,
	EQS,
	CQS,
	CNTRS,
	WAITSETS,
	POLLSETS,
	PEPS,
	IDLE_EPS,
	EPS,
	POOLS
};

#define POOL_SLOTS 6
#define ARENA_SIZE (256 * KiB)
#define REGIONS 4 /* keys are below this */
#define HANDLES 4 /* and so are address vectors and their indices, mostly */

struct tally {
	_Atomic unsigned long calls;
	_Atomic unsigned long succeeded;
	_Atomic unsigned long scribbles;
	_Atomic unsigned long completions;
	_Atomic unsigned long connections;
};

extern struct tally tally;

/* pools.c */
void pools_init(void);
int pick(enum pool pool); /* an fd that is likely to be open */
int pick_any(void);
int keep(enum pool pool, long fd); /* closes another; returns @fd */
void *pick_page(enum pool pool); /* a ring's writable page, or a blank one */
void *arena_pick(uint32_t len); /* now and then a bad place */
void name_keep(int fd);
struct fidfd_addr name_pick(void);
struct fidfd_addr name_of_node(void); /* now and then a loopback address */

/* calls.c */
extern __thread unsigned int mutation_odds;

long issue(int fd, unsigned long cmd, void *arg, size_t size);

#define ISSUE(fd, cmd, type, ...) \
	issue(fd, cmd, &(struct type){ __VA_ARGS__ }, sizeof(struct type))
#define ISSUE_PLAIN(fd, cmd) ISSUE(fd, cmd, fidfd_plain)

void fuzz_step(void);

/* endpoints.c */
void make_ep(void);
void build_connection(void);
void build_rdm(void);
void build_scalable(void);
void misuse_ep(void);
void answer_event(const struct fidfd_event *event);
void insert_names(void);

/* ops.c */
void post_ops(void);
void scribble_rx_ring(void);

#endif
