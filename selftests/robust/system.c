// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system.h"

static const char *const parameter_files[] = {
	PARAMETERS "user_objects",   PARAMETERS "user_channels",
	PARAMETERS "user_lingering", PARAMETERS "linger",
	PARAMETERS "peer_timeout",
};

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

void parameters_save(struct parameters *saved)
{
	for (size_t i = 0; i < sizeof(saved->values) / sizeof(long long); i++)
		saved->values[i] = file_number(parameter_files[i], "");
}

void parameters_restore(const struct parameters *saved)
{
	for (size_t i = 0; i < sizeof(saved->values) / sizeof(long long); i++)
		file_write(parameter_files[i], "%lld", saved->values[i]);
}

long long module_uses(void)
{
	return file_number("/sys/module/fidfd/refcnt", "");
}

void cgroup_create(void)
{
	cgroup_remove();
	file_write("/sys/fs/cgroup/cgroup.subtree_control", "+memory +rdma");
	CHECK(!mkdir(CGROUP, 0755));
}

void cgroup_enter(void)
{
	file_write(CGROUP "cgroup.procs", "0");
}

void cgroup_remove(void)
{
	WAIT_UNTIL(!rmdir(CGROUP) || errno == ENOENT);
}

long long cgroup_kernel_bytes(void)
{
	return file_number(CGROUP "memory.stat", "\nkernel ");
}
