// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "flow.h"

/* For each of the peer's slots, the region has a counter and room to write. */
#define AREA (4 * KiB + FLOW_MAX_LEN)
#define MEMORY (3 * FLOW_SLOTS * AREA)
#define BYSTANDER_UID 60001

static void flow_fail(struct flow *flow, int error, const char *what)
{
	if (!flow->may_fail)
		FAIL("%s: %s", what, strerror(error));
	flow->error = flow->error ?: error;
	flow->up = false;
}

static bool flow_called(struct flow *flow, long result, const char *what)
{
	if (result < 0)
		flow_fail(flow, -result, what);
	return result >= 0;
}

static bool flow_make_ep(struct flow *flow, int pep, uint64_t request)
{
	long ep = CALL(flow->node.domain, FIDFD_EP_CREATE, fidfd_ep_create,
		       .type = flow->rdm ? FIDFD_EP_RDM : FIDFD_EP_MSG,
		       .flags = FIDFD_EP_REMOTE_READ | FIDFD_EP_REMOTE_WRITE,
		       .parent_fd = pep, .index = request);

	if (!flow_called(flow, ep, "making an endpoint"))
		return false;
	flow->ep = ep;
	return flow_called(flow,
			   ep_bind(ep, flow->eq, 0) ?:
						      ep_bind(ep, flow->cq,
							      FIDFD_BIND_SEND | FIDFD_BIND_RECV),
			   "binding");
}

static void flow_open_rdm(struct flow *flow)
{
	flow->av = av_open(flow->node.domain);
	CHECK(flow_make_ep(flow, -1, 0));
	must(ep_bind_av(flow->ep, flow->av));
	must(ep_set_name(flow->ep, flow->node.addr));
	must(plain(flow->ep, FIDFD_EP_ENABLE));
	flow->name = ep_name(flow->ep);
}

static void flow_open_region(struct flow *flow)
{
	struct fidfd_mr_create cmd = {
		.access = FIDFD_MR_REMOTE_READ | FIDFD_MR_REMOTE_WRITE,
		.iov_count = 1,
		.iov[0] = { PTR(flow->memory), FLOW_SLOTS * AREA },
	};
	int domain = flow->node.domain;

	if (!pins_regions()) {
		cmd.key = FLOW_KEY;
		must(call(domain, FIDFD_MR_CREATE, &cmd, sizeof(cmd)));
		flow->peer_region =
			(struct fidfd_rma_iov){ 0, cmd.iov->len, FLOW_KEY };
		return;
	}
	cmd.base = cmd.iov->addr;
	if (call(domain, FIDFD_MR_PIN, &cmd, sizeof(cmd))) {
		cmd.key = FLOW_DIRECTORY_KEY + 1;
		must(call(domain, FIDFD_MR_CREATE, &cmd, sizeof(cmd)));
	}
	flow->region =
		(struct fidfd_rma_iov){ cmd.base, cmd.iov->len, cmd.key };
	must(CALL(domain, FIDFD_MR_CREATE, fidfd_mr_create,
		  .access = FIDFD_MR_REMOTE_READ, .key = FLOW_DIRECTORY_KEY,
		  .iov_count = 1,
		  .iov[0] = { PTR(&flow->region), sizeof(flow->region) }));
}

void flow_open_on(struct flow *flow, const struct raw_node *node, bool rdm,
		  uint64_t seed)
{
	*flow = (struct flow){
		.node = *node,
		.transport = run_transport(),
		.rdm = rdm,
		.pep = -1,
		.ep = -1,
		.memory = buffer_alloc(MEMORY),
		.random = seed,
		.max_len = FLOW_USUAL_LEN,
	};
	flow->eq = eq_open(flow->node.fabric);
	/* Shorter than what can be outstanding, so that the backlog is used. */
	flow->cq = must(CALL(flow->node.domain, FIDFD_CQ_CREATE,
			     fidfd_cq_create, .entries = FLOW_SLOTS));
	flow_open_region(flow);
	for (int i = 0; i < FLOW_SLOTS; i++) {
		flow->tx[i].buf = flow->memory + (FLOW_SLOTS + i) * AREA;
		flow->rx[i].buf = flow->memory + (2 * FLOW_SLOTS + i) * AREA;
	}
	if (rdm)
		flow_open_rdm(flow);
}

