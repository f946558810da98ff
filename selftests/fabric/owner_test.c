// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Workers act as a domain's owner: with its rights, and in its cgroups. */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "near.h"
#include "pair.h"

#define CGROUPS "/sys/fs/cgroup/"
#define JOB CGROUPS "fidfd-job/"
#define OTHER_JOB CGROUPS "fidfd-other-job/"
#define DISK "/run/fidfd-disk"

#define PAGE (4 * KiB)
#define WINDOW 16

/* The debug kernel has no NUMA, ext4 or CPU controller. */
static bool on_stock_kernel(void)
{
	return slowdown() == 1;
}

/* The target is a process in JOB, and a thread of the test writes to it. */
FIXTURE(job)
{
	struct node target, origin;
	struct child child;
	pthread_t writer;
	atomic_bool writing;
	atomic_long written;
};

typedef FIXTURE_DATA(job) job_t;

static void cgroup_delete(const char *path)
{
	if (access(path, F_OK))
		return;
	cgroup_kill(path);
	WAIT_UNTIL(!rmdir(path));
}

FIXTURE_SETUP(job)
{
	if (!in_guest())
		SKIP(return, "makes cgroups");
	if (kernel_is_before(5, 16) && !strstr(_metadata->name, "faults_") &&
	    !strstr(_metadata->name, "real_time"))
		SKIP(return, "a module cannot move a thread in cgroup v2");
	file_write(CGROUPS "cgroup.subtree_control", "+cpuset%s",
		   on_stock_kernel() ? " +cpu" : "");
	cgroup_delete(JOB);
	cgroup_delete(OTHER_JOB);
	CHECK(!mkdir(JOB, 0755));
	node_init(TARGET, FI_EP_RDM, RMA_CAPS | FI_TAGGED);
	node_init(ORIGIN, FI_EP_RDM, RMA_CAPS | FI_TAGGED);
}

static void stop_writing(job_t *self)
{
	if (atomic_exchange(&self->writing, false))
		CHECK(!pthread_join(self->writer, NULL));
}

static void disk_remove(void)
{
	if (access(DISK, F_OK))
		return;
	WAIT_UNTIL(!umount(DISK) || errno != EBUSY);
	CHECK(!rmdir(DISK) && !shell("busybox rmmod brd"));
}

FIXTURE_TEARDOWN(job)
{
	if (!in_guest())
		return;
	stop_writing(self);
	file_write(CGROUPS "cgroup.procs", "0");
	if (on_stock_kernel() && !access(JOB, F_OK))
		file_write(JOB "cpu.max", "max");
	cgroup_delete(JOB);
	cgroup_delete(OTHER_JOB);
	regions_close();
	node_close(ORIGIN);
	node_close(TARGET);
	scratch_link_delete();
	disk_remove();
}

/* Rights */

static void disk_mount(void)
{
	CHECK(!mkdir(DISK, 0755));
	CHECK(!shell("busybox modprobe brd rd_nr=1 rd_size=4096"));
	CHECK(!shell(
		"mke2fs -qt ext4 -O ^has_journal -b 4096 -m 50 /dev/ram0"));
	CHECK(!shell("busybox modprobe ext4"));
	CHECK(!mount("/dev/ram0", DISK, "ext4", 0, NULL));
	CHECK(!chmod(DISK, 0777));
}

TEST_F_IF(on_stock_kernel(), job, faults_leave_roots_disk_blocks_alone)
{
	const size_t len = 3 * MiB, fits = 256 * KiB;
	char *out = pattern_alloc(len, 1), *map;
	struct statvfs before, after;
	int fd;

	disk_mount();
	CHECK(!statvfs(DISK, &before));
	ASSERT_LT(before.f_bavail * PAGE, len);
	ASSERT_GT(before.f_bfree * PAGE, len);
	if (child_fork(&self->child)) {
		/* It is the owner's present credentials that count. */
		node_pair(TARGET, ORIGIN);
		expect_transfer(ORIGIN, TARGET, LARGE);
		become_nobody();
		fd = open(DISK "/file", O_RDWR | O_CREAT, 0600);
		CHECK(fd >= 0 && !ftruncate(fd, len));
		map = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			   0);
		CHECK(map != MAP_FAILED);

		post_recv(TARGET, map, fits, CTX(1));
		post_send(ORIGIN, out, fits, CTX(1));
		expect_done(TARGET->rx_cq, CTX(1));
		CHECK(pattern_matches(map, fits, 1));
		post_recv(TARGET, map, len, CTX(2));
		post_send(ORIGIN, out, len, CTX(2));
		expect_error(TARGET->rx_cq, CTX(2), EFAULT);
		child_exit();
	}
	child_reap(&self->child);
	CHECK(!statvfs(DISK, &after));
	EXPECT_GE(after.f_bfree, 2 * MiB / PAGE);
}

