// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* fidfd show: a table for each kind of thing. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fidfd.h"

#define KIND(name) (1U << FIDFD_NL_##name)
#define MAX_COLUMNS 16

/* Without @describe, a column shows its attribute. */
struct column {
	const char *heading;
	int attr;
	char *(*describe)(struct record rec);
};

static char *link_type(struct record rec)
{
	uint64_t flags = number(rec, FIDFD_A_DEVICE_FLAGS);

	if (flags & FIDFD_DEVICE_IWARP)
		return format("iWARP");
	return format(flags & FIDFD_DEVICE_ROCE ? "RoCE" : "InfiniBand");
}

/* A listener has no domain, and so is neither on a device nor without one. */
static char *device(struct record rec)
{
	if (number(rec, FIDFD_A_KIND) == FIDFD_NL_PEP)
		return describe(rec, FIDFD_A_DEVICE);
	return printable(device_name(device_of(rec)));
}

static char *liveness(struct record rec)
{
	if (!number(rec, FIDFD_A_USES))
		return format("closed");
	return format(number(rec, FIDFD_A_DEAD) ? "dead" : "ready");
}

static char *type(struct record rec)
{
	return describe(rec,
			find(rec, FIDFD_A_TYPE) ? FIDFD_A_TYPE : FIDFD_A_KIND);
}

static char *share(struct record rec, int used, int depth)
{
	if (!find(rec, used))
		return format("-");
	return format("%" PRIu64 "/%" PRIu64, number(rec, used),
		      number(rec, depth));
}

static char *transmits(struct record rec)
{
	return share(rec, FIDFD_A_TRANSMITS, FIDFD_A_TX_DEPTH);
}

static char *receives(struct record rec)
{
	return share(rec, FIDFD_A_POSTED, FIDFD_A_RX_DEPTH);
}

/* A listener holds connection requests, as an endpoint does messages. */
static char *held(struct record rec)
{
	return describe(rec, find(rec, FIDFD_A_REQUESTS) ? FIDFD_A_REQUESTS :
							   FIDFD_A_HELD);
}

static char *polled(struct record rec)
{
	return format(number(rec, FIDFD_A_POLLED) ? "yes" : "no");
}

/* clang-format off */
#define COLUMN(heading, attr) { heading, FIDFD_A_##attr, NULL }
#define DERIVED(heading, function) { heading, 0, function }

/* Every table but the first ends in these. */
static const struct column owner[] = {
	COLUMN(">PID", PID), COLUMN("USER", UID), COLUMN("COMMAND", COMMAND), {}
};

static const struct section {
	const char *name;
	enum fidfd_nl_cmd cmd;
	unsigned int kinds;
	struct column columns[MAX_COLUMNS];
	int nest; /* unless 0, each of these is a row, with the columns that follow */
	struct column nest_columns[MAX_COLUMNS];
} sections[] = {
	{ "devices", FIDFD_CMD_GET_DEVICES, KIND(DEVICE), {
		COLUMN("DEVICE", NAME), DERIVED("TRANSPORT", link_type),
		COLUMN(">MTU", MTU) }, 0, {} },
	{ "fabrics", FIDFD_CMD_GET_OBJECTS, KIND(FABRIC), {
		COLUMN(">FABRIC", ID), COLUMN(">USER-OBJECTS", USER_OBJECTS),
		COLUMN(">USER-CHANNELS", USER_CHANNELS) }, 0, {} },
	{ "domains", FIDFD_CMD_GET_OBJECTS, KIND(DOMAIN), {
		COLUMN(">DOMAIN", ID), DERIVED("DEVICE", device),
		DERIVED("STATE", liveness), COLUMN(">PINNED", PINNED_BYTES),
		COLUMN(">CACHED", CACHE_ENTRIES), COLUMN(">FAULTS", FAULTS) }, 0, {} },
	{ "endpoints", FIDFD_CMD_GET_OBJECTS, KIND(EP) | KIND(PEP), {
		COLUMN(">ENDPOINT", ID), DERIVED("TYPE", type),
		DERIVED("DEVICE", device), COLUMN("STATE", STATE),
		COLUMN("ADDRESS", LOCAL), DERIVED(">TX", transmits),
		DERIVED(">RX", receives), DERIVED(">HELD", held),
		COLUMN(">CHANNELS", CHANNELS), COLUMN("TRANSPORT", TRANSPORT),
		COLUMN(">LOCAL-BYTES", LOCAL_BYTES),
		COLUMN(">DEVICE-BYTES", DEVICE_BYTES) }, 0, {} },
	{ "peers", FIDFD_CMD_GET_PARTS, KIND(PEER), {
		COLUMN(">ENDPOINT", ID), COLUMN("PEER", PEER),
		COLUMN("STATE", STATE), COLUMN(">CREDITS", CREDITS),
		COLUMN(">CREDIT-BYTES", CREDIT_BYTES), COLUMN(">QUEUED", QUEUED),
		COLUMN(">HELD", HELD), COLUMN("TRANSPORT", TRANSPORT) }, 0, {} },
	{ "paths", FIDFD_CMD_GET_PARTS, KIND(PEER), {
		COLUMN(">ENDPOINT", ID), COLUMN("PEER", PEER) }, FIDFD_A_PATH, {
		DERIVED("DEVICE", device), COLUMN("FROM", LOCAL),
		COLUMN("TO", PEER), COLUMN("STATE", STATE) } },
	{ "rails", FIDFD_CMD_GET_OBJECTS, KIND(DOMAIN), {
		COLUMN(">DOMAIN", ID) }, FIDFD_A_RAIL, {
		COLUMN("DEVICE", DEVICE), COLUMN("ADDRESS", LOCAL),
		COLUMN("STATE", STATE) } },
	{ "queues", FIDFD_CMD_GET_OBJECTS,
	  KIND(EQ) | KIND(CQ) | KIND(CNTR) | KIND(WAITSET) | KIND(POLLSET), {
		COLUMN(">QUEUE", ID), COLUMN("KIND", KIND),
		DERIVED("STATE", liveness), COLUMN(">DEPTH", ENTRIES),
		COLUMN(">PENDING", PENDING), COLUMN(">BACKLOG", BACKLOG),
		COLUMN(">VALUE", VALUE), COLUMN(">MEMBERS", MEMBERS),
		COLUMN(">SLEEPERS", WAITERS), DERIVED("POLLED", polled) }, 0, {} },
	{ "avs", FIDFD_CMD_GET_PARTS, KIND(AV), {
		COLUMN(">DOMAIN", ID), COLUMN(">AV", HANDLE),
		COLUMN(">ADDRESSES", ADDRESSES), COLUMN("NAME", NAME) }, 0, {} },
};

