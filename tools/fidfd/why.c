// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* fidfd why: of a process's objects, those in which something waits. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fidfd.h"

#define NUMBER(rec, attr) number(rec, FIDFD_A_##attr)

/* Prints @text, in which each '@' stands for the next of the attributes. */
#define SAY(rec, text, ...) say(rec, text, (const int[]){ __VA_ARGS__ })

static void say(struct record rec, const char *text, const int *attrs)
{
	for (; *text; text++) {
		char *words = *text == '@' ? describe(rec, *attrs++) :
					     format("%c", *text);

		fputs(words, stdout);
		free(words);
	}
}

static bool short_of_threshold(struct record cntr)
{
	return NUMBER(cntr, THRESHOLD) > NUMBER(cntr, VALUE);
}

static bool waits(struct record rec)
{
	uint64_t state = NUMBER(rec, STATE);

	switch (NUMBER(rec, KIND)) {
	case FIDFD_NL_EP:
		return NUMBER(rec, POSTED) || NUMBER(rec, HELD) ||
		       NUMBER(rec, TRANSMITS) || find(rec, FIDFD_A_FAILURE) ||
		       state == FIDFD_STATE_CONNECTING;
	case FIDFD_NL_PEP:
		return state == FIDFD_STATE_LISTENING;
	case FIDFD_NL_PEER:
		return find(rec, FIDFD_A_TRANSMIT) ||
		       (state != FIDFD_STATE_READY &&
			state != FIDFD_STATE_SHUT_DOWN);
	case FIDFD_NL_DOMAIN:
		return NUMBER(rec, DEAD) && NUMBER(rec, USES);
	default:
		return NUMBER(rec, WAITERS) || NUMBER(rec, POLLED) ||
		       NUMBER(rec, PENDING) || NUMBER(rec, TRIGGERS) ||
		       short_of_threshold(rec);
	}
}

static void list_rows(struct table *table, const char *what,
		      struct records rows)
{
	for (struct record *row = rows.at; row != end_of(rows); row++) {
		table_cell(table, format("%s", what));
		table_cell(table, describe(*row, FIDFD_A_TAG));
		table_cell(table, describe(*row, FIDFD_A_IGNORE));
		table_cell(table, find(*row, FIDFD_A_PEER) ?
					  describe(*row, FIDFD_A_PEER) :
					  format("any"));
		table_cell(table, describe(*row, FIDFD_A_SIZE));
		table_cell(table, describe(*row, FIDFD_A_AGE_MS));
	}
}

/* What keeps a receive from taking a message. */
struct gap {
	bool kind;
	bool source;
	uint64_t bits;
};

static struct gap gap_between(struct record receive, struct record message)
{
	struct record want = attr_nest(find(receive, FIDFD_A_PEER));
	struct record have = attr_nest(find(message, FIDFD_A_PEER));

	return (struct gap){
		.kind = !find(receive, FIDFD_A_TAG) !=
			!find(message, FIDFD_A_TAG),
		.source = want.len &&
			  (want.len != have.len ||
			   memcmp(want.attrs, have.attrs, want.len)),
		.bits = (NUMBER(receive, TAG) ^ NUMBER(message, TAG)) &
			~NUMBER(receive, IGNORE),
	};
}

static int gap_size(struct gap gap)
{
	return 128 * gap.kind + gap.source + __builtin_popcountll(gap.bits);
}

static void explain_mismatch(struct records receives, struct record oldest)
{
	struct gap best = gap_between(receives.at[0], oldest);

	for (struct record *receive = receives.at; receive != end_of(receives);
	     receive++) {
		struct gap gap = gap_between(*receive, oldest);

		if (gap_size(gap) < gap_size(best))
			best = gap;
	}
	fputs("  The oldest message and the nearest receive differ in ",
	      stdout);
	if (best.kind)
		puts("that only one is tagged.");
	else if (best.bits)
		printf("tag bits %#" PRIx64 "%s.\n", best.bits,
		       best.source ? " and in source" : "");
	else
		puts("source.");
}

static void explain_matching(struct record ep)
{
	struct records receives = nests(ep, FIDFD_A_RECEIVE);
	struct records messages = nests(ep, FIDFD_A_MESSAGE);
	struct table table = {};

	if (!receives.count && !messages.count)
		return;
	table_heading(&table, "WHAT TAG IGNORE SOURCE >SIZE >AGE");
	list_rows(&table, "posted", receives);
	list_rows(&table, "arrived", messages);
	table_print(&table, "  ");
	if (NUMBER(ep, POSTED) > receives.count ||
	    NUMBER(ep, HELD) > messages.count)
		SAY(ep, "  These are the oldest of @ posted and @ arrived.\n",
		    FIDFD_A_POSTED, FIDFD_A_HELD);
	if (receives.count && messages.count)
		explain_mismatch(receives, messages.at[0]);
	else if (messages.count)
		puts("  No receive is posted.");
	free(receives.at);
	free(messages.at);
}