static void expect_fresh_pages_on(job_t *self, int wanted)
{
	const size_t len = 256 * PAGE;
	char *in = buffer_alloc(len);
	int node, pages = 0;

	post_recv(TARGET, in, len, in);
	post_send(ORIGIN, pattern_alloc(len, 1), len, in);
	expect_done(TARGET->rx_cq, in);
	expect_done(ORIGIN->tx_cq, in);
	for (size_t at = 0; at < len; at += PAGE) {
		CHECK(!syscall(SYS_get_mempolicy, &node, NULL, 0, in + at,
			       MPOL_F_NODE | MPOL_F_ADDR));
		pages += node == wanted;
	}
	CHECK_EQ(len / PAGE, pages);
}

TEST_F_IF(on_stock_kernel(), job, faults_follow_the_memory_policy)
{
	node_pair(TARGET, ORIGIN);
	for (int node = 1; node >= 0; node--) {
		unsigned long mask = 1ul << node;

		CHECK(!syscall(SYS_set_mempolicy, MPOL_BIND, &mask, 3));
		TRACED(expect_fresh_pages_on(self, node));
	}
}

TEST_F_IF(on_stock_kernel(), job, faults_follow_the_cpusets_nodes)
{
	file_write(JOB "cgroup.procs", "0");
	file_write(JOB "cpuset.mems", "1");
	node_pair(TARGET, ORIGIN);
	TRACED(expect_fresh_pages_on(self, 1));
	file_write(JOB "cpuset.mems", "0");
	TRACED(expect_fresh_pages_on(self, 0));
}

/* CPUs */

static void run_on(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(!sched_setaffinity(0, sizeof(set), &set));
}

/* Sends a message, and returns where the target's worker last ran, or -1. */
static int worker_cpu(job_t *self)
{
	long long before = node_stat(TARGET, "unexpected");

	CHECK_EQ(0, fi_inject(ORIGIN->ep, NULL, 0, ORIGIN->peer));
	WAIT_UNTIL(node_stat(TARGET, "unexpected") > before);
	return fdinfo_value(0, fd_of(&TARGET->ep->fid), "fidfd-worker-cpu");
}

TEST_F(job, work_follows_the_cpusets_cpus)
{
	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "needs two CPUs");
	file_write(JOB "cpuset.cpus", "0");
	file_write(JOB "cgroup.procs", "0");
	node_pair(TARGET, ORIGIN);
	WAIT_UNTIL(worker_cpu(self) == 0);
	for (int cpu = 1; cpu >= 0; cpu--) {
		file_write(JOB "cpuset.cpus", "%d", cpu);
		WAIT_UNTIL(worker_cpu(self) == cpu);
	}
}

/* The scheduler lets other tasks on such a CPU run about once a second. */
TEST_F_IF(on_stock_kernel(), job, work_avoids_a_real_time_spinner)
{
	const struct sched_param priority = { 1 }, none = {};
	atomic_uint_least64_t *word;
	int64_t start;

	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "needs two CPUs");
	/* The local transport schedules the target's work on the sender's CPU. */
	near_init(TARGET, FI_EP_RDM, RMA_CAPS, LOOPBACK);
	near_init(ORIGIN, FI_EP_RDM, RMA_CAPS, LOOPBACK);
	node_pair(TARGET, ORIGIN);
	word = region_alloc(TARGET, PAGE);
	expect_write(ORIGIN, 0, (void *)word, sizeof(*word));
	run_on(0);
	CHECK(!sched_setscheduler(0, SCHED_FIFO, &priority));
	start = now_ms();
	for (uint64_t i = 1; i <= 32; i++) {
		CHECK_EQ(0, fi_inject_write(ORIGIN->ep, &i, sizeof(i),
					    ORIGIN->peer, 0, KEY));
		while (*word != i)
			CHECK(now_ms() - start < prompt_ms());
	}
	CHECK(!sched_setscheduler(0, SCHED_OTHER, &none));
}

/* Cgroups */

