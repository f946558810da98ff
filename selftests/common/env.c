// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Failing, the rig's environment, time, and the scratch device. */
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

static __thread const char *caller_file;
static __thread int caller_line;

void note_caller(const char *file, int line)
{
	caller_file = file;
	caller_line = line;
}

void fail_at(const char *file, int line, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "# %s:%d: %s\n", file, line, text);
	if (caller_file)
		fprintf(stderr, "#   at or after %s:%d\n", caller_file,
			caller_line);
	_exit(1);
}

void check_equal(const char *file, int line, const char *what,
		 long long expected, long long seen)
{
	if (seen != expected)
		fail_at(file, line, "%s is %lld, not %lld", what, seen,
			expected);
}

const char *test_env(const char *name)
{
	const char *value;
	char full[64];

	snprintf(full, sizeof(full), "FIDFD_TEST_%s", name);
	value = getenv(full);
	if (!value)
		FAIL("%s is not set: use make test or make test-local", full);
	return value;
}

static unsigned long long env_number(const char *name, unsigned long long unset)
{
	const char *value = getenv(name);

	return value && *value ? strtoull(value, NULL, 0) : unset;
}

bool in_guest(void)
{
	return env_number("FIDFD_TEST_GUEST", 0);
}

bool counts_instructions(void)
{
	return env_number("FIDFD_TEST_ICOUNT", 0);
}

bool pins_regions(void)
{
	return env_number("FIDFD_TEST_PINNED", 0);
}

bool writes_are_direct(void)
{
	return strcmp(test_env("DRIVER"), "siw");
}

uint64_t random_seed(void)
{
	return env_number("FIDFD_TEST_SEED", 1);
}

bool on_two_nodes(void)
{
	return getenv("FIDFD_TEST_PEER_ADDR");
}

bool has_device(void)
{
	return strcmp(test_env("DRIVER"), "none");
}

bool uses_local(void)
{
	return env_number("FIDFD_TEST_LOCAL", 0);
}

bool uses_device(void)
{
	return !uses_local();
}

bool device_has_ud(void)
{
	return strcmp(test_env("DRIVER"), "siw");
}

unsigned int slowdown(void)
{
	return env_number("FIDFD_TEST_SLOW", 1) ?: 1;
}

unsigned long scaled(unsigned long loops)
{
	return loops / slowdown() ?: 1;
}

unsigned long test_size(const char *name, unsigned long usual)
{
	const char *word = getenv("FIDFD_TEST_SIZES");
	size_t len = strlen(name);

	for (; word; word = strchr(word, ' ')) {
		word += strspn(word, " ");
		if (!strncmp(word, name, len) && word[len] == '=')
			usual = strtoul(word + len + 1, NULL, 0);
	}
	return usual;
}

int patience_ms(void)
{
	return 35000 + 5000 * slowdown();
}

int quiet_ms(void)
{
	return 140 + 10 * slowdown();
}

int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

int64_t now_ms(void)
{
	return now_us() / 1000;
}

void sleep_ms(int ms)
{
	struct timespec left = { ms / 1000, ms % 1000 * 1000000L };

	while (nanosleep(&left, &left))
		CHECK_EQ(EINTR, errno);
}

int poll_fd(int fd, int events, int timeout_ms)
{
	struct pollfd pfd = { .fd = fd, .events = events };

	while (poll(&pfd, 1, timeout_ms) < 0)
		CHECK_EQ(EINTR, errno);
	return pfd.revents;
}

void keep_waiting(const char *file, int line, const char *what, int64_t start)
{
	if (now_ms() - start > patience_ms())
		fail_at(file, line, "never became true: %s", what);
	sleep_ms(5);
}

/* Returns the command's exit status. */
int shell(const char *format, ...)
{
	char command[1024];
	va_list args;
	int status;

	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	status = system(command);
	if (status < 0 || !WIFEXITED(status))
		FAIL("%s: wait status %#x", command, status);
	return WEXITSTATUS(status);
}

void file_write(const char *path, const char *format, ...)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	va_list args;

	va_start(args, format);
	if (fd < 0 || vdprintf(fd, format, args) < 0)
		FAIL("writing %s: %m", path);
	va_end(args);
	close(fd);
}

bool kernel_is_before(int major, int minor)
{
	struct utsname system;
	int first, second;

	CHECK(!uname(&system));
	CHECK(sscanf(system.release, "%d.%d", &first, &second) == 2);
	return first < major || (first == major && second < minor);
}

/* That of Linux 5.10, whose faults Documentation/kernels.rst lists. */
bool has_old_rxe(void)
{
	return kernel_is_before(5, 11) && !strcmp(test_env("DRIVER"), "rxe");
}

/* Kills the processes in the cgroup at @path, which ends with a slash. */
void cgroup_kill(const char *path)
{
	char name[128];
	FILE *procs;
	int pid;

	snprintf(name, sizeof(name), "%scgroup.kill", path);
	if (!access(name, F_OK)) {
		file_write(name, "1");
		return;
	}
	/* That file came with Linux 5.14. */
	snprintf(name, sizeof(name), "%scgroup.procs", path);
	procs = fopen(name, "re");
	CHECK(procs);
	while (fscanf(procs, "%d", &pid) == 1)
		if (pid > 0)
			kill(pid, SIGKILL);
	fclose(procs);
}

long long file_number(const char *path, const char *key)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[4096] = "";
	const char *found;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		FAIL("reading %s: %m", path);
	close(fd);
	found = strstr(text, key);
	if (!found)
		FAIL("%s does not have %s", path, key);
	return atoll(found + strlen(key));
}

/* Sets a parameter of the module, and returns what it was. */
unsigned int swap_parameter(const char *name, unsigned int value)
{
	unsigned int old;
	char path[128];

	snprintf(path, sizeof(path), PARAMETERS "%s", name);
	old = file_number(path, "");
	file_write(path, "%u", value);
	return old;
}

void scratch_link_add(void)
{
	CHECK(in_guest());
	scratch_link_delete();
	CHECK_EQ(0, shell("ip link add %s mtu 9000 up type dummy",
			  SCRATCH_NETDEV));
	CHECK_EQ(0, shell("ip address add %s/24 dev %s", SCRATCH_ADDR,
			  SCRATCH_NETDEV));
	CHECK_EQ(0, shell("rdma link add %s type %s netdev %s", SCRATCH_DEVICE,
			  test_env("DRIVER"), SCRATCH_NETDEV));
}

void scratch_link_delete(void)
{
	if (!access("/sys/class/infiniband/" SCRATCH_DEVICE, F_OK))
		CHECK_EQ(0, shell("rdma link delete %s", SCRATCH_DEVICE));
	if (if_nametoindex(SCRATCH_NETDEV))
		CHECK_EQ(0, shell("ip link delete %s", SCRATCH_NETDEV));
}