static void say_transport(struct record rec)
{
	if (find(rec, FIDFD_A_TRANSPORT))
		SAY(rec, " (via @)", FIDFD_A_TRANSPORT);
}

static const char *awaited(struct record peer, uint64_t stage)
{
	static const char *const stages[] = {
		[FIDFD_STAGE_QUEUED] = "to start",
		[FIDFD_STAGE_PAGE_FAULT] = "for a page of its buffer",
		[FIDFD_STAGE_SENT] = "for the device",
		[FIDFD_STAGE_AT_PEER] = "for the peer to take it",
	};

	if (stage == FIDFD_STAGE_SENT && find(peer, FIDFD_A_TRANSPORT) &&
	    NUMBER(peer, TRANSPORT) == FIDFD_TRANSPORT_LOCAL)
		return "for the local transport";
	return stage < ARRAY_SIZE(stages) ? stages[stage] : "so far";
}

static void explain_peer(struct record peer)
{
	static const char *const states[] = {
		[FIDFD_STATE_READY] = "is connected",
		[FIDFD_STATE_CONNECTING] = "has not answered yet",
		[FIDFD_STATE_SHUT_DOWN] = "has gone",
		[FIDFD_STATE_WAITING] = "waits for a free channel",
		[FIDFD_STATE_NO_CREDIT] =
			"gives no credit until it receives what it holds",
		[FIDFD_STATE_UNREACHABLE] = "is unreachable",
		[FIDFD_STATE_RESUMING] =
			"has lost its path, and has no new one yet",
		[FIDFD_STATE_SUSPENDED] =
			"has lost its path, and needs none now",
	};
	struct record oldest = attr_nest(find(peer, FIDFD_A_TRANSMIT));
	uint64_t state = NUMBER(peer, STATE);

	SAY(peer, "  Peer @ ", FIDFD_A_PEER);
	if (state < ARRAY_SIZE(states) && states[state])
		fputs(states[state], stdout);
	else
		SAY(peer, "is @", FIDFD_A_STATE);
	say_transport(peer);
	puts(".");
	if (!oldest.len)
		return;
	SAY(oldest, "    The oldest @, of @ bytes", FIDFD_A_OPCODE,
	    FIDFD_A_SIZE);
	if (find(oldest, FIDFD_A_TAG))
		SAY(oldest, " with tag @", FIDFD_A_TAG);
	SAY(oldest, ", has waited @", FIDFD_A_AGE_MS);
	printf(" %s.\n", awaited(peer, NUMBER(oldest, STAGE)));
}

/* Peers come in the order of their endpoints, so @peers only moves on. */
static struct records peers_of(struct record ep, struct records *peers)
{
	struct records own = {};

	for (; peers->count && NUMBER(*peers->at, ID) <= NUMBER(ep, ID);
	     peers->at++, peers->count--)
		if (NUMBER(*peers->at, ID) == NUMBER(ep, ID) && !own.count++)
			own.at = peers->at;
	return own;
}

static void explain_bounds(struct record ep)
{
	if (find(ep, FIDFD_A_AT_MAX_UNEXPECTED))
		SAY(ep,
		    "  It has reached FI_FIDFD_MAX_UNEXPECTED (@): its senders get EAGAIN.\n",
		    FIDFD_A_AT_MAX_UNEXPECTED);
	if (find(ep, FIDFD_A_AT_MAX_UNEXPECTED_BYTES))
		SAY(ep,
		    "  It has reached FI_FIDFD_MAX_UNEXPECTED_BYTES (@): sends to it wait.\n",
		    FIDFD_A_AT_MAX_UNEXPECTED_BYTES);
	if (find(ep, FIDFD_A_AT_MAX_INJECTED))
		SAY(ep,
		    "  It has reached FI_FIDFD_MAX_INJECTED (@): injects to slow peers get EAGAIN.\n",
		    FIDFD_A_AT_MAX_INJECTED);
}

