// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion queues: formats, error entries and blocking reads. */
#include <linux/fidfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include "pair.h"

#define FILLER 0xa5

MSG_FIXTURE(cq);

/* Waits for @count entries without consuming any. */
static void await_entries(struct fid_cq *cq, int count)
{
	struct fidfd_wait wait = { .size = sizeof(wait),
				   .timeout_ns = patience_ms() * 1000000LL,
				   .threshold = count };

	CHECK(!ioctl(fd_of(&cq->fid), FIDFD_WAIT, &wait));
}

/* Receive i takes a message of i bytes with data i, at in + i. */
static void fill(struct node *to, struct node *from, char *in, int count)
{
	for (int i = 1; i <= count; i++) {
		post_recv(to, in + i, count, CTX(i));
		CHECK_EQ(0, fi_injectdata(from->ep, in, i, i, from->peer));
	}
	await_entries(to->rx_cq, count);
}

static void check_format(enum fi_cq_format format, size_t size)
{
	char in[8] = {}, entries[4 * sizeof(struct fi_cq_tagged_entry)];
	struct node a, b;

	node_init(&a, FI_EP_MSG, FI_MSG);
	node_init(&b, FI_EP_MSG, FI_MSG);
	a.rx_attr.format = format;
	node_pair(&a, &b);
	fill(&a, &b, in, 3);

	memset(entries, FILLER, sizeof(entries));
	CHECK_EQ(3, fi_cq_read(a.rx_cq, entries, 4));
	for (int i = 1; i <= 3; i++) {
		const struct fi_cq_tagged_entry expected = {
			.op_context = CTX(i),
			.flags = FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA,
			.len = i,
			.buf = in + i,
			.data = i,
		};

		CHECK(!memcmp(entries + (i - 1) * size, &expected, size));
	}
	CHECK(all_bytes_are(entries + 3 * size, sizeof(entries) - 3 * size,
			    FILLER));
	expect_traffic(&a);
	node_close(&a);
	node_close(&b);
}

TEST(each_format_is_a_prefix_of_the_next)
{
	check_format(FI_CQ_FORMAT_UNSPEC, sizeof(struct fi_cq_entry));
	check_format(FI_CQ_FORMAT_CONTEXT, sizeof(struct fi_cq_entry));
	check_format(FI_CQ_FORMAT_MSG, sizeof(struct fi_cq_msg_entry));
	check_format(FI_CQ_FORMAT_DATA, sizeof(struct fi_cq_data_entry));
	check_format(FI_CQ_FORMAT_TAGGED, sizeof(struct fi_cq_tagged_entry));
}

TEST_F(cq, bad_attributes_are_refused)
{
	struct fi_cq_attr bad[] = {
		{ .format = 100 },
		{ .wait_obj = 100 },
		{ .wait_obj = FI_WAIT_SET },
		{ .flags = FI_MULTICAST },
	};

	node_open(&self->a);
	for (int i = 0; i < ARRAY_SIZE(bad); i++) {
		struct fid_cq *cq = NULL;

		ASSERT_EQ(-FI_EINVAL,
			  fi_cq_open(self->a.domain, &bad[i], &cq, NULL))
		TH_LOG("case %d", i);
		ASSERT_NULL(cq);
	}
}

TEST_F(cq, works_without_a_wait_object)
{
	struct fi_cq_tagged_entry entry;
	struct node *a = &self->a;
	int fd;

	a->rx_attr.wait_obj = FI_WAIT_NONE;
	node_pair(a, &self->b);
	ASSERT_EQ(-FI_ENODATA, fi_control(&a->rx_cq->fid, FI_GETWAIT, &fd));
	post_recv(a, NULL, 0, CTX(1));
	post_send(&self->b, NULL, 0, CTX(2));
	WAIT_UNTIL(fi_cq_read(a->rx_cq, &entry, 1) == 1);
	ASSERT_EQ(CTX(1), entry.op_context);
}

TEST_F(cq, unspecified_wait_object_is_an_fd)
{
	enum fi_wait_obj kind;
	struct fid *fid;
	char in[4] = {};
	int fd;

	self->a.rx_attr.wait_obj = FI_WAIT_UNSPEC;
	node_pair(&self->a, &self->b);
	fid = &self->a.rx_cq->fid;
	ASSERT_EQ(0, fi_control(fid, FI_GETWAITOBJ, &kind));
	ASSERT_EQ(FI_WAIT_FD, kind);
	ASSERT_EQ(0, fi_control(fid, FI_GETWAIT, &fd));
	ASSERT_EQ(0, poll_fd(fd, POLLIN, 0));
	fill(&self->a, &self->b, in, 1);
	ASSERT_EQ(POLLIN, poll_fd(fd, POLLIN, 0));
}

