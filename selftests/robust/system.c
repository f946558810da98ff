// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system.h"

static const char *const parameter_files[] = {
	PARAMETERS "user_objects",   PARAMETERS "user_channels",
	PARAMETERS "user_lingering", PARAMETERS "linger",
	PARAMETERS "peer_timeout",   PARAMETERS "user_workers",
};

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
