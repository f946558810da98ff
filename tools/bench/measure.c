// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Timing a loop, and counting its system calls and other costs. */

#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"
#include "fdinfo.h"

#define SYS_ENTER_ID "/sys/kernel/tracing/events/raw_syscalls/sys_enter/id"

const struct cost costs[COSTS] = {
	{ "interrupts", "fidfd-interrupts" },
	{ "system_calls", "fidfd-system-calls" },
	{ "work_requests", "fidfd-work-requests" },
	{ "registrations", "fidfd-registrations" },
	{ "copied_bytes", "fidfd-copied-bytes" },
};

uint64_t now(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * 1000000000ULL + ts.tv_nsec;
}

static void repeat(const struct loop *loop, size_t count)
{
	while (count--) {
		if (loop->prepare)
			loop->prepare(loop->arg);
		loop->step(loop->arg);
	}
}

static int compare(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static void summarize(struct result *result, double *samples, size_t count)
{
	for (size_t i = 0; i < count; i++)
		result->mean += samples[i] / count;
	qsort(samples, count, sizeof(*samples), compare);
	result->median = samples[count / 2];
	result->p99 = samples[(count * 99 - 1) / 100];
}

/* Unless the loop prepares, the samples leave no gap between them. */
static void time_loop(struct node *node, const struct loop *loop)
{
	size_t count = node->opt.iterations;
	double *samples = zalloc(count, sizeof(*samples));
	uint64_t start = now(), end;

	node->result.start = start;
	for (size_t i = 0; i < count; i++, start = end) {
		if (loop->prepare) {
			loop->prepare(loop->arg);
			start = now();
		}
		loop->step(loop->arg);
		end = now();
		samples[i] = (double)(end - start) / loop->operations;
	}
	node->result.end = start;
	summarize(&node->result, samples, count);
	free(samples);
}

static int open_syscall_counter(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attr),
	};
	FILE *file = fopen(SYS_ENTER_ID, "re");
	int fd;

	if (!file || fscanf(file, "%llu", &attr.config) != 1)
		err(1, SYS_ENTER_ID);
	fclose(file);
	fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	if (fd < 0)
		err(1, "perf_event_open");
	return fd;
}

static uint64_t read_counter(int fd)
{
	uint64_t value;

	if (read(fd, &value, sizeof(value)) != sizeof(value))
		err(1, "reading the count of system calls");
	return value;
}

/* Tracing has a cost and the clock may need a call, so this is never timed. */
static void count_syscalls(struct node *node, const struct loop *loop)
{
	int fd = open_syscall_counter();
	uint64_t calls;

	control_barrier(node);
	calls = read_counter(fd);
	repeat(loop, node->opt.iterations);
	/* The second reading counts itself. */
	calls = read_counter(fd) - calls - 1;
	node->result.syscalls = (double)calls / node->opt.iterations;
	close(fd);
}

/* The client reads the server's counts too, so that no sample includes that. */
static void add_costs(struct node *node, double weight)
{
	for (int i = 0; node->client && node->opt.costs && i < COSTS; i++)
		node->result.costs[i] +=
			weight * (fdinfo_sum(costs[i].field) +
				  fdinfo_sum_of(node->server, costs[i].field));
}

void measure(struct node *node, const struct loop *loop)
{
	double share = 1.0 / (node->opt.iterations + 1) / loop->operations;

	/* The last round of the warm-up takes up the pause for counting. */
	repeat(loop, node->opt.iterations / 4);
	add_costs(node, -share);
	repeat(loop, 1);
	if (node->opt.syscalls)
		count_syscalls(node, loop);
	else if (node->client)
		time_loop(node, loop);
	else
		repeat(loop, node->opt.iterations);
	add_costs(node, share);
}

/* For a loop that both sides run: what they do before and after stays out. */
void measure_both(struct node *node, const struct loop *loop)
{
	control_barrier(node);
	measure(node, loop);
	control_barrier(node);
}
