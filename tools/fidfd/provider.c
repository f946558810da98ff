// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The doctor's check that libfabric finds the provider, and if not, why. */
#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "doctor.h"

#define PROVIDER "libfidfd-fi.so"

struct libfabric libfabric;

/* Whether a boolean variable is set to @value, in one of libfabric's words. */
bool variable_is(const char *name, bool value)
{
	static const char *const words[2][4] = { { "0", "false", "no", "off" },
						 { "1", "true", "yes", "on" } };
	const char *text = getenv(name) ?: "";

	for (size_t i = 0; i < ARRAY_SIZE(words[value]); i++)
		if (!strcasecmp(text, words[value][i]))
			return true;
	return false;
}

bool load_libfabric(void)
{
	void *lib = dlopen("libfabric.so.1", RTLD_NOW);

	return lib && (libfabric.version = dlsym(lib, "fi_version")) &&
	       (libfabric.getinfo = dlsym(lib, "fi_getinfo")) &&
	       (libfabric.dupinfo = dlsym(lib, "fi_dupinfo")) &&
	       (libfabric.fabric = dlsym(lib, "fi_fabric")) &&
	       (libfabric.strerror = dlsym(lib, "fi_strerror"));
}

static bool provider_listed(void)
{
	struct fi_info *info = NULL;

	libfabric.getinfo(FI_VERSION(1, 17), NULL, NULL, FI_PROV_ATTR_ONLY,
			  NULL, &info);
	for (; info; info = info->next)
		if (!strcmp(info->fabric_attr->prov_name, "fidfd"))
			return true;
	return false;
}

/* FI_PROVIDER is a list of those to use or, after a '^', of those to leave. */
static bool filtered_out(const char *filter)
{
	bool negated = *filter == '^';

	return *filter &&
	       negated == !!strstr(format(",%s,", filter + negated), ",fidfd,");
}

static char *default_dir(void)
{
	char *path = NULL;
	Dl_info info;

	if (dladdr(libfabric.version, &info))
		path = realpath(info.dli_fname, NULL);
	return format("%s/libfabric", path ? dirname(path) : "/usr/lib");
}

/* Its path in a list like FI_PROVIDER_PATH, or NULL. */
char *find_provider(const char *dirs)
{
	char *rest = format("%s", dirs + (*dirs == '@' || *dirs == '+')), *dir;

	while ((dir = strsep(&rest, ":"))) {
		char *path = format("%s/" PROVIDER, dir);

		if (!access(path, F_OK))
			return path;
	}
	return NULL;
}

struct diagnosis check_provider(struct host *host)
{
	const char *filter = getenv("FI_PROVIDER") ?: "";
	const char *dirs = getenv("FI_PROVIDER_PATH");
	const char *path;
	uint32_t version;

	(void)host;
	if (!load_libfabric())
		return FAIL("install libfabric 1.17 or later", "%s", dlerror());
	version = libfabric.version();
	if (version < FI_VERSION(1, 17))
		return FAIL("install libfabric 1.17 or later",
			    "libfabric is only %u.%u", FI_MAJOR(version),
			    FI_MINOR(version));
	if (filtered_out(filter))
		return FAIL("unset FI_PROVIDER, or set it to fidfd",
			    "FI_PROVIDER=%s leaves fidfd out", filter);
	if (provider_listed())
		return PASS("libfabric %u.%u has loaded it", FI_MAJOR(version),
			    FI_MINOR(version));

	path = find_provider(dirs ?: default_dir());
	if (!path && dirs)
		return FAIL(
			"unset FI_PROVIDER_PATH, or add the provider's directory to it",
			"no " PROVIDER " in FI_PROVIDER_PATH=%s", dirs);
	if (!path)
		return FAIL(
			"install libfidfd-fi, or name the provider's directory in FI_PROVIDER_PATH",
			"no " PROVIDER " in %s", default_dir());
	if (!dlopen(path, RTLD_NOW))
		return FAIL("install the provider again", "%s", dlerror());
	return FAIL("FI_LOG_LEVEL=info fi_info -l says why",
		    "libfabric does not accept %s", path);
}
