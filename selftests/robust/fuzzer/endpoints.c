// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Recipes that leave working endpoints, and calls that come at any time. */
#include "fuzzer.h"

#define BOTH_WAYS (FIDFD_BIND_SEND | FIDFD_BIND_RECV)
#define RMA_TARGET (FIDFD_EP_REMOTE_READ | FIDFD_EP_REMOTE_WRITE)

/* The fd is the caller's to keep. */
static int new_ep(uint32_t type, int parent, uint64_t index)
{
	uint32_t flags = some_bits(0xff, 2) | (one_in(4) ? 0 : RMA_TARGET);

	flags |= some_bits(
		FIDFD_EP_LARGE | FIDFD_EP_STRICT_RMA | FIDFD_EP_LONG_CM_DATA |
			FIDFD_EP_ORDER_AFTER_SEND | FIDFD_EP_BUFFERED,
		2);
	if (type == FIDFD_EP_DGRAM)
		flags |= some_bits(FIDFD_EP_TAGGED, 2);
	return ISSUE(pick(DOMAINS), FIDFD_EP_CREATE, fidfd_ep_create,
		     .type = type, .parent_fd = parent, .index = index,
		     .flags = flags, .tx_depth = ONE_OF(2, 16, 64),
		     .rx_depth = ONE_OF(2, 16, 64),
		     .auth_key_len = type == FIDFD_EP_RDM && one_in(8));
}

static int new_pep(int fabric)
{
	uint32_t flags = pep_flags(uses_local());

	flags ^= some_bits(
		FIDFD_PEP_LOCAL | FIDFD_PEP_NO_DEVICE | FIDFD_PEP_PERSISTS, 8);
	return ISSUE(fabric, FIDFD_PEP_CREATE, fidfd_pep_create,
		     .flags = flags);
}

static void bind_fd(int ep, int fd, uint32_t flags)
{
	ISSUE(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = fd, .flags = flags);
}

static void bind_av(int ep, uint32_t av)
{
	ISSUE(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = -1, .av = av);
}

static void bind_queues(int ep)
{
	bind_fd(ep, pick(EQS), 0);
	if (one_in(4))
		bind_fd(ep, pick(CQS), FIDFD_BIND_SEND | FIDFD_BIND_SELECTIVE);
	bind_fd(ep, pick(CQS), BOTH_WAYS);
	bind_fd(ep, pick(CQS), FIDFD_BIND_RECV);
	bind_fd(ep, pick(CNTRS), some_bits(0x3f, 3));
	if (one_in(8))
		bind_fd(ep,
			keep(EPS,
			     new_ep(FIDFD_EP_SHARED_TX + !one_in(4), -1, 0)),
			0);
}

static void take_name(int fd)
{
	ISSUE(fd, FIDFD_EP_SETNAME, fidfd_ep_name, .addr = name_of_node());
	name_keep(fd);
}

static void insert(uint32_t av, const struct fidfd_addr *names, uint32_t count)
{
	ISSUE(pick(DOMAINS), FIDFD_AV_INSERT, fidfd_av_io, .av = av,
	      .count = count, .addrs = PTR(names),
	      .indices = PTR(arena_pick(8 * HANDLES)));
}

void insert_names(void)
{
	struct fidfd_addr names[HANDLES];

	for (int i = 0; i < HANDLES; i++)
		names[i] = name_pick();
	insert(2 + below(HANDLES), names, below(HANDLES));
}

/* The first table's lowest indices are kept for the newest endpoints. */
static void advertise(int ep)
{
	struct fidfd_addr names[HANDLES];
	struct fidfd_ep_name name = {};
	int64_t index = below(HANDLES);

	if (call(ep, FIDFD_EP_GETNAME, &name, sizeof(name)))
		return;
	for (int i = 0; i < HANDLES; i++) {
		names[i] = name_of_node();
		names[i].port = name.addr.port;
	}
	ISSUE(pick(DOMAINS), FIDFD_AV_REMOVE, fidfd_av_io, .av = 1, .count = 1,
	      .indices = PTR(&index));
	index = HANDLES - 1;
	insert(1, names,
	       CALL(pick(DOMAINS), FIDFD_AV_LOOKUP, fidfd_av_io, .av = 1,
		    .count = 1, .addrs = PTR(&name), .indices = PTR(&index)) ?
		       HANDLES :
		       1);
}

void make_ep(void)
{
	if (one_in(4))
		keep(PEPS, new_pep(pick(FABRICS)));
	else
		keep(IDLE_EPS,
		     new_ep(below(FIDFD_EP_VERBS + 1),
			    ONE_OF(-1, -1, pick(PEPS), pick(IDLE_EPS)),
			    one_in(4)));
}