/* clang-format on */

static bool belongs(const struct section *section, struct record rec)
{
	uint64_t kind = number(rec, FIDFD_A_KIND);

	if (kind == FIDFD_NL_DEVICE && options.device &&
	    strcmp(name_in(rec, FIDFD_A_NAME), options.device))
		return false;
	if (section->nest && !find(rec, section->nest))
		return false;
	return kind < 32 && (section->kinds & 1U << kind);
}

static void print_as_json(const struct section *section, struct records list)
{
	const char *comma = "";

	printf("\"%s\":[", section->name);
	for (struct record *rec = list.at; rec != end_of(list); rec++) {
		if (!belongs(section, *rec))
			continue;
		fputs(comma, stdout);
		print_json(*rec);
		comma = ",";
	}
	putchar(']');
}

static void add_headings(struct table *table, const struct column *column)
{
	for (; column && column->heading; column++)
		table_heading(table, column->heading);
}

static void add_cells(struct table *table, const struct column *column,
		      struct record rec)
{
	for (; column && column->heading; column++)
		table_cell(table, column->describe ?
					  column->describe(rec) :
					  describe(rec, column->attr));
}

static void add_rows(struct table *table, const struct section *section,
		     struct record rec, const struct column *last)
{
	struct records rows = nests(rec, section->nest);

	for (size_t i = 0; i < (section->nest ? rows.count : 1); i++) {
		add_cells(table, section->columns, rec);
		if (section->nest)
			add_cells(table, section->nest_columns, rows.at[i]);
		add_cells(table, last, rec);
	}
	free(rows.at);
}

/* An empty table is left out, unless it is the one that was asked for. */
static bool print_as_table(const struct section *section, struct records list,
			   bool first)
{
	const struct column *last = section == sections ? NULL : owner;
	struct table table = {};
	bool any = options.operand;

	for (struct record *rec = list.at; rec != end_of(list); rec++)
		any = any || belongs(section, *rec);
	if (!any)
		return false;
	add_headings(&table, section->columns);
	add_headings(&table, section->nest_columns);
	add_headings(&table, last);
	for (struct record *rec = list.at; rec != end_of(list); rec++)
		if (belongs(section, *rec))
			add_rows(&table, section, *rec, last);
	fputs(first ? "" : "\n", stdout);
	table_print(&table, "");
	return true;
}

static bool wanted(const struct section *section)
{
	return !options.operand || !strcmp(options.operand, section->name);
}

int cmd_show(void)
{
	const struct section *section, *end = sections + ARRAY_SIZE(sections);
	struct records lists[FIDFD_CMD_GET_PARTS + 1] = {};
	unsigned int needed = 0;
	bool first = true;

	for (section = sections; section != end; section++)
		needed |= wanted(section) << section->cmd;
	if (!needed)
		die(EXIT_USAGE, "there is no section \"%s\"; try --help",
		    options.operand);
	for (size_t cmd = 0; cmd < ARRAY_SIZE(lists); cmd++)
		if (needed & 1U << cmd)
			lists[cmd] = dump(cmd, false);

	for (section = sections; section != end; section++) {
		if (!wanted(section))
			continue;
		if (options.json) {
			putchar(first ? '{' : ',');
			print_as_json(section, lists[section->cmd]);
			first = false;
		} else if (print_as_table(section, lists[section->cmd],
					  first)) {
			first = false;
		}
	}
	if (options.json)
		puts("}");
	return 0;
}
