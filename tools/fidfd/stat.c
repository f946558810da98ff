// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* fidfd stat and top: sums for each process on each device. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "fidfd.h"

/* clang-format off */
static const struct metric {
	int attr;
	const char *heading; /* or NULL to leave it out of tables */
	bool bytes;
	bool gauge;
	const char *help;
} metrics[] = {
	{ FIDFD_A_SENT, ">SENT", false, false, "Messages sent" },
	{ FIDFD_A_SENT_BYTES, ">BYTES", true, false, "Bytes of messages sent" },
	{ FIDFD_A_RECEIVED, ">RECEIVED", false, false, "Messages received" },
	{ FIDFD_A_RECEIVED_BYTES, ">BYTES", true, false, "Bytes of messages received" },
	{ FIDFD_A_RMA, ">RMA", false, false, "Reads, writes and atomics of peers' memory" },
	{ FIDFD_A_RMA_BYTES, ">BYTES", true, false, "Bytes of reads, writes and atomics" },
	{ FIDFD_A_RMA_SERVED, ">SERVED", false, false, "Peers' reads, writes and atomics" },
	{ FIDFD_A_RMA_DIRECT, NULL, false, false, "Reads and writes that needed no peer's CPU" },
	{ FIDFD_A_ZERO_COPY_BYTES, NULL, true, false, "Bytes moved between pinned pages" },
	{ FIDFD_A_BATCHED, NULL, false, false, "Posts of a burst that waited for company" },
	{ FIDFD_A_UNEXPECTED, NULL, false, false, "Messages that came before their receive" },
	{ FIDFD_A_FAILED, ">FAILED", false, false, "Operations that failed" },
	{ FIDFD_A_FAULTS, NULL, false, false, "Operations that waited for a page" },
	{ FIDFD_A_PINNED_BYTES, ">PINNED", true, true, "Bytes pinned now" },
	{ FIDFD_A_LOCAL_BYTES, ">LOCAL-BYTES", true, false,
	  "Bytes sent or moved by the local transport, with headers" },
	{ FIDFD_A_DEVICE_BYTES, ">DEVICE-BYTES", true, false,
	  "Bytes sent or moved by the RDMA device, with headers" },
	{ FIDFD_A_INTERRUPTS, NULL, false, false, "Interrupts from the device's CQs" },
	{ FIDFD_A_SYSTEM_CALLS, NULL, false, false, "Ioctls and reads on the module's fds" },
	{ FIDFD_A_WORK_REQUESTS, NULL, false, false, "Work requests posted to the device" },
	{ FIDFD_A_REGISTRATIONS, NULL, false, false, "Work requests that registered memory" },
	{ FIDFD_A_COPIED_BYTES, NULL, true, false, "Bytes of payload that a CPU copied" },
	{ FIDFD_A_FAILOVERS, NULL, false, false, "Paths that replaced a failed one" },
	{ FIDFD_A_REPLAYED, ">REPLAYED", false, false, "Frames sent again on such a path" },
	{ FIDFD_A_WORKER_NS, ">CPU", false, false, "CPU time of kernel workers" },
};

/* clang-format on */

#define METRICS ARRAY_SIZE(metrics)
#define WORKER (METRICS - 1)

/* One process on one device. @domain, any of its own, says who it is. */
struct owner {
	struct record domain;
	uint64_t values[METRICS];
	double rates[METRICS];
};

struct sample {
	struct records objects;
	struct owner *owners;
	size_t count;
	double time;
};

/* These count again, by transport, what the other metrics count by operation. */
static bool by_transport(size_t m)
{
	return metrics[m].attr == FIDFD_A_LOCAL_BYTES ||
	       metrics[m].attr == FIDFD_A_DEVICE_BYTES;
}

/* An older module lacks some counts, and a zero would be untrue. */
static bool counted(const struct owner *owner, size_t m)
{
	return find(owner->domain, metrics[m].attr) ||
	       find(attr_nest(find(owner->domain, FIDFD_A_TOTALS)),
		    metrics[m].attr);
}