void build_rdm(void)
{
	int ep = new_ep(one_in(5) ? FIDFD_EP_DGRAM : FIDFD_EP_RDM, -1, 0);

	bind_queues(ep);
	bind_av(ep, one_in(8) ? below(HANDLES) : 1);
	take_name(ep);
	if (one_in(3))
		ISSUE(ep, FIDFD_EP_SETOPT, fidfd_ep_opt,
		      .option = FIDFD_OPT_MAX_CHANNELS, .value = 2);
	if (one_in(2))
		ISSUE(ep, FIDFD_EP_SETOPT, fidfd_ep_opt,
		      .option = FIDFD_OPT_MAX_UNEXPECTED + below(3),
		      .value = 64 * KiB);
	ISSUE_PLAIN(ep, FIDFD_EP_ENABLE);
	advertise(ep);
	keep(EPS, ep);
}

void build_scalable(void)
{
	int root = new_ep(FIDFD_EP_SCALABLE, -1, 0);

	bind_av(root, 1);
	take_name(root);
	ISSUE_PLAIN(root, FIDFD_EP_ENABLE);
	for (int rx = 0; rx < 2; rx++) {
		int ep = new_ep(FIDFD_EP_TX_CONTEXT + rx, root, one_in(4));

		bind_queues(ep);
		ISSUE_PLAIN(ep, FIDFD_EP_ENABLE);
		keep(EPS, ep);
	}
	advertise(root);
	keep(IDLE_EPS, root);
}

static void answer_request(int pep, uint64_t request)
{
	int ep;

	if (one_in(8)) {
		ISSUE(pep, FIDFD_PEP_REJECT, fidfd_cm, .request = request,
		      .len = below(FIDFD_MAX_CM_DATA + 1));
		return;
	}
	ep = new_ep(FIDFD_EP_MSG, pep, request);
	bind_queues(ep);
	ISSUE(ep, FIDFD_EP_ACCEPT, fidfd_cm, .len = below(41));
	keep(EPS, ep);
}

void answer_event(const struct fidfd_event *event)
{
	if (event->type == FIDFD_EVENT_CONNREQ && !event->error)
		answer_request(pick(PEPS), event->value);
	tally.connections += event->type == FIDFD_EVENT_CONNECTED &&
			     !event->error;
}

void build_connection(void)
{
	int fabric = pick(FABRICS);
	int eq = ISSUE(fabric, FIDFD_EQ_CREATE, fidfd_eq_create);
	struct fidfd_ep_name name = {};
	struct fidfd_cm connect = { .addr = name_of_node() };
	struct event event;
	int pep, ep;

	pep = new_pep(fabric);
	bind_fd(pep, eq, 0);
	take_name(pep);
	ISSUE(pep, FIDFD_PEP_LISTEN, fidfd_pep_listen, .backlog = below(3));
	ep = new_ep(FIDFD_EP_MSG, -1, 0);
	bind_queues(ep);
	call(pep, FIDFD_EP_GETNAME, &name, sizeof(name));
	connect.addr.port = name.addr.port;
	if (name.addr.port &&
	    !issue(ep, FIDFD_EP_CONNECT, &connect, sizeof(connect)) &&
	    !wait_for(eq, 0, 2 * quiet_ms()) &&
	    read_now(eq, &event, sizeof(event)) > 0)
		answer_request(pep, event.head.value);
	close(eq);
	keep(PEPS, pep);
	keep(EPS, ep);
}

void misuse_ep(void)
{
	int fd = pick(PEPS + below(3));

	switch (below(one_in(100) ? 11 : 6)) {
	case 0:
		bind_fd(fd, pick_any(), some_bits(0x7f, 4));
		break;
	case 1:
		bind_av(fd, below(HANDLES));
		break;
	case 2:
		ISSUE(fd, FIDFD_EP_GETNAME + below(2), fidfd_ep_name);
		break;
	case 3:
		ISSUE(fd, FIDFD_EP_SETOPT + below(2), fidfd_ep_opt,
		      .option = below(2), .value = 2 + some_length(4096));
		break;
	case 4:
		ISSUE(fd, FIDFD_EP_CANCEL, fidfd_cancel, .context = below(8));
		break;
	case 5:
		ISSUE(fd, ONE_OF(FIDFD_EP_ACCEPT, FIDFD_PEP_REJECT), fidfd_cm,
		      .request = below(2));
		break;
	case 6:
		take_name(fd);
		break;
	case 7:
		ISSUE(fd, FIDFD_PEP_LISTEN, fidfd_pep_listen);
		break;
	case 8:
		ISSUE_PLAIN(fd, FIDFD_EP_ENABLE);
		break;
	case 9:
		ISSUE(fd, FIDFD_EP_CONNECT, fidfd_cm, .addr = name_pick());
		break;
	default:
		ISSUE_PLAIN(fd, FIDFD_EP_SHUTDOWN);
	}
}
