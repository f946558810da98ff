/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Helpers for every suite. None of them returns an error: one that cannot do
 * its job says why and ends the process, which fails the test.
 */
#ifndef FIDFD_TEST_COMMON_H
#define FIDFD_TEST_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define KiB ((size_t)1 << 10)
#define MiB ((size_t)1 << 20)
#define GiB ((size_t)1 << 30)

/* Checks for code that has no access to the harness's ASSERT_*() */

void fail_at(const char *file, int line, const char *format, ...)
	__attribute__((noreturn, format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *what,
		 long long expected, long long seen);
void note_caller(const char *file, int line);

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(cond) ((cond) ? (void)0 : FAIL("not true: %s (%m)", #cond))
#define CHECK_EQ(expected, seen) \
	check_equal(__FILE__, __LINE__, #seen, expected, seen)

/* Makes a failure inside @call name the line of the test as well. */
#define TRACED(call) (note_caller(__FILE__, __LINE__), call)

/* Environment and time */

const char *
test_env(const char *name); /* FIDFD_TEST_<name>, which must be set */
bool in_guest(void);
bool counts_instructions(void); /* the clock does, 1 ns for each */
bool on_two_nodes(void);
bool has_device(void); /* an RDMA device */
bool uses_local(void); /* peers on this node go by the local transport */
bool uses_device(void); /* or else through the device */
bool pins_regions(void); /* the RMA suites are to use pinned regions */
bool writes_are_direct(void); /* those to a pinned region; not on iWARP */
bool device_has_ud(void); /* also true without a device */
unsigned int slowdown(void);
unsigned long scaled(unsigned long loops); /* fewer on a slow kernel; not 0 */
/* NAME=NUMBER in FIDFD_TEST_SIZES, or else @usual */
unsigned long test_size(const char *name, unsigned long usual);
int patience_ms(void); /* how long to wait for what must happen */
int quiet_ms(void); /* how long to wait for what must not */
int64_t now_ms(void);
int64_t now_us(void);
void sleep_ms(int ms);
int poll_fd(int fd, int events, int timeout_ms); /* revents, or 0 */
void keep_waiting(const char *file, int line, const char *what, int64_t start);

/* For conditions that no fd reports. */
#define WAIT_UNTIL(cond)                                                 \
	do {                                                             \
		for (int64_t start_ = now_ms(); !(cond);)                \
			keep_waiting(__FILE__, __LINE__, #cond, start_); \
	} while (0)

/* Transports */

enum transport {
	BY_EITHER,
	BY_LOCAL,
	BY_DEVICE,
};

enum transport run_transport(void); /* what must carry this run's traffic */
void check_transport(int ep, enum transport wanted); /* and nothing else did */

/* What the target of a large transfer pins. The local transport copies instead. */
size_t target_pins(size_t len);

long long device_packets(const char *device); /* sent; -1 if it has no count */
void check_packets_since(const char *device, long long before);

/* Data */

uint64_t random_seed(void); /* FIDFD_TEST_SEED, or a fixed one */
uint64_t random_next(uint64_t *state);
uint64_t random_below(uint64_t *state, uint64_t bound);

/* Byte i of a pattern depends only on @seed and i. */
void pattern_fill(void *buf, size_t len, uint64_t seed);
bool pattern_matches(const void *buf, size_t len, uint64_t seed);
bool all_bytes_are(const void *buf, size_t len, uint8_t value);

/* Untouched pages, followed by one that faults. They last until exit. */
void *buffer_alloc(size_t len);
void *pattern_alloc(size_t len, uint64_t seed);
void buffer_free(void *buf, size_t len);

/* Processes; a @pid of 0 is the caller */

#define NOBODY 65534

void become_nobody(void); /* with a lock limit of 8 MiB */
void forbid_system_calls(void); /* any but exit ends the process with SIGSYS */
int count_fds(pid_t pid);
int count_mappings(void); /* of our fds, in the caller */
long long proc_status(pid_t pid, const char *key);
int count_threads(pid_t pid);
long long count_switches(pid_t pid); /* voluntary ones, of the main thread */
long long pinned_bytes(pid_t pid); /* VmPin */
char process_state(pid_t pid); /* also of a thread: R, S, D, T, Z */
void wait_until_asleep(pid_t pid);
long long fdinfo_value(pid_t pid, int fd, const char *key); /* -1 if absent */
long long fdinfo_sum(pid_t pid, const char *key); /* over all fds */

/**
 * struct child - one end of a fork
 * @pid: the child; 0 in the child itself
 * @fd: a stream to the other process
 */
struct child {
	pid_t pid;
	int fd;
};

bool child_fork(struct child *child); /* true in the child */
_Noreturn void child_exit(void);

/* For both processes */
void child_send(struct child *child, const void *buf, size_t len);
void child_recv(struct child *child, void *buf, size_t len);
void child_barrier(struct child *child);

/* For the parent. Each returns once it has taken effect. */
void child_stop(struct child *child);
void child_resume(struct child *child);
void child_kill(struct child *child);
void child_reap(struct child *child); /* it must exit with 0 */

/* Files of the kernel's */

#define PARAMETERS "/sys/module/fidfd/parameters/"

bool kernel_is_before(int major, int minor);
bool has_old_rxe(void);
void cgroup_kill(const char *path);
void file_write(const char *path, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* The number after the first @key in a file; "" is its beginning. */
long long file_number(const char *path, const char *key);
unsigned int swap_parameter(const char *name, unsigned int value);

/* Commands, and a second RDMA device that a test in a guest may delete */

/* On the guest's own link, which has no such node. */
#define NOBODY_THERE "192.0.2.77"

#define SCRATCH_NETDEV "scratch0"
#define SCRATCH_DEVICE "scratch_rdma"
#define SCRATCH_ADDR "203.0.113.1"

int shell(const char *format, ...) __attribute__((format(printf, 1, 2)));
void scratch_link_add(void);
void scratch_link_delete(void); /* does nothing if there is none */

#endif
