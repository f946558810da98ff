// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The module's own counters, which prove what traffic went through it. */

#include <err.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fdinfo.h"

static uint64_t read_field(const char *path, const char *field)
{
	size_t length = strlen(field);
	FILE *file = fopen(path, "re");
	uint64_t value = 0;
	char line[256];

	/* The descriptor that listed the directory is gone by now. */
	if (!file)
		return 0;
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, field, length) && line[length] == ':')
			value = strtoull(line + length + 1, NULL, 10);
	fclose(file);
	return value;
}

/* Add up @field over all descriptors of a process. */
uint64_t fdinfo_sum_of(pid_t pid, const char *field)
{
	char pattern[32];
	uint64_t sum = 0;
	glob_t paths;

	snprintf(pattern, sizeof(pattern), "/proc/%d/fdinfo/*", pid);
	if (glob(pattern, GLOB_NOSORT, NULL, &paths))
		errx(1, "cannot list %s", pattern);
	for (size_t i = 0; i < paths.gl_pathc; i++)
		sum += read_field(paths.gl_pathv[i], field);
	globfree(&paths);
	return sum;
}

uint64_t fdinfo_sum(const char *field)
{
	return fdinfo_sum_of(getpid(), field);
}