void flow_open(struct flow *flow, const char *ipv4, bool rdm, uint64_t seed)
{
	struct raw_node node;

	raw_node_open_at(&node, ipv4);
	flow_open_on(flow, &node, rdm, seed);
}

void flow_listen(struct flow *flow)
{
	if (!flow->rdm)
		flow->pep = pep_listen(&flow->node, flow->eq, &flow->name);
}

/* Does nothing for a MSG flow that listens. */
void flow_connect(struct flow *flow, const struct fidfd_addr *peer)
{
	int64_t index;

	if (flow->rdm) {
		CHECK_EQ(1, CALL(flow->node.domain, FIDFD_AV_INSERT,
				 fidfd_av_io, .av = flow->av, .count = 1,
				 .addrs = PTR(peer), .indices = PTR(&index)));
		flow->up = true;
	} else if (flow->pep < 0 && flow_make_ep(flow, -1, 0)) {
		flow->linked = flow_called(flow,
					   CALL(flow->ep, FIDFD_EP_CONNECT,
						fidfd_cm, .addr = *peer),
					   "connecting");
	}
}

static void flow_event(struct flow *flow, const struct fidfd_event *event)
{
	if (event->type == FIDFD_EVENT_CONNREQ && event->error) {
		flow_fail(flow, event->error, "listening");
	} else if (event->type == FIDFD_EVENT_CONNREQ) {
		if (flow->ep < 0 && flow_make_ep(flow, flow->pep, event->value))
			flow->linked = flow_called(
				flow, CALL(flow->ep, FIDFD_EP_ACCEPT, fidfd_cm),
				"accepting");
	} else if (event->type == FIDFD_EVENT_CONNECTED && !event->error) {
		CHECK(flow->linked && !flow->up);
		flow->up = !flow->error;
	} else {
		CHECK(flow->linked);
		flow->linked = false;
		if (flow->stays && !event->error && !event->value)
			return;
		flow_fail(flow,
			  event->error	       ?:
				  event->value ?:
						 ESHUTDOWN,
			  "the connection");
	}
}

static bool flow_post(struct flow *flow, struct flow_slot *slot,
		      struct fidfd_op *op)
{
	long result;

	op->context = flow->contexts + 1;
	result = post(flow->ep, op, 1);
	if (result == -EAGAIN || !flow_called(flow, result, "posting"))
		return false;
	slot->context = ++flow->contexts;
	return true;
}

/* A message's data has its number and length; its bytes follow from that. */
static void flow_transmit(struct flow *flow, struct flow_slot *slot,
			  enum flow_op what, uint32_t len)
{
	static const uint64_t one = 1;
	uint64_t area = flow->peer_region.addr + (slot - flow->tx) * AREA;
	struct fidfd_op_extra extra = {
		.remote_count = 1,
		.remote[0] = { area + sizeof(one), len, flow->peer_region.key },
	};
	struct fidfd_op op = {
		.buf = { PTR(slot->buf), len },
		.extra = PTR(&extra),
	};

