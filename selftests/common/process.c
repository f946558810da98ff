// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Child processes, and what /proc says about a process. */
#include <dirent.h>
#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

#define LINE_LEN 256

void become_nobody(void)
{
	const struct rlimit limit = { 8 * MiB, 8 * MiB };
	int death_signal;

	CHECK(!prctl(PR_GET_PDEATHSIG, &death_signal));
	CHECK(!setrlimit(RLIMIT_MEMLOCK, &limit));
	CHECK(!setgroups(0, NULL));
	CHECK(!setresgid(NOBODY, NOBODY, NOBODY));
	CHECK(!setresuid(NOBODY, NOBODY, NOBODY));

	/* Changing user cleared these two; /proc/self needs the first. */
	CHECK(!prctl(PR_SET_DUMPABLE, 1));
	CHECK(!prctl(PR_SET_PDEATHSIG, death_signal));
}

/* Copies what follows "@key:" in a file of the process to @value. */
static bool proc_field(pid_t pid, const char *name, const char *key,
		       char value[LINE_LEN])
{
	size_t len = strlen(key);
	char line[LINE_LEN];
	bool found = false;
	FILE *file;

	snprintf(line, sizeof(line), "/proc/%d/%s", pid ?: getpid(), name);
	file = fopen(line, "re");
	if (!file)
		return false;
	while (!found && fgets(line, sizeof(line), file))
		found = !strncmp(line, key, len) && line[len] == ':';
	fclose(file);
	if (found)
		snprintf(value, LINE_LEN, "%s", line + len + 1);
	return found;
}

long long proc_status(pid_t pid, const char *key)
{
	char value[LINE_LEN];

	CHECK(proc_field(pid, "status", key, value));
	return atoll(value);
}

int count_threads(pid_t pid)
{
	return proc_status(pid, "Threads");
}

long long count_switches(pid_t pid)
{
	return proc_status(pid, "voluntary_ctxt_switches");
}

long long pinned_bytes(pid_t pid)
{
	return proc_status(pid, "VmPin") * KiB;
}

char process_state(pid_t pid)
{
	char value[LINE_LEN];

	CHECK(proc_field(pid, "status", "State", value));
	return value[strspn(value, " \t")];
}

/* A process may nap on its way to the sleep that is meant. */
static bool stays_asleep(pid_t pid)
{
	long long switches = count_switches(pid);

	if (process_state(pid) != 'S')
		return false;
	sleep_ms(20);
	return process_state(pid) == 'S' && count_switches(pid) == switches;
}

void wait_until_asleep(pid_t pid)
{
	WAIT_UNTIL(stays_asleep(pid));
}

long long fdinfo_value(pid_t pid, int fd, const char *key)
{
	char name[32], value[LINE_LEN];
	bool found;

	snprintf(name, sizeof(name), "fdinfo/%d", fd);
	found = proc_field(pid, name, key, value);
	/* Linux 5.10 shows a process that is not dumpable none of its own. */
	if (!found && !pid && !prctl(PR_GET_DUMPABLE)) {
		CHECK(!prctl(PR_SET_DUMPABLE, 1));
		found = proc_field(pid, name, key, value);
		CHECK(!prctl(PR_SET_DUMPABLE, 0));
	}
	return found ? atoll(value) : -1;
}

/* With no @key, each fd counts as 1. */
long long fdinfo_sum(pid_t pid, const char *key)
{
	long long sum = 0, value;
	struct dirent *entry;
	char path[32];
	DIR *dir;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid ?: getpid());
	dir = opendir(path);
	CHECK(dir);
	while ((entry = readdir(dir))) {
		int fd = atoi(entry->d_name);

		if (entry->d_name[0] == '.' || (!pid && fd == dirfd(dir)))
			continue;
		value = key ? fdinfo_value(pid, fd, key) : 1;
		if (value > 0)
			sum += value;
	}
	closedir(dir);
	return sum;
}

int count_fds(pid_t pid)
{
	return fdinfo_sum(pid, NULL);
}

int count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	int count = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps))
		count += !!strstr(line, "[fidfd");
	fclose(maps);
	return count;
}

void forbid_system_calls(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog filter = { sizeof(code) / sizeof(*code), code };

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

bool child_fork(struct child *child)
{
	int fds[2];

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
	child->pid = fork();
	CHECK(child->pid >= 0);
	child->fd = fds[!child->pid];
	close(fds[!!child->pid]);
	if (!child->pid)
		CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	return !child->pid;
}

void child_exit(void)
{
	_exit(0);
}

void child_send(struct child *child, const void *buf, size_t len)
{
	if (send(child->fd, buf, len, MSG_NOSIGNAL) != len)
		FAIL("the other process has gone");
}

/* Waits without a limit: the test's own ends it. */
void child_recv(struct child *child, void *buf, size_t len)
{
	while (len) {
		ssize_t got = TEMP_FAILURE_RETRY(read(child->fd, buf, len));

		if (got <= 0)
			FAIL("the other process has gone");
		buf += got;
		len -= got;
	}
}

void child_barrier(struct child *child)
{
	char token = 0;

	child_send(child, &token, 1);
	child_recv(child, &token, 1);
}

static int signal_and_wait(struct child *child, int signal, int options)
{
	int status;

	CHECK(child->pid > 0 && !kill(child->pid, signal));
	CHECK(TEMP_FAILURE_RETRY(waitpid(child->pid, &status, options)) > 0);
	return status;
}

void child_stop(struct child *child)
{
	CHECK(WIFSTOPPED(signal_and_wait(child, SIGSTOP, WUNTRACED)));
}

void child_resume(struct child *child)
{
	CHECK(child->pid > 0 && !kill(child->pid, SIGCONT));
}

/* The child must still be alive: if it has exited, it failed a check. */
void child_kill(struct child *child)
{
	CHECK_EQ(SIGKILL, signal_and_wait(child, SIGKILL, 0));
	close(child->fd);
}

void child_reap(struct child *child)
{
	int status = signal_and_wait(child, 0, 0);

	if (status)
		FAIL("the child ended with wait status %#x", status);
	close(child->fd);
}
