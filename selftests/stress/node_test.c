// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What can befall a process or the module while traffic goes on. */
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "fabric/fusefile.h"
#include "robust/dice.h"
#include "robust/guest.h"

static struct child bystander;
static struct flow duo[2];

static unsigned long rounds(void)
{
	dice = random_seed();
	return test_size("rounds", 8);
}

static void start_load(bool rdm)
{
	duo_open(duo, test_env("ADDR"), rdm, random_next(&dice));
	duo_connect(duo);
	duo_exchange(duo, 1);
	duo[0].goal = UINT64_MAX;
	duo[1].goal = UINT64_MAX;
	flows_step(duo, 2, 0);
}

static void receive_into_file(struct child *parent, char *map, bool close_it)
{
	static char message[64 * KiB];
	size_t len = close_it ? 100 : sizeof(message);
	struct conn conn;
	struct raw_node node;

	raw_node_open(&node);
	conn_open(&conn, &node, -1, -1);
	CHECK_EQ(1, post_recv(conn.receiver, map, len, 1));
	CHECK_EQ(1, post_send(conn.sender, message, len, 1));
	child_barrier(parent);
	if (close_it)
		must(plain(conn.receiver, FIDFD_CLOSE));
	child_barrier(parent);
	pause();
}

TEST_SIZED(a_receive_buffer_on_a_file_that_never_answers)
{
	struct fusefile *file;
	struct child owner;
	char *map;

	file = fusefile_start(&map);
	file->hold = true;
	bystander_start(&bystander);
	for (unsigned long i = 0, count = rounds(); i < count && i < 16; i++) {
		int held = file->held;

		if (child_fork(&owner))
			receive_into_file(&owner, map + i * 256 * KiB, i % 2);
		WAIT_UNTIL(file->held > held);
		bystander_check(&bystander);
		child_barrier(&owner);
		child_barrier(&owner);
		child_kill(&owner);
	}
	bystander_stop(&bystander);
	WAIT_UNTIL(module_uses() <= self->uses);
}

static _Noreturn void hoard(struct child *parent, bool rdm)
{
	struct fidfd_addr peer;

	cgroup_enter();
	flow_open(duo, test_env("ADDR"), rdm, 1);
	flow_listen(duo);
	child_send(parent, &duo->name, sizeof(duo->name));
	child_recv(parent, &peer, sizeof(peer));
	flow_connect(duo, &peer);
	duo->may_fail = true;
	duo->goal = UINT64_MAX;
	FLOWS_UNTIL(duo, 1, duo->done);
	for (;;) {
		/* Kernel memory alone does not call the OOM killer at once. */
		CALL(duo->node.domain, FIDFD_CQ_CREATE, fidfd_cq_create,
		     .entries = 4096);
		pattern_alloc(64 * KiB, 1);
		flows_step(duo, 1, 0);
	}
}

TEST_SIZED(a_cgroup_runs_out_of_memory)
{
	struct fidfd_addr peer;
	struct child hoarder;
	int status;

	cgroup_create();
	file_write(CGROUP "memory.max", "8M");
	bystander_start(&bystander);
	for (unsigned long i = 0, count = rounds(); i < count; i += 3) {
		if (child_fork(&hoarder))
			hoard(&hoarder, i % 2);
		flow_open(duo, test_env("ADDR"), i % 2, 2);
		child_recv(&hoarder, &peer, sizeof(peer));
		child_send(&hoarder, &duo->name, sizeof(duo->name));
		flow_connect(duo, &peer);
		duo->may_fail = true;
		duo->goal = UINT64_MAX;
		FLOWS_UNTIL(duo, 1, duo->error);
		ASSERT_EQ(hoarder.pid, waitpid(hoarder.pid, &status, 0));
		ASSERT_EQ(SIGKILL, status);
		flow_close(duo);
		WAIT_UNTIL(cgroup_kernel_bytes() < 2 * MiB);
	}
	EXPECT_GT(file_number(CGROUP "memory.events", "oom_kill "), 0);
	bystander_stop(&bystander);
}

/* Fork shares the pages that are in flight, and exec drops the child's fds. */
TEST_SIZED(the_owner_forks_and_its_children_exec)
{
	struct child child;

	for (unsigned long i = 0, count = rounds(); i < count; i++) {
		if (i < 2)
			start_load(i);
		if (child_fork(&child)) {
			CHECK_EQ(-EPERM, post_send(duo[0].ep, NULL, 0, 1));
			CHECK_EQ(-EPERM, plain(duo[1].ep, FIDFD_CLOSE));
			memset(duo[0].memory, 0xff, MiB);
			execlp("true", "true", NULL);
			FAIL("true: %m");
		}
		duo_exchange(duo, 64 * KiB);
		child_reap(&child);
		duo[0].goal = UINT64_MAX;
		duo[1].goal = UINT64_MAX;
		flows_step(duo, 2, 0);
	}
}

static int fetch_fd(pid_t pid, int fd)
{
	int process = syscall(SYS_pidfd_open, pid, 0);
	int copy = syscall(SYS_pidfd_getfd, process, fd, 0);

	CHECK(copy >= 0);
	close(process);
	return copy;
}

/* The fds outlive the address space, which must end the domain all the same. */
TEST_SIZED(the_owner_execs_while_another_process_has_its_fds)
{
	struct fidfd_cqe cqe;
	struct child owner;
	int cq, ep;
	long len;

	for (unsigned long i = 0, count = rounds(); i < count; i += 3) {
		if (child_fork(&owner)) {
			start_load(i % 2);
			child_send(&owner, duo, sizeof(*duo));
			child_barrier(&owner);
			flows_step(duo, 2, 0);
			execlp("sleep", "sleep", "1h", NULL);
			FAIL("sleep: %m");
		}
		child_recv(&owner, duo, sizeof(*duo));
		cq = fetch_fd(owner.pid, duo->cq);
		ep = fetch_fd(owner.pid, duo->ep);
		EXPECT_EQ(-EPERM, post_send(ep, NULL, 0, 1));
		child_barrier(&owner);
		do {
			ASSERT_TRUE(poll_fd(cq, POLLIN, patience_ms()));
			len = read_now(cq, &cqe, sizeof(cqe));
		} while (len > 0 || len == -EAGAIN);
		EXPECT_EQ(-ENODEV, len);
		EXPECT_TRUE(poll_fd(ep, 0, 0) & POLLHUP);
		child_kill(&owner);
		close(cq);
		close(ep);
	}
}

/* Each unloading comes while the killed process's endpoints wind down. */
TEST_SIZED(the_module_is_reloaded)
{
	struct child user;

	for (unsigned long i = 0, count = rounds(); i < count; i++) {
		if (child_fork(&user)) {
			start_load(i % 2);
			child_barrier(&user);
			for (;;)
				flows_step(duo, 2, -1);
		}
		child_barrier(&user);
		EXPECT_EQ(-1, syscall(SYS_delete_module, "fidfd", O_NONBLOCK));
		child_kill(&user);
		WAIT_UNTIL(!syscall(SYS_delete_module, "fidfd", O_NONBLOCK));
		ASSERT_EQ(0, shell("busybox insmod \"$FIDFD_TEST_MODULE\""));
	}
}

TEST_HARNESS_MAIN
