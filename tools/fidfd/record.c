// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Reading attributes, and putting them into words and into JSON. */
#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fidfd.h"

enum form {
	UNKNOWN, /* from a newer module */
	NUMBER,
	BYTES,
	MILLISECONDS,
	USER,
	HEX, /* from here on, JSON has a string */
	NAME,
	ADDRESS,
	DEVICE,
	WORD,
	ERROR,
	NEST,
	LIST, /* a nest that is repeated */
};

static const char *const kinds[] = {
	"fabric",   "domain",	"eq",	"cq", "counter", "waitset", "pollset",
	"listener", "endpoint", "peer", "av", "device",	 NULL
};

static const char *const states[] = { "idle",	     "ready",	  "listening",
				      "connecting",  "shut-down", "dead",
				      "closed",	     "waiting",	  "no-credit",
				      "unreachable", "resuming",  "suspended",
				      "down",	     NULL };
static const char *const types[] = { "msg",	  "rdm",	"dgram",
				     "scalable",  "tx-context", "rx-context",
				     "shared-tx", "shared-rx",	"verbs",
				     NULL };
static const char *const opcodes[] = { "send", "recv",	 "write",
				       "read", "atomic", "fetch-atomic",
				       NULL };
static const char *const stages[] = { "queued", "page-fault", "sent", "at-peer",
				      NULL };
static const char *const events[] = { "connected",	"connect-failed",
				      "disconnected",	"op-failed",
				      "hardware-error", "path-down",
				      "failover",	NULL };
static const char *const sources[] = { "none", "completion", "async",
				       "cm",   "reject",     NULL };
static const char *const transports[] = { "local", "rc", "ud", "verbs", NULL };

/* clang-format off */
#define FIELD(attr, form) { FIDFD_A_##attr, #attr, form, NULL }
#define WORDS(attr, words) { FIDFD_A_##attr, #attr, WORD, words }

