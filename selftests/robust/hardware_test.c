// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A hardware error reaches the completion, the event, the tracepoint, the monitor
 * and the log. Each test has a new device, and so its own share of the log.
 */
#include <fcntl.h>

#include "guest.h"
#include "rogue.h"

#define NO_NAK "this rxe answers a READ with a bad key by silence"
#define TRACING "/sys/kernel/tracing/"
#define TRACE_SWITCH TRACING "events/fidfd/fidfd_hw_error/enable"
#define LOG_PREFIX SCRATCH_DEVICE ": fidfd: "
#define LOG_BURST 10
#define LEN (64 * KiB)

static struct rogue rogue;
static char line[2048];

static bool is_rxe(void)
{
	return !strcmp(test_env("DRIVER"), "rxe");
}

static int log_open(void)
{
	int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	CHECK(log >= 0 && lseek(log, 0, SEEK_END) >= 0);
	return log;
}

/* How many new lines are the module's about the device, and have @text. */
static int log_count(int log, const char *text)
{
	int count = 0;
	ssize_t len;

	while ((len = read(log, line, sizeof(line) - 1)) > 0) {
		line[len] = '\0';
		count += strstr(line, LOG_PREFIX) && strstr(line, text);
	}
	CHECK_EQ(EAGAIN, errno);
	return count;
}

/* Recording names would patch the running scheduler, which QEMU can get wrong. */
static void trace_start(void)
{
	file_write(TRACING "options/record-cmd", "0");
	CHECK_EQ(0, shell(": >" TRACING "trace"));
	file_write(TRACE_SWITCH, "1");
}

/* Ends the tracing, and counts the events that have @text. */
static int trace_count(const char *text)
{
	FILE *trace = fopen(TRACING "trace", "re");
	int count = 0;

	CHECK(trace);
	file_write(TRACE_SWITCH, "0");
	file_write(TRACING "options/record-cmd", "1");
	while (fgets(line, sizeof(line), trace))
		count += strstr(line, "fidfd_hw_error:") && strstr(line, text);
	fclose(trace);
	return count;
}

static FILE *monitor_start(const char *options)
{
	FILE *monitor;

	snprintf(line, sizeof(line), "fidfd monitor -d %s %s 2>&1",
		 SCRATCH_DEVICE, options);
	monitor = popen(line, "re");
	CHECK(monitor && fgets(line, sizeof(line), monitor));
	CHECK(strstr(line, "waiting for events"));
	return monitor;
}

static void monitor_expect(FILE *monitor, const char *event, const char *text)
{
	CHECK(fgets(line, sizeof(line), monitor));
	if (!strstr(line, event) || !strstr(line, text))
		FAIL("expected %s and %s in %s", event, text, line);
}

static void meet_rogue(struct flow *flow)
{
	flow_open(flow, SCRATCH_ADDR, false, 1);
	flow_listen(flow);
	rogue_connect(&rogue, flow);
	flows_step(flow, 1, 0); /* which posts its receives */
}

/* The rogue announces a large message, under a key that it does not have. */
static void send_bad_rkey(void)
{
	struct fidfd_wire_rts rts = { PTR(rogue.memory->addr),
				      rogue.memory->rkey ^ 1, LEN };
	struct fidfd_rec_op *op;
	struct frame frame;

	CHECK(rogue_begin(&rogue, &frame, patience_ms()));
	op = frame_add(&frame, FIDFD_REC_SEND,
		       FIDFD_REC_F_ANSWER | FIDFD_REC_F_RTS, 0,
		       sizeof(*op) + sizeof(rts));
	op->size = LEN;
	memcpy(op + 1, &rts, sizeof(rts));
	rogue_send(&rogue, &frame);
}

static struct fidfd_event await_shutdown(struct flow *flow)
{
	struct event event;

	eq_next(flow->eq, &event);
	CHECK_EQ(FIDFD_EVENT_SHUTDOWN, event.head.type);
	return event.head;
}

static struct fidfd_cqe next_completion(struct flow *flow)
{
	struct fidfd_cqe cqe;

	CHECK_EQ(0, wait_for(flow->cq, 1, patience_ms()));
	CHECK_EQ(sizeof(cqe), read_now(flow->cq, &cqe, sizeof(cqe)));
	return cqe;
}

static void expect_hw(struct fidfd_hw_error hw, int source, int code)
{
	CHECK_EQ(source, hw.source);
	CHECK_EQ(code, hw.code);
}

TEST_F_IF(is_rxe(), guest, a_protection_error_is_told_everywhere)
{
	const char *words = "remote access error (status 10, vendor_err 0x0)";
	FILE *text, *json;
	struct fidfd_event end;
	struct flow flow;
	int log;

	if (has_old_rxe())
		SKIP(return, NO_NAK);
	scratch_link_add();
	log = log_open();
	meet_rogue(&flow);
	text = monitor_start("-n 2");
	json = monitor_start("-j -n 2");
	send_bad_rkey();

	end = await_shutdown(&flow);
	ASSERT_EQ(EIO, end.value);
	expect_hw(end.hw, FIDFD_HW_COMPLETION, IBV_WC_REM_ACCESS_ERR);
	for (int i = 0; i < FLOW_SLOTS; i++) {
		struct fidfd_cqe cqe = next_completion(&flow);

		EXPECT_EQ(i ? ECANCELED : EIO, cqe.error);
		expect_hw(fidfd_cqe_hw_error(&cqe), FIDFD_HW_COMPLETION,
			  IBV_WC_REM_ACCESS_ERR);
	}
	EXPECT_EQ(1, log_count(log, words));
	monitor_expect(text, " disconnected ", words);
	monitor_expect(text, " op-failed recv", words);
	monitor_expect(
		json, words,
		"\"hw_source\":\"completion\",\"hw_code\":10,\"hw_detail\":0,");
	monitor_expect(json, "\"op-failed\"", words);
	EXPECT_EQ(0, pclose(text));
	EXPECT_EQ(0, pclose(json));
}