	if (what >= FLOW_WRITE && !flow->peer_region.len)
		what = FLOW_LOOK_UP;
	switch (what) {
	case FLOW_LOOK_UP:
		op.opcode = FIDFD_OP_READ;
		op.buf.len = sizeof(flow->peer_region);
		extra.remote[0] = (struct fidfd_rma_iov){ 0, op.buf.len,
							  FLOW_DIRECTORY_KEY };
		break;
	case FLOW_INJECT:
		op.flags = FIDFD_OP_INJECT;
		op.buf.len = len % (4 * KiB);
		/* fall through */
	case FLOW_SEND:
		op.flags |= FIDFD_OP_DATA;
		op.data = flow->sent << 32 | op.buf.len;
		pattern_fill(slot->buf, op.buf.len, op.data);
		break;
	case FLOW_WRITE:
		op.opcode = FIDFD_OP_WRITE;
		slot->number = random_next(&flow->random);
		pattern_fill(slot->buf, len, slot->number);
		break;
	case FLOW_READ:
		op.opcode = FIDFD_OP_READ;
		memset(slot->buf, 0, len);
		break;
	case FLOW_ADD:
		op.opcode = FIDFD_OP_FETCH_ATOMIC;
		op.buf = (struct fidfd_iov){ PTR(&one), sizeof(one) };
		extra.remote[0].addr = area;
		extra.remote[0].len = sizeof(one);
		extra.atomic_type = FIDFD_UINT64;
		extra.atomic_op = FIDFD_ATOMIC_SUM;
		extra.result_count = 1;
		extra.result[0].addr = PTR(slot->buf);
		extra.result[0].len = sizeof(one);
		break;
	}
	slot->op = what;
	slot->len = op.buf.len;
	if (flow_post(flow, slot, &op))
		flow->sent += op.opcode == FIDFD_OP_SEND;
}

static struct flow_slot *find_slot(struct flow_slot *slots, uint64_t context)
{
	for (int i = 0; i < FLOW_SLOTS; i++)
		if (slots[i].context == context)
			return &slots[i];
	return NULL;
}

void flow_start(struct flow *flow, enum flow_op op, uint32_t len)
{
	struct flow_slot *slot = find_slot(flow->tx, 0);

	CHECK(slot);
	flow_transmit(flow, slot, op, len);
}

bool flow_inject(struct flow *flow, uint32_t len)
{
	uint8_t buf[4 * KiB];
	struct fidfd_op op = {
		.flags = FIDFD_OP_INJECT | FIDFD_OP_SILENT | FIDFD_OP_DATA,
		.buf = { PTR(buf), len },
		.data = flow->sent << 32 | len,
	};
	long result;

	pattern_fill(buf, len, op.data);
	result = post(flow->ep, &op, 1);
	flow->sent += result == 1;
	return result != -EAGAIN && flow_called(flow, result, "injecting");
}

uint64_t flow_counter(const struct flow *flow, int slot)
{
	return *(const uint64_t *)(flow->memory + slot * AREA);
}

static void flow_transmitted(struct flow *flow, struct flow_slot *slot)
{
	flow->bytes += slot->len;
	if (slot->op == FLOW_ADD)
		CHECK_EQ(slot->adds++, *(uint64_t *)slot->buf);
	else if (slot->op == FLOW_LOOK_UP)
		memcpy(&flow->peer_region, slot->buf, slot->len);
	else if (slot->op == FLOW_READ)
		CHECK(pattern_matches(slot->buf, slot->len, slot->number));
	else if (slot->op == FLOW_WRITE && flow->up)
		flow_transmit(flow, slot, FLOW_READ, slot->len);
}

static void flow_received(struct flow *flow, const struct flow_slot *slot,
			  const struct fidfd_cqe *cqe)
{
	/* A failed send leaves a gap, and so do receives that were cancelled. */
	uint64_t cancelled = flow->error ? FLOW_SLOTS - 1 : 0;

	if (flow->may_fail)
		CHECK((cqe->data >> 32) + cancelled >= slot->number);
	else
		CHECK_EQ(slot->number, cqe->data >> 32);
	CHECK_EQ((uint32_t)cqe->data, cqe->len);
	CHECK(pattern_matches(slot->buf, cqe->len, cqe->data));
	flow->received++;
}