static const struct field {
	int attr;
	const char *name;
	enum form form;
	const char *const *words; /* ends in NULL */
} fields[] = {
	WORDS(KIND, kinds),		WORDS(STATE, states),
	WORDS(TYPE, types),		WORDS(OPCODE, opcodes),
	WORDS(STAGE, stages),		WORDS(EVENT, events),
	WORDS(TRANSPORT, transports),	WORDS(HW_SOURCE, sources),
	FIELD(HW_CODE, NUMBER),		FIELD(HW_DETAIL, NUMBER),
	FIELD(HW_ERROR, NAME),		FIELD(LACKS, NAME),
	FIELD(ID, NUMBER),		FIELD(PID, NUMBER),
	FIELD(UID, USER),		FIELD(COMMAND, NAME),
	FIELD(DEVICE, DEVICE),		FIELD(NAME, NAME),
	FIELD(USES, NUMBER),		FIELD(DEAD, NUMBER),
	FIELD(DEVICE_FLAGS, NUMBER),	FIELD(MTU, NUMBER),
	FIELD(USER_OBJECTS, NUMBER),	FIELD(USER_CHANNELS, NUMBER),
	FIELD(USER_OPERATIONS, NUMBER),
	FIELD(PINNED_BYTES, BYTES),	FIELD(CACHE_ENTRIES, NUMBER),
	FIELD(FAULTS, NUMBER),		FIELD(WORKER_NS, NUMBER),
	FIELD(TOTALS, NEST),		FIELD(HANDLE, NUMBER),
	FIELD(ADDRESSES, NUMBER),	FIELD(ENTRIES, NUMBER),
	FIELD(PENDING, NUMBER),		FIELD(BACKLOG, NUMBER),
	FIELD(WAITERS, NUMBER),		FIELD(POLLED, NUMBER),
	FIELD(MEMBERS, NUMBER),		FIELD(VALUE, NUMBER),
	FIELD(ERRORS, NUMBER),		FIELD(THRESHOLD, NUMBER),
	FIELD(TRIGGERS, NUMBER),	FIELD(NEXT_TRIGGER, NUMBER),
	FIELD(WAITER, LIST),		FIELD(TID, NUMBER),
	FIELD(SENT, NUMBER),		FIELD(SENT_BYTES, BYTES),
	FIELD(RECEIVED, NUMBER),	FIELD(RECEIVED_BYTES, BYTES),
	FIELD(RMA, NUMBER),		FIELD(RMA_BYTES, BYTES),
	FIELD(RMA_SERVED, NUMBER),	FIELD(ZERO_COPY_BYTES, BYTES),
	FIELD(LOCAL_BYTES, BYTES),	FIELD(DEVICE_BYTES, BYTES),
	FIELD(INTERRUPTS, NUMBER),	FIELD(SYSTEM_CALLS, NUMBER),
	FIELD(WORK_REQUESTS, NUMBER),	FIELD(REGISTRATIONS, NUMBER),
	FIELD(COPIED_BYTES, BYTES),	FIELD(BATCHED, NUMBER),
	FIELD(UNEXPECTED, NUMBER),	FIELD(FAILED, NUMBER),
	FIELD(LOCAL, ADDRESS),		FIELD(PEER, ADDRESS),
	FIELD(REQUESTS, NUMBER),	FIELD(TX_CQ, NUMBER),
	FIELD(RX_CQ, NUMBER),		FIELD(TX_DEPTH, NUMBER),
	FIELD(RX_DEPTH, NUMBER),	FIELD(TRANSMITS, NUMBER),
	FIELD(POSTED, NUMBER),		FIELD(HELD, NUMBER),
	FIELD(HELD_BYTES, BYTES),	FIELD(CHANNELS, NUMBER),
	FIELD(CHANNELS_PEAK, NUMBER),	FIELD(BUFFER_BYTES, BYTES),
	FIELD(RECEIVE, LIST),		FIELD(MESSAGE, LIST),
	FIELD(FAILURE, NEST),		FIELD(CREDITS, NUMBER),
	FIELD(CREDIT_BYTES, BYTES),	FIELD(QUEUED, NUMBER),
	FIELD(ATTEMPTS, NUMBER),	FIELD(TRANSMIT, NEST),
	FIELD(TAG, HEX),		FIELD(IGNORE, HEX),
	FIELD(SIZE, NUMBER),		FIELD(AGE_MS, MILLISECONDS),
	FIELD(ERROR, ERROR),		FIELD(TIME_NS, NUMBER),
	FIELD(ROUTES, NUMBER),		FIELD(DROPPED, NUMBER),
	FIELD(WORKER_CPU, NUMBER),	FIELD(AT_MAX_UNEXPECTED, NUMBER),
	FIELD(AT_MAX_INJECTED, BYTES),	FIELD(AT_MAX_UNEXPECTED_BYTES, BYTES),
	FIELD(PATH, LIST),		FIELD(RAIL, LIST),
	FIELD(FAILOVERS, NUMBER),	FIELD(REPLAYED, NUMBER),
	FIELD(RMA_DIRECT, NUMBER),	FIELD(PINNED_REGIONS, NUMBER),
};

/* clang-format on */

static const struct field *field_of(int type)
{
	static const struct field unknown;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (fields[i].attr == type)
			return &fields[i];
	return &unknown;
}

/* To the next attribute, or from NULL to the first. False at the end. */
static bool advance(struct record rec, const struct nlattr **attr)
{
	*attr = *attr ? mnl_attr_next(*attr) : rec.attrs;
	return *attr && mnl_attr_ok(*attr, rec.attrs + rec.len - (void *)*attr);
}

struct record attr_nest(const struct nlattr *attr)
{
	if (!attr)
		return (struct record){};
	return (struct record){ mnl_attr_get_payload(attr),
				mnl_attr_get_payload_len(attr) };
}

const struct nlattr *find(struct record rec, int type)
{
	for (const struct nlattr *attr = NULL; advance(rec, &attr);)
		if (mnl_attr_get_type(attr) == type)
			return attr;
	return NULL;
}

uint64_t number(struct record rec, int type)
{
	const struct nlattr *attr = find(rec, type);

	if (!attr || mnl_attr_validate(attr, MNL_TYPE_U64))
		return 0;
	return mnl_attr_get_u64(attr);
}

const char *name_in(struct record rec, int type)
{
	const struct nlattr *attr = find(rec, type);

	if (!attr || mnl_attr_validate(attr, MNL_TYPE_NUL_STRING))
		return "";
	return mnl_attr_get_str(attr);
}

struct records nests(struct record rec, int type)
{
	struct records list = {};

	for (const struct nlattr *attr = NULL; advance(rec, &attr);) {
		if (mnl_attr_get_type(attr) != type)
			continue;
		list.at = grow(list.at, list.count, sizeof(*list.at));
		list.at[list.count++] = attr_nest(attr);
	}
	return list;
}