TEST_F(cq, read_takes_no_more_than_asked)
{
	struct fi_cq_tagged_entry entries[8];
	struct fid_cq *cq;
	fi_addr_t source;
	char in[16] = {};

	node_pair(&self->a, &self->b);
	cq = self->a.rx_cq;
	fill(&self->a, &self->b, in, 5);
	ASSERT_EQ(0, fi_cq_read(cq, NULL, 0));
	ASSERT_EQ(2, fi_cq_read(cq, entries, 2));
	ASSERT_EQ(1, fi_cq_readfrom(cq, entries + 2, 1, &source));
	ASSERT_EQ(FI_ADDR_NOTAVAIL, source);
	ASSERT_EQ(2, fi_cq_read(cq, entries + 3, 5));
	ASSERT_EQ(-FI_EAGAIN, fi_cq_read(cq, entries, 1));
	for (int i = 0; i < 5; i++)
		ASSERT_EQ(CTX(i + 1), entries[i].op_context);
}

TEST_F(cq, error_keeps_its_place_among_successes)
{
	struct fi_cq_tagged_entry entries[4];
	struct fi_cq_err_entry error = {};
	struct node *a = &self->a;
	char in[2], text[64];

	node_pair(a, &self->b);
	for (int i = 1; i <= 3; i++) {
		post_recv(a, in, i == 2 ? 1 : 2, CTX(i));
		ASSERT_EQ(0,
			  send_flags(&self->b, "ab", 2, in, FI_MATCH_COMPLETE));
		expect_done(self->b.tx_cq, in);
	}
	ASSERT_EQ(-FI_EAGAIN, fi_cq_readerr(a->rx_cq, &error, 0));
	ASSERT_EQ(1, fi_cq_read(a->rx_cq, entries, 4));
	ASSERT_EQ(-FI_EAVAIL, fi_cq_read(a->rx_cq, entries, 4));
	ASSERT_EQ(-FI_EAVAIL, fi_cq_sread(a->rx_cq, entries, 4, NULL, -1));
	ASSERT_EQ(1, fi_cq_readerr(a->rx_cq, &error, 0));
	ASSERT_EQ(CTX(2), error.op_context);
	ASSERT_EQ(FI_ETRUNC, error.err);
	ASSERT_EQ(0, error.err_data_size);
	ASSERT_NE(0, *fi_cq_strerror(a->rx_cq, error.prov_errno, error.err_data,
				     text, sizeof(text)));
	expect_done(a->rx_cq, CTX(3));
}

TEST_F(cq, entries_outlive_their_endpoint)
{
	char in[8] = {};

	node_pair(&self->a, &self->b);
	fill(&self->a, &self->b, in, 3);
	expect_traffic(&self->a);
	node_close_ep(&self->a);
	expect_done(self->a.rx_cq, CTX(1));
	/* Close discards the other two. */
}

/* Any system call, that of a failed check too, ends the child with SIGSYS. */
TEST_F(cq, reading_entries_makes_no_system_call)
{
	struct fi_cq_tagged_entry entry;
	struct node *a = &self->a;
	struct fi_eq_entry event;
	struct child child;
	char in[64] = {};
	struct fid *fid;
	uint32_t type;

	if (!child_fork(&child)) {
		child_reap(&child);
		return;
	}
	node_pair(a, &self->b);
	fill(a, &self->b, in, 32);
	expect_traffic(a);
	fid = &a->rx_cq->fid;

	forbid_system_calls();
	for (int i = 1; i <= 32; i++) {
		CHECK_EQ(-FI_EAGAIN, fi_trywait(a->fabric, &fid, 1));
		CHECK_EQ(1, i % 2 ? fi_cq_read(a->rx_cq, &entry, 1) :
				    fi_cq_sread(a->rx_cq, &entry, 1, NULL, -1));
		CHECK(entry.op_context == CTX(i));
	}
	CHECK_EQ(0, fi_trywait(a->fabric, &fid, 1));
	CHECK_EQ(-FI_EAGAIN,
		 fi_eq_read(a->eq, &type, &event, sizeof(event), 0));
	child_exit();
}

static void expect_whole_timeout(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry;
	int64_t start = now_ms();

	CHECK_EQ(-FI_EAGAIN, fi_cq_sread(cq, &entry, 1, NULL, 500));
	CHECK(now_ms() - start >= 500);
}