static int compare(uint64_t x, uint64_t y)
{
	return (x > y) - (x < y);
}

static int compare_owners(const void *left, const void *right)
{
	struct record a = ((const struct owner *)left)->domain;
	struct record b = ((const struct owner *)right)->domain;
	int order = compare(number(a, FIDFD_A_PID), number(b, FIDFD_A_PID));

	if (!order)
		order = compare(number(a, FIDFD_A_UID), number(b, FIDFD_A_UID));
	return order ?: compare(device_of(a), device_of(b));
}

static int busiest_first(const void *left, const void *right)
{
	const struct owner *a = left, *b = right;
	double gap = 0;

	for (size_t m = 0; m < METRICS; m++)
		if (metrics[m].heading && metrics[m].bytes &&
		    !metrics[m].gauge && !by_transport(m))
			gap += b->rates[m] - a->rates[m];
	return gap ? (gap > 0) - (gap < 0) : compare_owners(a, b);
}

static struct owner owner_of(struct record domain)
{
	struct record totals = attr_nest(find(domain, FIDFD_A_TOTALS));
	struct owner owner = { .domain = domain };

	for (size_t m = 0; m < METRICS; m++)
		owner.values[m] = number(domain, metrics[m].attr) +
				  number(totals, metrics[m].attr);
	return owner;
}

static struct sample take_sample(void)
{
	struct sample s = { .objects = dump(FIDFD_CMD_GET_OBJECTS, false) };
	struct timespec now;
	size_t domains = 0;

	clock_gettime(CLOCK_MONOTONIC, &now);
	s.time = now.tv_sec + now.tv_nsec / 1e9;
	s.owners = grow(NULL, 0, sizeof(*s.owners));
	for (struct record *rec = s.objects.at; rec != end_of(s.objects);
	     rec++) {
		if (number(*rec, FIDFD_A_KIND) != FIDFD_NL_DOMAIN)
			continue;
		s.owners = grow(s.owners, domains, sizeof(*s.owners));
		s.owners[domains++] = owner_of(*rec);
	}
	qsort(s.owners, domains, sizeof(*s.owners), compare_owners);

	for (struct owner *next = s.owners; next != s.owners + domains;
	     next++) {
		if (!s.count || compare_owners(&s.owners[s.count - 1], next)) {
			s.owners[s.count++] = *next;
			continue;
		}
		for (size_t m = 0; m < METRICS; m++)
			s.owners[s.count - 1].values[m] += next->values[m];
	}
	return s;
}

static void print_labels(struct record domain, bool json)
{
	void (*quote)(const char *text) = json ? print_json_string :
						 print_label_value;

	printf(json ? "{\"pid\":%" PRIu64 ",\"uid\":%" PRIu64 ",\"command\":" :
		      "{pid=\"%" PRIu64 "\",uid=\"%" PRIu64 "\",command=",
	       number(domain, FIDFD_A_PID), number(domain, FIDFD_A_UID));
	quote(name_in(domain, FIDFD_A_COMMAND));
	fputs(json ? ",\"device\":" : ",device=", stdout);
	quote(device_name(device_of(domain)));
}

static void print_prometheus(const struct sample *s)
{
	for (size_t m = 0; m < METRICS; m++) {
		const struct metric *metric = &metrics[m];
		char *name = format("fidfd_%s%s",
				    m == WORKER ? "worker_seconds" :
						  attr_name(metric->attr),
				    metric->gauge ? "" : "_total");

		printf("# HELP %s %s.\n# TYPE %s %s\n", name, metric->help,
		       name, metric->gauge ? "gauge" : "counter");
		for (size_t i = 0; i < s->count; i++) {
			uint64_t value = s->owners[i].values[m];

			if (!counted(&s->owners[i], m))
				continue;
			fputs(name, stdout);
			print_labels(s->owners[i].domain, false);
			if (m == WORKER)
				printf("} %.9f\n", value / 1e9);
			else
				printf("} %" PRIu64 "\n", value);
		}
		free(name);
	}
}