static void *writer_run(void *arg)
{
	job_t *self = arg;
	struct rma_op op = WRITE_OP(pattern_alloc(PAGE, 1), PAGE, 0);
	struct fi_cq_tagged_entry entry;
	long posted = 0;
	ssize_t ret = 0;

	op.flags = FI_DELIVERY_COMPLETE;
	while (self->writing && ret != -FI_EAVAIL) {
		/* Each write needs a page fault as well. */
		for (; posted < self->written + WINDOW; posted++) {
			op.addr = posted * PAGE % (64 * MiB);
			rma_post(ORIGIN, op, NULL);
		}
		ret = fi_cq_sread(ORIGIN->tx_cq, &entry, 1, NULL, 20);
		self->written += ret == 1;
	}
	return NULL;
}

static void expect_writes_to_advance(job_t *self)
{
	long goal = self->written + 2 * WINDOW;

	WAIT_UNTIL(self->written >= goal);
}

/* False also for a task that has gone meanwhile. */
static bool is_worker(int pid)
{
	char path[32], name[8] = "";
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	if (read(fd, name, 5) < 0)
		CHECK_EQ(ESRCH, errno);
	close(fd);
	return !strcmp(name, "fidfd");
}

static int count_workers(const char *procs)
{
	FILE *file = fopen(procs, "re");
	int pid, count = 0;

	CHECK(file);
	while (fscanf(file, "%d", &pid) == 1)
		count += is_worker(pid);
	fclose(file);
	return count;
}

static void wait_for_workers_in(const char *procs)
{
	WAIT_UNTIL(count_workers(procs) >= 2);
}

/* Returns true in the target, once the test has come to a barrier. */
static bool job_start(job_t *self)
{
	if (child_fork(&self->child)) {
		file_write(JOB "cgroup.procs", "0");
		node_join(TARGET, &self->child);
		region_alloc(TARGET, 64 * MiB);
		child_barrier(&self->child);
		child_barrier(&self->child);
		return true;
	}
	node_join(ORIGIN, &self->child);
	child_barrier(&self->child);
	self->writing = true;
	CHECK(!pthread_create(&self->writer, NULL, writer_run, self));
	expect_writes_to_advance(self);
	return false;
}

static void job_start_and_join(job_t *self)
{
	if (job_start(self))
		child_exit();
	wait_for_workers_in(JOB "cgroup.procs");
}

static long long worker_us(job_t *self)
{
	return fdinfo_sum(self->child.pid, "fidfd-worker-ns") / 1000;
}

/* The process is stopped, so only workers add to a cgroup's usage. */
static bool is_charged_to(job_t *self, const char *stat)
{
	long long used = file_number(stat, "usage_usec ");
	long long worked = worker_us(self);

	WAIT_UNTIL(worker_us(self) > worked + 100000);
	worked = worker_us(self) - worked;
	return file_number(stat, "usage_usec ") - used > worked * 4 / 5;
}

/* The workers move one by one, and each move takes an RCU grace period. */
static void expect_charges_to(job_t *self, const char *stat)
{
	WAIT_UNTIL(is_charged_to(self, stat));
}

TEST_F(job, work_is_charged_to_the_present_cgroup)
{
	if (job_start(self))
		child_exit();
	child_stop(&self->child);
	TRACED(expect_charges_to(self, JOB "cpu.stat"));

	CHECK(!mkdir(OTHER_JOB, 0755));
	file_write(OTHER_JOB "cgroup.procs", "%d", self->child.pid);
	WAIT_UNTIL(!rmdir(JOB));
	TRACED(expect_charges_to(self, OTHER_JOB "cpu.stat"));
}

static void throttle(const char *quota)
{
	long long before = file_number(JOB "cpu.stat", "nr_throttled ");

	file_write(JOB "cpu.max", "%s", quota);
	WAIT_UNTIL(file_number(JOB "cpu.stat", "nr_throttled ") > before);
}

TEST_F_IF(on_stock_kernel(), job, work_keeps_to_the_cpu_quota)
{
	long long worked, written;
	int64_t start;

	job_start_and_join(self);
	child_stop(&self->child);
	file_write(JOB "cpu.max", "2000 100000");
	sleep_ms(500);

	start = now_ms();
	written = self->written;
	worked = worker_us(self);
	sleep_ms(1000);
	WAIT_UNTIL(self->written > written);
	worked = worker_us(self) - worked;
	start = now_ms() - start;
	TH_LOG("workers used %lld us in %ld ms", worked, start);
	EXPECT_LT(worked, start * 1000 / 10);
	EXPECT_GT(file_number(JOB "cpu.stat", "nr_throttled "), 0);
}