TEST_F(cq, sread_waits_for_the_whole_timeout)
{
	node_pair(&self->a, &self->b);
	expect_transfer(&self->a, &self->b, SMALL);
	expect_whole_timeout(self->a.tx_cq);
	expect_whole_timeout(self->b.rx_cq);
}

/* A thread that sleeps in fi_cq_sread() with no time-out. */
struct reader {
	struct fid_cq *cq;
	pthread_t thread;
	pid_t tid;
	ssize_t result;
};

static void *reader_run(void *arg)
{
	struct fi_cq_tagged_entry entry;
	struct reader *reader = arg;

	__atomic_store_n(&reader->tid, gettid(), __ATOMIC_RELAXED);
	reader->result = fi_cq_sread(reader->cq, &entry, 1, NULL, -1);
	return NULL;
}

static void reader_start(struct reader *reader, struct fid_cq *cq)
{
	*reader = (struct reader){ .cq = cq };
	CHECK_EQ(0, pthread_create(&reader->thread, NULL, reader_run, reader));
	WAIT_UNTIL(__atomic_load_n(&reader->tid, __ATOMIC_RELAXED));
	wait_until_asleep(reader->tid);
}

static ssize_t reader_result(struct reader *reader)
{
	CHECK_EQ(0, pthread_join(reader->thread, NULL));
	return reader->result;
}

TEST_F(cq, cq_signal_ends_every_sread_and_no_later_one)
{
	struct reader readers[2];

	node_open(&self->a);
	reader_start(&readers[0], self->a.rx_cq);
	reader_start(&readers[1], self->a.rx_cq);
	ASSERT_EQ(0, fi_cq_signal(self->a.rx_cq));
	ASSERT_EQ(-FI_EAGAIN, reader_result(&readers[0]));
	ASSERT_EQ(-FI_EAGAIN, reader_result(&readers[1]));
	expect_whole_timeout(self->a.rx_cq);
}

TEST_F(cq, cq_signal_is_remembered_once)
{
	struct fi_cq_tagged_entry entry;
	struct fid_cq *cq;

	node_open(&self->a);
	cq = self->a.rx_cq;
	ASSERT_EQ(0, fi_cq_signal(cq));
	ASSERT_EQ(0, poll_fd(fd_of(&cq->fid), POLLIN, 0));
	ASSERT_EQ(-FI_EAGAIN, fi_cq_sread(cq, &entry, 1, NULL, -1));
	expect_whole_timeout(cq);
}

static void do_nothing(int signal)
{
}

TEST_F(cq, posix_signal_ends_sread)
{
	struct reader reader;

	/* This asks for SA_RESTART, which must not apply. */
	signal(SIGUSR1, do_nothing);
	node_open(&self->a);
	reader_start(&reader, self->a.rx_cq);
	ASSERT_EQ(0, pthread_kill(reader.thread, SIGUSR1));
	ASSERT_EQ(-FI_EAGAIN, reader_result(&reader));
}

TEST_F(cq, reader_that_loses_an_entry_to_another_keeps_waiting)
{
	struct reader readers[2];

	node_pair(&self->a, &self->b);
	reader_start(&readers[0], self->a.rx_cq);
	reader_start(&readers[1], self->a.rx_cq);
	for (int i = 1; i <= 2; i++) {
		post_recv(&self->a, NULL, 0, CTX(i));
		post_send(&self->b, NULL, 0, CTX(i));
		sleep_ms(quiet_ms());
	}
	ASSERT_EQ(1, reader_result(&readers[0]));
	ASSERT_EQ(1, reader_result(&readers[1]));
}

TEST_F(cq, endpoint_may_close_under_a_reader)
{
	struct reader reader;

	node_pair(&self->a, &self->b);
	expect_transfer(&self->b, &self->a, SMALL);
	expect_traffic(&self->a);
	post_recv(&self->a, NULL, 0, CTX(1));
	reader_start(&reader, self->a.rx_cq);
	node_close_ep(&self->a);
	ASSERT_EQ(0, fi_cq_signal(self->a.rx_cq));
	ASSERT_EQ(-FI_EAGAIN, reader_result(&reader));
}

TEST_F(cq, threshold_gives_way_to_the_timeout)
{
	struct fi_cq_tagged_entry entries[4];
	size_t threshold = 4;
	char in[8] = {};

	self->a.rx_attr.wait_cond = FI_CQ_COND_THRESHOLD;
	node_pair(&self->a, &self->b);
	fill(&self->a, &self->b, in, 2);
	ASSERT_EQ(2, fi_cq_sread(self->a.rx_cq, entries, 4, (void *)threshold,
				 quiet_ms()));
}

TEST_HARNESS_MAIN
