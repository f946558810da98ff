// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The doctor's checks of the RDMA stack, the module and its device node. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <rdma/fidfd_raw.h>

#include "doctor.h"

/* Only constant text goes to the shell. Users seldom have sbin in their path. */
#define KMOD(command) \
	popen("PATH=$PATH:/usr/sbin:/sbin; exec 2>/dev/null; " command, "re")

#define REBUILD                                               \
	"rebuild it: dkms build --force fidfd/" FIDFD_VERSION \
	" && dkms install --force fidfd/" FIDFD_VERSION ", or make install"
#define RELOAD "when no job uses it: rmmod fidfd && modprobe fidfd"

/* "" if there is none. */
static char *first_line(FILE *file, int (*close)(FILE *file))
{
	char line[4096] = "";

	if (file) {
		if (!fgets(line, sizeof(line), file))
			line[0] = 0;
		close(file);
	}
	return format("%.*s", (int)strcspn(line, "\n"), line);
}

char *read_line(const char *path)
{
	return first_line(fopen(path, "re"), fclose);
}

#define MODINFO(arguments) first_line(KMOD("modinfo " arguments), pclose)

static const char *release(void)
{
	static struct utsname name;

	uname(&name);
	return name.release;
}

/* In the order in which Kbuild looks. */
static const char *ofa_symbols(void)
{
	const char *const dirs[4] = {
		getenv("OFA_DIR") ?: "",
		format("/usr/src/ofa_kernel/*/%s", release()),
		"/usr/src/ofa_kernel/default",
		"/usr/src/ofa_kernel",
	};
	glob_t found;

	for (size_t i = 0; i < ARRAY_SIZE(dirs); i++)
		if (*dirs[i] && !glob(format("%s/Module.symvers", dirs[i]), 0,
				      NULL, &found))
			return found.gl_pathv[0];
	return NULL;
}

struct symbol {
	unsigned long version;
	char name[128];
};

/* Module.symvers and modprobe both begin each line with these two fields. */
static bool next_symbol(FILE *file, struct symbol *symbol)
{
	char line[512];

	return file && fgets(line, sizeof(line), file) &&
	       sscanf(line, "%lx %127s", &symbol->version, symbol->name) == 2;
}

/* An RDMA symbol that the installed module expects in another version. */
static char *stale_symbol(const char *path)
{
	FILE *file =
		KMOD("modprobe --dump-modversions \"$(modinfo -n fidfd)\"");
	struct symbol symbol, *wanted = NULL;
	char *stale = NULL;
	size_t count = 0;

	while (next_symbol(file, &symbol)) {
		if (!strstr(symbol.name, "ib_") &&
		    !strstr(symbol.name, "rdma_"))
			continue;
		wanted = grow(wanted, count, sizeof(symbol));
		wanted[count++] = symbol;
	}
	if (file)
		pclose(file);

	file = count ? fopen(path, "re") : NULL;
	while (!stale && next_symbol(file, &symbol))
		for (size_t i = 0; i < count; i++)
			if (!strcmp(wanted[i].name, symbol.name) &&
			    wanted[i].version != symbol.version)
				stale = format("%s", symbol.name);
	if (file)
		fclose(file);
	free(wanted);
	return stale;
}

struct diagnosis check_stack(struct host *host)
{
	const char *core = MODINFO("-n ib_core"), *symbols, *stale;
	bool vendor = *core == '/' && !strstr(core, "/kernel/drivers/");
	struct diagnosis diagnosis;

	(void)host;
	symbols = vendor ? ofa_symbols() :
			   format("/lib/modules/%s/build/Module.symvers",
				  release());
	stale = symbols ? stale_symbol(symbols) : NULL;
	if (!symbols)
		return WARN(
			"install its kernel headers, or name them in OFA_DIR; then " REBUILD,
			"ib_core is a vendor's, %s, with no /usr/src/ofa_kernel",
			core);
	if (!stale)
		return PASS("ib_core is %s",
			    vendor ? core : "the kernel's own");