static void flow_complete(struct flow *flow, const struct fidfd_cqe *cqe)
{
	bool rx = cqe->flags & FIDFD_CQE_RECV;
	struct flow_slot *slot;

	slot = find_slot(rx ? flow->rx : flow->tx, cqe->context);
	if (!slot || !cqe->context)
		FAIL("operation %llu is not outstanding", cqe->context);
	slot->context = 0;
	flow->failed += !!cqe->error;
	flow->done += !cqe->error;
	if (cqe->error == ECANCELED && rx && flow->stays)
		return;
	/* A direct write fails with its path, and the flow goes on. */
	if (cqe->error == EIO && !rx && slot->op == FLOW_WRITE &&
	    pins_regions() && !flow->may_fail)
		return;
	if (cqe->error)
		flow_fail(flow, cqe->error, rx ? "a receive" : "a transmit");
	else if (rx)
		flow_received(flow, slot, cqe);
	else
		flow_transmitted(flow, slot);
}

static void flow_refill(struct flow *flow)
{
	for (int i = 0; i < FLOW_SLOTS && flow->up; i++) {
		struct flow_slot *slot = &flow->rx[i];
		struct fidfd_op op = {
			.opcode = FIDFD_OP_RECV,
			.buf = { PTR(slot->buf), FLOW_MAX_LEN },
		};

		if (!slot->context && flow_post(flow, slot, &op))
			slot->number = flow->posted++;
	}
	for (int i = 0; i < FLOW_SLOTS; i++) {
		uint64_t *random = &flow->random;
		uint32_t most = flow->max_len >> 3 * random_below(random, 3);

		if (flow->up && flow->bytes < flow->goal &&
		    !flow->tx[i].context)
			flow_transmit(flow, &flow->tx[i],
				      random_below(random, FLOW_READ),
				      random_below(random, most + 1));
	}
}

static void flow_read_cq(struct flow *flow)
{
	struct fidfd_cqe cqes[2 * FLOW_SLOTS];
	long len = read_now(flow->cq, cqes, sizeof(cqes));

	if (len != -EAGAIN)
		flow_called(flow, len, "reading the CQ");
	for (int i = 0; i < len / (long)sizeof(*cqes); i++)
		flow_complete(flow, &cqes[i]);
}

void flows_step(struct flow *flows, int count, int timeout_ms)
{
	struct pollfd fds[2 * count];
	struct event event;

	for (int i = 0; i < count; i++) {
		flow_refill(&flows[i]);
		fds[2 * i] = (struct pollfd){ flows[i].eq, POLLIN, 0 };
		fds[2 * i + 1] = (struct pollfd){ flows[i].cq, POLLIN, 0 };
	}
	CHECK(TEMP_FAILURE_RETRY(poll(fds, 2 * count, timeout_ms)) >= 0);
	for (int i = 0; i < count; i++) {
		if (fds[2 * i].revents) {
			must(read_now(flows[i].eq, &event, sizeof(event)));
			flow_event(&flows[i], &event.head);
		}
		if (fds[2 * i + 1].revents)
			flow_read_cq(&flows[i]);
	}
}

static bool any_slot_used(const struct flow_slot *slots)
{
	for (int i = 0; i < FLOW_SLOTS; i++)
		if (slots[i].context)
			return true;
	return false;
}

bool flow_busy(const struct flow *flow)
{
	return any_slot_used(flow->tx);
}

void flows_settle(struct flow *flows, int count)
{
	for (int i = 0; i < count; i++)
		flows[i].goal = 0;
	for (int i = 0; i < count; i++)
		FLOWS_UNTIL(flows, count, !flow_busy(&flows[i]));
}

/* A receive that has been matched cannot be cancelled, but it must end. */
static void flow_end_receives(struct flow *flow)
{
	for (int i = 0; i < FLOW_SLOTS; i++)
		if (flow->rx[i].context)
			CALL(flow->ep, FIDFD_EP_CANCEL, fidfd_cancel,
			     .context = flow->rx[i].context);
	FLOWS_UNTIL(flow, 1, !any_slot_used(flow->rx));
}