static void print_as_json(const struct sample *s, bool rates)
{
	putchar('[');
	for (size_t i = 0; i < s->count; i++) {
		const struct owner *owner = &s->owners[i];

		fputs(i ? "," : "", stdout);
		print_labels(owner->domain, true);
		for (size_t m = 0; m < METRICS; m++) {
			if (!counted(owner, m))
				continue;
			printf(",\"%s", attr_name(metrics[m].attr));
			if (rates && !metrics[m].gauge)
				printf("_per_s\":%.1f", owner->rates[m]);
			else
				printf("\":%" PRIu64, owner->values[m]);
		}
		putchar('}');
	}
	puts("]");
}

static char *describe_metric(const struct owner *owner, size_t m, bool rates)
{
	uint64_t value = owner->values[m];

	if (!counted(owner, m))
		return format("-");
	if (m == WORKER)
		return rates ? format("%.1f%%", owner->rates[m] / 1e7) :
			       format("%.3fs", value / 1e9);
	if (rates && !metrics[m].gauge)
		value = owner->rates[m] + 0.5;
	return metrics[m].bytes ? describe_bytes(value) :
				  format("%" PRIu64, value);
}

static void print_as_table(const struct sample *s, bool rates)
{
	struct table table = {};

	table_heading(&table, ">PID USER DEVICE");
	for (size_t m = 0; m < METRICS; m++)
		table_heading(&table, metrics[m].heading ?: "");
	table_heading(&table, "COMMAND");
	for (size_t i = 0; i < s->count; i++) {
		const struct owner *owner = &s->owners[i];

		table_cell(&table, describe(owner->domain, FIDFD_A_PID));
		table_cell(&table, describe(owner->domain, FIDFD_A_UID));
		table_cell(&table,
			   printable(device_name(device_of(owner->domain))));
		for (size_t m = 0; m < METRICS; m++)
			if (metrics[m].heading)
				table_cell(&table,
					   describe_metric(owner, m, rates));
		table_cell(&table, describe(owner->domain, FIDFD_A_COMMAND));
	}
	table_print(&table, "");
}

int cmd_stat(void)
{
	struct sample s = take_sample();

	if (options.prometheus)
		print_prometheus(&s);
	else if (options.json)
		print_as_json(&s, false);
	else
		print_as_table(&s, false);
	return 0;
}

/* A sum falls when one of several domains is closed; that shows as no traffic. */
static void find_rates(struct sample *now, struct sample *before)
{
	qsort(before->owners, before->count, sizeof(struct owner),
	      compare_owners);
	for (size_t i = 0; i < now->count; i++) {
		struct owner *owner = &now->owners[i];
		const struct owner *old = bsearch(owner, before->owners,
						  before->count, sizeof(*old),
						  compare_owners);

		for (size_t m = 0; m < METRICS; m++) {
			uint64_t from = old ? old->values[m] : 0;

			if (owner->values[m] > from)
				owner->rates[m] = (owner->values[m] - from) /
						  (now->time - before->time);
		}
	}
	qsort(now->owners, now->count, sizeof(struct owner), busiest_first);
}

int cmd_top(void)
{
	struct timespec pause = { .tv_sec = options.interval };
	struct sample now, before = take_sample();

	pause.tv_nsec = (options.interval - pause.tv_sec) * 1e9;
	for (unsigned long n = 0; !options.count || n < options.count; n++) {
		nanosleep(&pause, NULL);
		now = take_sample();
		find_rates(&now, &before);
		if (options.json) {
			print_as_json(&now, true);
		} else {
			if (isatty(STDOUT_FILENO))
				fputs("\033[H\033[J", stdout);
			else if (n)
				putchar('\n');
			printf("Rates per second, over %.2f s\n",
			       now.time - before.time);
			print_as_table(&now, true);
		}
		flush_output();
		records_free(&before.objects);
		free(before.owners);
		before = now;
	}
	return 0;
}