static void explain_endpoint(struct record ep, struct records peers)
{
	struct record failure = attr_nest(find(ep, FIDFD_A_FAILURE));

	SAY(ep, "\nendpoint @ (@, @) at @", FIDFD_A_ID, FIDFD_A_TYPE,
	    FIDFD_A_STATE, FIDFD_A_LOCAL);
	SAY(ep, find(ep, FIDFD_A_DEVICE) ? " on @" : " with no device",
	    FIDFD_A_DEVICE);
	say_transport(ep);
	putchar('\n');
	explain_matching(ep);
	explain_bounds(ep);
	if (NUMBER(ep, TRANSMITS))
		SAY(ep, "  Transmits outstanding: @ of at most @.\n",
		    FIDFD_A_TRANSMITS, FIDFD_A_TX_DEPTH);
	for (struct record *peer = peers.at; peer != end_of(peers); peer++)
		explain_peer(*peer);
	if (failure.len)
		SAY(failure, "  The connection to @ failed @ ago: @.\n",
		    FIDFD_A_PEER, FIDFD_A_AGE_MS, FIDFD_A_ERROR);
	if (NUMBER(failure, ERROR) == ENETUNREACH)
		puts("  Only an endpoint at an RDMA device's address reaches other nodes.");
}

static void explain_queue(struct record queue)
{
	struct records waiters = nests(queue, FIDFD_A_WAITER);
	bool counter = NUMBER(queue, KIND) == FIDFD_NL_CNTR;

	SAY(queue, "\n@ @", FIDFD_A_KIND, FIDFD_A_ID);
	if (counter)
		SAY(queue, " is at @, with @ errors", FIDFD_A_VALUE,
		    FIDFD_A_ERRORS);
	else if (find(queue, FIDFD_A_PENDING))
		SAY(queue, " has @ unread", FIDFD_A_PENDING);
	putchar('\n');

	for (struct record *waiter = waiters.at; waiter != end_of(waiters);
	     waiter++) {
		SAY(*waiter, "  Thread @ sleeps", FIDFD_A_TID);
		if (NUMBER(*waiter, THRESHOLD) > !counter)
			SAY(*waiter, " until it reaches @", FIDFD_A_THRESHOLD);
		puts(".");
	}
	if (NUMBER(queue, POLLED))
		puts("  poll, epoll or io_uring watches it.");
	if (short_of_threshold(queue))
		SAY(queue, "  Its fd becomes readable at @.\n",
		    FIDFD_A_THRESHOLD);
	if (find(queue, FIDFD_A_NEXT_TRIGGER))
		SAY(queue, "  Triggered operations: @, the first at @.\n",
		    FIDFD_A_TRIGGERS, FIDFD_A_NEXT_TRIGGER);
	if (NUMBER(queue, BACKLOG))
		SAY(queue, "  It is full, and @ more wait until it is read.\n",
		    FIDFD_A_BACKLOG);
	free(waiters.at);
}

static void explain(struct record rec, struct records peers)
{
	switch (NUMBER(rec, KIND)) {
	case FIDFD_NL_EP:
		explain_endpoint(rec, peers);
		break;
	case FIDFD_NL_PEP:
		SAY(rec, "\nlistener @ at @ has @ unanswered requests\n",
		    FIDFD_A_ID, FIDFD_A_LOCAL, FIDFD_A_REQUESTS);
		break;
	case FIDFD_NL_DOMAIN:
		SAY(rec,
		    "\ndomain @ has lost its device or its address space\n",
		    FIDFD_A_ID);
		break;
	default:
		explain_queue(rec);
	}
}

static void print_waiting(struct records list)
{
	const char *comma = "";

	for (struct record *rec = list.at; rec != end_of(list); rec++) {
		if (!waits(*rec))
			continue;
		fputs(comma, stdout);
		print_json(*rec);
		comma = ",";
	}
}

int cmd_why(void)
{
	struct records objects = dump(FIDFD_CMD_GET_OBJECTS, true);
	struct records parts = dump(FIDFD_CMD_GET_PARTS, false);
	struct records peers = { parts.at, 0 };
	bool any = false;

	if (!objects.count)
		die(1,
		    "process %lu has no fidfd object in this network namespace",
		    options.pid);
	for (struct record *part = parts.at; part != end_of(parts); part++)
		if (waits(*part))
			peers.at[peers.count++] = *part;
	if (options.json) {
		printf("{\"pid\":%lu,\"objects\":[", options.pid);
		print_waiting(objects);
		fputs("],\"peers\":[", stdout);
		print_waiting(peers);
		puts("]}");
		return 0;
	}

	SAY(objects.at[0], "process @ (@)\n", FIDFD_A_PID, FIDFD_A_COMMAND);
	for (struct record *rec = objects.at; rec != end_of(objects); rec++) {
		struct records own = peers_of(*rec, &peers);

		if (!own.count && !waits(*rec))
			continue;
		explain(*rec, own);
		any = true;
	}
	if (!any)
		puts("\nIt waits for nothing in fidfd.");
	return 0;
}