void flow_close(struct flow *flow)
{
	struct fidfd_cqe cqe;

	flow->may_fail = true;
	flow_fail(flow, ECANCELED, "closing");
	flows_settle(flow, 1);
	flow_end_receives(flow);
	CHECK_EQ(flow->contexts, flow->done + flow->failed);
	if (flow->ep >= 0) {
		check_transport(flow->ep, flow->transport);
		must(plain(flow->ep, FIDFD_CLOSE));
	}
	CHECK(read_now(flow->cq, &cqe, sizeof(cqe)) < 0);

	close(flow->ep);
	close(flow->pep);
	close(flow->cq);
	close(flow->eq);
	close(flow->node.domain);
	close(flow->node.fabric);
	buffer_free(flow->memory, MEMORY);
}

void duo_open(struct flow duo[2], const char *ipv4, bool rdm, uint64_t seed)
{
	flow_open(&duo[0], ipv4, rdm, 2 * seed);
	flow_open(&duo[1], ipv4, rdm, 2 * seed + 1);
}

void duo_connect(struct flow duo[2])
{
	flow_listen(&duo[0]);
	flow_connect(&duo[0], &duo[1].name);
	flow_connect(&duo[1], &duo[0].name);
}

static uint64_t flow_arrived(const struct flow *flow)
{
	uint64_t arrived = flow->posted;

	for (int i = 0; i < FLOW_SLOTS; i++)
		arrived -= !!flow->rx[i].context;
	return arrived;
}

void duo_exchange(struct flow duo[2], uint64_t bytes)
{
	for (int i = 0; i < 2; i++)
		duo[i].goal = duo[i].bytes + bytes;
	for (int i = 0; i < 2; i++)
		FLOWS_UNTIL(duo, 2, duo[i].bytes >= duo[i].goal);
	flows_settle(duo, 2);
	for (int i = 0; i < 2; i++)
		FLOWS_UNTIL(duo, 2, flow_arrived(&duo[i]) == duo[!i].sent);
}

void duo_close(struct flow duo[2])
{
	duo[0].may_fail = true;
	duo[1].may_fail = true;
	flow_close(&duo[0]);
	flow_close(&duo[1]);
}

static _Noreturn void bystander_main(struct child *child)
{
	struct flow duos[2][2];
	char stop = 0, device[16];
	long long packets;

	snprintf(device, sizeof(device), "%s0", test_env("DRIVER"));
	packets = device_packets(device);
	CHECK(!seteuid(BYSTANDER_UID) && !prctl(PR_SET_PDEATHSIG, SIGKILL));
	for (int rdm = 0; rdm < 2; rdm++) {
		duo_open(duos[rdm], test_env("ADDR"), rdm, random_seed());
		duos[rdm][0].max_len = 32 * KiB;
		duos[rdm][1].max_len = 4 * KiB;
		duo_connect(duos[rdm]);
	}
	while (!stop) {
		bool asked =
			poll_fd(child->fd, POLLIN, 1500 + 400 * slowdown());

		duo_exchange(duos[0], 1);
		duo_exchange(duos[1], 1);
		if (asked) {
			child_recv(child, &stop, 1);
			child_send(child, &stop, 1);
		}
	}
	for (int i = 0; i < 4; i++)
		check_transport(duos[i / 2][i % 2].ep, run_transport());
	if (uses_device())
		check_packets_since(device, packets);
	printf("# %llu operations went through beside it, intact\n",
	       0ULL + duos[0][0].done + duos[0][1].done + duos[1][0].done +
		       duos[1][1].done);
	fflush(stdout);
	child_exit();
}

void bystander_start(struct child *child)
{
	fflush(stdout);
	if (child_fork(child))
		bystander_main(child);
	bystander_check(child);
}

void bystander_check(struct child *child)
{
	child_barrier(child);
}

void bystander_stop(struct child *child)
{
	char stop = 1;

	child_send(child, &stop, 1);
	child_recv(child, &stop, 1);
	child_reap(child);
}