TEST_F_IF(is_rxe(), guest, a_peer_can_fill_neither_the_log_nor_a_ports_share)
{
	const int errors = LOG_BURST + 2;
	struct flow flow;
	int log;

	if (has_old_rxe())
		SKIP(return, NO_NAK);
	scratch_link_add();
	log = log_open();
	trace_start();
	for (int i = 0; i < errors; i++) {
		meet_rogue(&flow);
		send_bad_rkey();
		ASSERT_EQ(EIO, await_shutdown(&flow).value);
		rogue_disconnect(&rogue);
		flow_close(&flow);
	}
	EXPECT_EQ(errors, trace_count("source=completion code=10 detail=0x0"));
	EXPECT_EQ(LOG_BURST, log_count(log, ""));

	ASSERT_EQ(0, shell("ip link set %s down", SCRATCH_NETDEV));
	WAIT_UNTIL(log_count(log, "port error"));
}

static struct fidfd_wire_rts offered;

static void note_rts(struct rogue *rogue, const struct fidfd_rec *rec)
{
	if (rec->type == FIDFD_REC_SEND && (rec->flags & FIDFD_REC_F_RTS))
		memcpy(&offered, (void *)rec + rec->len - sizeof(offered),
		       sizeof(offered));
}

/* rxe raises no event for this, and only flushes the QP. */
TEST_F_IF(!is_rxe(), guest, a_write_to_a_chunk_for_reading_raises_an_event)
{
	struct fidfd_cqe cqe;
	struct flow flow;
	int log;

	scratch_link_add();
	log = log_open();
	meet_rogue(&flow);
	rogue.received = note_rts;
	flow_start(&flow, FLOW_SEND, LEN);
	while (!offered.len)
		ASSERT_TRUE(rogue_poll(&rogue, patience_ms()));
	rogue_rdma(&rogue, IBV_WR_RDMA_WRITE, &offered, 1);

	cqe = next_completion(&flow);
	ASSERT_EQ(EIO, cqe.error);
	expect_hw(fidfd_cqe_hw_error(&cqe), FIDFD_HW_ASYNC,
		  IBV_EVENT_QP_ACCESS_ERR);
	EXPECT_EQ(1, log_count(log, "QP access error (event 3)"));
}

TEST_F(guest, a_flush_and_a_refusal_are_no_hardware_errors)
{
	struct fidfd_addr name;
	struct fidfd_event end;
	struct event refusal;
	struct flow flow;
	int log;

	scratch_link_add();
	log = log_open();
	trace_start();
	meet_rogue(&flow);
	rogue_disconnect(&rogue);
	end = await_shutdown(&flow);
	EXPECT_EQ(ECONNRESET, end.value);
	expect_hw(end.hw, FIDFD_HW_NONE, 0);
	name = flow.name;
	must(plain(flow.pep, FIDFD_CLOSE));

	flow_open(&flow, SCRATCH_ADDR, false, 1);
	flow_connect(&flow, &name);
	eq_next(flow.eq, &refusal);
	EXPECT_EQ(ECONNREFUSED, refusal.head.error);
	expect_hw(refusal.head.hw, FIDFD_HW_NONE, 0);
	EXPECT_EQ(0, trace_count(""));
	EXPECT_EQ(0, log_count(log, ""));
}

TEST_F(guest, a_port_that_goes_down_is_told_once)
{
	const char *words = "port error (event 10, port 1)";
	FILE *monitor;
	int log;

	scratch_link_add();
	log = log_open();
	trace_start();
	monitor = monitor_start("-n 1");
	ASSERT_EQ(0, shell("ip link set %s down", SCRATCH_NETDEV));
	monitor_expect(monitor, SCRATCH_DEVICE " hardware-error", words);
	EXPECT_EQ(0, pclose(monitor));
	EXPECT_EQ(1, trace_count("ep=0 peer=[::]:0 source=async code=10"));
	EXPECT_EQ(1, log_count(log, words));
}

/* Only a module that is built with FIDFD_DEBUG=1 can mimic such a device. */
TEST_F_IF(!access(PARAMETERS "key_pages", W_OK), guest,
	  the_log_and_the_doctor_say_why_a_device_is_ignored)
{
	unsigned int pages = swap_parameter("key_pages", 0);
	int log = log_open();

	scratch_link_add();
	swap_parameter("key_pages", pages);
	EXPECT_EQ(1, log_count(log, "it lacks fast memory registration"));
	EXPECT_EQ(0, shell("FI_PROVIDER=udp fidfd doctor -d %s | grep -q '%s'",
			   SCRATCH_DEVICE,
			   SCRATCH_DEVICE " lacks fast memory registration"));
}

TEST_HARNESS_MAIN