TEST_F(job, a_freeze_completes_and_work_goes_on)
{
	job_start_and_join(self);
	for (int round = 0; round < 2; round++) {
		file_write(JOB "cgroup.freeze", "1");
		WAIT_UNTIL(file_number(JOB "cgroup.events", "frozen "));
		expect_writes_to_advance(self);
		ASSERT_EQ(1, file_number(JOB "cgroup.events", "frozen "));
		file_write(JOB "cgroup.freeze", "0");
		wait_for_workers_in(JOB "cgroup.procs");
	}
}

TEST_F(job, a_kill_empties_the_cgroup)
{
	int status;

	job_start_and_join(self);
	if (on_stock_kernel())
		throttle("10000 100000");
	cgroup_kill(JOB);
	ASSERT_EQ(self->child.pid, waitpid(self->child.pid, &status, 0));
	ASSERT_EQ(SIGKILL, status);
	WAIT_UNTIL(!file_number(JOB "cgroup.events", "populated "));
	ASSERT_EQ(0, rmdir(JOB));
}

TEST_F(job, the_cgroup_can_be_removed_right_after_a_close)
{
	if (job_start(self)) {
		regions_close();
		node_close(TARGET);
		child_exit();
	}
	wait_for_workers_in(JOB "cgroup.procs");
	child_barrier(&self->child);
	child_reap(&self->child);
	ASSERT_EQ(0, rmdir(JOB));
}

TEST_F(job, idle_workers_leave)
{
	if (job_start(self)) {
		node_close_ep(TARGET);
		pause();
	}
	wait_for_workers_in(JOB "cgroup.procs");
	stop_writing(self);
	child_barrier(&self->child);
	WAIT_UNTIL(!count_workers(JOB "cgroup.procs"));
	ASSERT_EQ('S', process_state(self->child.pid));
}

/* With 1 ms a second, a worker could not do what these tests wait for. */
#define STARVED "1000 1000000"

TEST_F_IF(on_stock_kernel(), job, a_starved_job_holds_up_no_other)
{
	struct node a, b;
	int64_t start;

	job_start_and_join(self);
	throttle(STARVED);
	start = now_ms();
	node_init(&a, FI_EP_RDM, FI_MSG);
	node_init(&b, FI_EP_RDM, FI_MSG);
	node_pair(&a, &b);
	expect_transfer(&a, &b, MiB);
	ASSERT_GT(domain_stats(&b).faults, 0);
	node_close(&a);
	node_close(&b);
	EXPECT_LT(now_ms() - start, prompt_ms());
}

TEST_F_IF(on_stock_kernel(), job, a_starved_job_still_lingers)
{
	const uint64_t count = 256;

	set_bound(MAX_UNEXPECTED_BYTES, LEAST_BYTES);
	if (job_start(self)) {
		for (uint64_t tag = 1; tag <= count; tag++)
			CHECK_EQ(0, tagged_inject(TARGET, tag));
		node_close_ep(TARGET);
		child_barrier(&self->child);
		pause();
	}
	wait_for_workers_in(JOB "cgroup.procs");
	stop_writing(self);
	child_barrier(&self->child);
	child_barrier(&self->child);
	file_write(JOB "cpu.max", STARVED);

	for (uint64_t tag = 1, start = now_ms(); tag <= count; tag++) {
		expect_tagged(ORIGIN, tag, INJECT_SIZE);
		ASSERT_LT(now_ms() - start, prompt_ms());
	}
}

TEST_F_IF(on_stock_kernel() && uses_device(), job,
	  a_starved_job_lets_its_device_go)
{
	int64_t start;

	scratch_link_add();
	/* With the local transport, the target's domain outlives the device. */
	near_init(TARGET, FI_EP_RDM, RMA_CAPS, SCRATCH_ADDR);
	near_init(ORIGIN, FI_EP_RDM, RMA_CAPS, SCRATCH_ADDR);
	open_far(ORIGIN);
	job_start_and_join(self);
	throttle(STARVED);
	start = now_ms();
	scratch_link_delete();
	EXPECT_LT(now_ms() - start, prompt_ms());
}

TEST_HARNESS_MAIN