	diagnosis = FAIL(
		REBUILD,
		"the installed module was built for another ib_core: %s differs in %s",
		stale, symbols);
	/* It is the next load that will fail. */
	if (module_loaded())
		diagnosis.result = WARNED;
	return diagnosis;
}

static bool needs_signature(void)
{
	const char *lockdown = read_line("/sys/kernel/security/lockdown");

	return *read_line("/sys/module/module/parameters/sig_enforce") == 'Y' ||
	       (*lockdown && !strstr(lockdown, "[none]"));
}

struct diagnosis check_module(struct host *host)
{
	const char *path;

	(void)host;
	if (module_loaded())
		return PASS("fidfd is loaded");
	path = MODINFO("-n fidfd");
	if (!*path)
		return FAIL(
			"install this kernel's headers and fidfd-dkms, or run make install",
			"fidfd is not installed for Linux %s", release());
	if (!needs_signature())
		return FAIL("as root: modprobe fidfd", "%s is not loaded",
			    path);
	if (!*MODINFO("-F signer fidfd"))
		return FAIL(
			"sign it with a key that mokutil --import has enrolled",
			"%s is unsigned, and this kernel loads only signed modules",
			path);
	return FAIL(
		"as root: modprobe fidfd; if the key is rejected, enrol it with mokutil --import",
		"%s is not loaded", path);
}

struct diagnosis check_node(struct host *host)
{
	const char *number = read_line("/sys/class/misc/fidfd/dev");
	const char *create = format(
		"as root: rm -f " FIDFD_DEVICE_PATH
		"; mknod -m 666 " FIDFD_DEVICE_PATH
		" c %.*s %s; a container needs --device " FIDFD_DEVICE_PATH,
		(int)strcspn(number, ":"), number,
		strchr(number, ':') ? strchr(number, ':') + 1 : "");
	const char *allow = "as root: chmod 666 " FIDFD_DEVICE_PATH
			    "; a container needs --device " FIDFD_DEVICE_PATH;
	struct stat st;
	int ret;

	if (stat(FIDFD_DEVICE_PATH, &st))
		return FAIL(create, FIDFD_DEVICE_PATH ": %m");
	if (!S_ISCHR(st.st_mode) ||
	    (*number && strcmp(number, format("%u:%u", major(st.st_rdev),
					      minor(st.st_rdev)))))
		return FAIL(create,
			    FIDFD_DEVICE_PATH " is not the module's device");
	host->fabric = fidfd_open();
	host->query = FIDFD_ARG(fidfd_query);
	ret = host->fabric < 0 ?
		      host->fabric :
		      fidfd_ioctl(host->fabric, FIDFD_QUERY, &host->query);
	if (ret)
		return FAIL(allow, FIDFD_DEVICE_PATH ": %s", strerror(-ret));
	if ((st.st_mode & 0666) != 0666)
		return WARN(allow,
			    FIDFD_DEVICE_PATH
			    " has mode %o, which keeps some users out",
			    st.st_mode & 0777);
	return PASS(FIDFD_DEVICE_PATH " is open to all users");
}

struct diagnosis check_versions(struct host *host)
{
	const char *loaded = read_line("/sys/module/fidfd/version");
	const char *source = read_line("/sys/module/fidfd/srcversion");
	const char *installed = MODINFO("-F srcversion fidfd");
	const struct fidfd_query *query = &host->query;

	if (query->out_abi_version != FIDFD_ABI_VERSION)
		return FAIL(
			"install one release of all packages; then, " RELOAD,
			"the module has ABI %u, and this release needs %u",
			query->out_abi_version, FIDFD_ABI_VERSION);
	if (*loaded && strcmp(loaded, FIDFD_VERSION))
		return WARN(
			RELOAD,
			"the loaded module is %s, and this command " FIDFD_VERSION,
			loaded);
	if (*source && *installed && strcmp(source, installed))
		return WARN(RELOAD,
			    "the loaded module is not the installed one");
	return PASS("release " FIDFD_VERSION ", ABI %u, wire protocol %u",
		    query->out_abi_version, query->out_wire_version);
}