uint64_t device_of(struct record rec)
{
	return find(rec, FIDFD_A_DEVICE) ? number(rec, FIDFD_A_DEVICE) :
					   FIDFD_DEVICE_NONE;
}

/* In lower case; good until the next call. */
const char *attr_name(int type)
{
	static char name[32];
	size_t i = 0;

	do {
		name[i] = tolower(field_of(type)->name[i]);
	} while (name[i++]);
	return name;
}

char *describe_bytes(uint64_t bytes)
{
	const char *unit = "KMGTPE";
	double value = bytes / 1024.0;

	if (bytes < 10000)
		return format("%" PRIu64, bytes);
	for (; value >= 1000; value /= 1024)
		unit++;
	return format("%.1f%c", value, *unit);
}

static char *describe_address(const struct nlattr *attr)
{
	char ip[INET6_ADDRSTRLEN];
	struct fidfd_addr addr;
	struct in6_addr in6;

	if (mnl_attr_get_payload_len(attr) < sizeof(addr))
		return format("-");
	memcpy(&addr, mnl_attr_get_payload(attr), sizeof(addr));
	memcpy(&in6, addr.ip, sizeof(in6));
	if (IN6_IS_ADDR_V4MAPPED(&in6))
		inet_ntop(AF_INET, &addr.ip[12], ip, sizeof(ip));
	else
		inet_ntop(AF_INET6, &in6, ip, sizeof(ip));
	if (!addr.port)
		return format("%s", ip);
	return format(IN6_IS_ADDR_V4MAPPED(&in6) ? "%s:%u" : "[%s]:%u", ip,
		      ntohs(addr.port));
}

/* A name service can be slow, and one user's objects tend to be neighbours. */
static char *describe_user(uid_t uid)
{
	static uid_t last;
	static char *name;

	if (!name || uid != last) {
		const struct passwd *user = getpwuid(uid);

		free(name);
		name = user ? printable(user->pw_name) : format("%u", uid);
		last = uid;
	}
	return format("%s", name);
}

char *describe(struct record rec, int type)
{
	const struct field *field = field_of(type);
	const struct nlattr *attr = find(rec, type);
	uint64_t value = number(rec, type);

	if (!attr)
		return format("-");
	switch (field->form) {
	case BYTES:
		return describe_bytes(value);
	case MILLISECONDS:
		return format("%.1fs", value / 1e3);
	case USER:
		return describe_user(value);
	case HEX:
		return format("0x%016" PRIx64, value);
	case NAME:
		return printable(name_in(rec, type));
	case ADDRESS:
		return describe_address(attr);
	case DEVICE:
		return printable(device_name(value));
	case WORD:
		for (size_t i = 0; field->words[i]; i++)
			if (i == value)
				return format("%s", field->words[i]);
		break;
	case ERROR:
		return format("%s", strerror(value));
	default:
		break;
	}
	return format("%" PRIu64, value);
}

static void print_json_list(struct record rec, int type)
{
	struct records list = nests(rec, type);

	putchar('[');
	for (struct record *item = list.at; item != end_of(list); item++) {
		fputs(item == list.at ? "" : ",", stdout);
		print_json(*item);
	}
	putchar(']');
	free(list.at);
}

static void print_json_value(struct record rec, int type)
{
	enum form form = field_of(type)->form;
	char *text;

	if (form < HEX) {
		printf("%" PRIu64, number(rec, type));
	} else if (form == NAME) {
		print_json_string(name_in(rec, type));
	} else if (form == DEVICE) {
		print_json_string(device_name(number(rec, type)));
	} else if (form == NEST) {
		print_json(attr_nest(find(rec, type)));
	} else if (form == LIST) {
		print_json_list(rec, type);
	} else {
		text = describe(rec, type);
		print_json_string(text);
		free(text);
	}
	if (form == ERROR)
		printf(",\"errno\":%" PRIu64, number(rec, type));
}

void print_json(struct record rec)
{
	const char *comma = "";

	putchar('{');
	for (const struct nlattr *attr = NULL; advance(rec, &attr);) {
		int type = mnl_attr_get_type(attr);

		if (!field_of(type)->form || attr != find(rec, type))
			continue;
		printf("%s\"%s\":", comma, attr_name(type));
		print_json_value(rec, type);
		comma = ",";
	}
	putchar('}');
}
