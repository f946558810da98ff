// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* fidfd env and fidfd run: the variables that make programs and MPIs use fidfd. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fidfd_raw.h>

#include "doctor.h"

/* A killed process's endpoints are counted a moment after it has gone. */
#define COUNT_TRIES 10
#define COUNT_PAUSE_US 30000

#define NOTHING "fidfd: nothing on this node went through fidfd"

struct setting {
	const char *name;
	const char *value;
};

/* clang-format off */
static const struct setting fixed[] = {
	{ "FI_PROVIDER", "fidfd" },

	{ "OMPI_MCA_pml", "cm" },
	{ "OMPI_MCA_mtl", "ofi" },
	{ "OMPI_MCA_mtl_ofi_provider_include", "fidfd" },
	{ "OMPI_MCA_btl", "self,ofi" },
	{ "OMPI_MCA_btl_ofi_provider_include", "fidfd" },
	{ "OMPI_MCA_osc", "sm,rdma" },
	/* Below sm's. Open MPI 4's rdma crashes on a window that one node shares. */
	{ "OMPI_MCA_osc_rdma_priority", "90" },
	/* Which variables Open MPI 5 takes to other nodes */
	{ "PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*,FI_*" },

	{ "MPIR_CVAR_CH4_NETMOD", "ofi" },
	{ "MPIR_CVAR_NOLOCAL", "1" },

	{ "I_MPI_FABRICS", "ofi" },
	{ "I_MPI_OFI_PROVIDER", "fidfd" },

	{ "SHMEM_OFI_PROVIDER", "fidfd" },
};

/* clang-format on */

/* Ours goes first, since Intel MPI looks no further. An '@' stays in front. */
static const char *provider_path(void)
{
	const char *old = getenv("FI_PROVIDER_PATH") ?: "";
	const char *found = find_provider(old);
	int mark = *old == '@' || *old == '+';
	char *dir = found ? format("%.*s", (int)(strrchr(found, '/') - found),
				   found) :
			    FIDFD_PROVIDER_DIR;
	char *path = format("%.*s%s", mark, old, dir);
	char *rest = format("%s", old + mark), *other;

	while ((other = strsep(&rest, ":")))
		if (*other && strcmp(other, dir))
			path = format("%s:%s", path, other);
	return path;
}

/* Open MPI 4 takes only the variables that are named to other nodes. */
static const char *libfabric_names(void)
{
	const char *word = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
	char *names = NULL;

	for (char **each = environ; *each; each++) {
		int len = strspn(*each, word);

		if (!strncmp(*each, "FI_", 3) && (*each)[len] == '=')
			names = format("%s%s%.*s", names ?: "",
				       names ? ";" : "", len, *each);
	}
	return names;
}

static void put(const char *name, const char *value,
		void (*tell)(const char *name, const char *value))
{
	if (setenv(name, value, 1))
		die(1, "cannot set %s: %m", name);
	if (tell)
		tell(name, value);
}

static void switch_on(void (*tell)(const char *name, const char *value))
{
	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		put(fixed[i].name, fixed[i].value, tell);
	put("FI_PROVIDER_PATH", provider_path(), tell);
	put("FI_FIDFD_ONE_NODE", getenv("FI_FIDFD_ONE_NODE") ?: "auto", tell);
	/* Unlike mca_base_env_list, this one leaves the user free to give -x. */
	put("OMPI_MCA_mca_base_env_list_internal", libfabric_names(), tell);
}

static void print_export(const char *name, const char *value)
{
	printf("export %s=%s\n", name, shell_quoted(value));
}

static void print_member(const char *name, const char *value)
{
	static bool begun;

	printf("%c\"%s\":", begun ? ',' : '{', name);
	print_json_string(value);
	begun = true;
}

int cmd_env(void)
{
	switch_on(options.json ? print_member : print_export);
	if (options.json)
		puts("}");
	return 0;
}

static uint64_t operations_in(struct record rec)
{
	return number(rec, FIDFD_A_SENT) + number(rec, FIDFD_A_RECEIVED) +
	       number(rec, FIDFD_A_RMA) + number(rec, FIDFD_A_RMA_SERVED);
}

/* Of all our user's endpoints on this node. False if the module does not say. */
static bool count_operations(uint64_t *count)
{
	struct records list = dump(FIDFD_CMD_GET_OBJECTS, false);
	const struct nlattr *past = NULL;

	*count = 0;
	for (struct record *rec = list.at; rec != end_of(list); rec++) {
		if (number(*rec, FIDFD_A_UID) != geteuid())
			continue;
		if (number(*rec, FIDFD_A_KIND) == FIDFD_NL_EP)
			*count += operations_in(*rec);
		past = find(*rec, FIDFD_A_USER_OPERATIONS) ?: past;
	}
	if (past)
		*count += mnl_attr_get_u64(past);
	records_free(&list);
	return past;
}

static bool has_carried_more_than(uint64_t before)
{
	uint64_t now;

	for (int i = 0; i < COUNT_TRIES; i++, usleep(COUNT_PAUSE_US))
		if (!count_operations(&now) || now > before)
			return true;
	return false;
}

/*
 * Passes on the signals that are sent to us. Those of the terminal have reached the
 * whole process group already.
 */
static int wait_for(pid_t child, const sigset_t *signals)
{
	siginfo_t info;
	int status;

	while (waitpid(child, &status, WNOHANG) != child)
		if (sigwaitinfo(signals, &info) > 0 &&
		    info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
			kill(child, info.si_signo);
	return status;
}

static int run_command(void)
{
	static const int passed[] = { SIGCHLD, SIGHUP,	SIGINT,	 SIGQUIT,
				      SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };
	sigset_t signals, old;
	pid_t child;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
		sigaddset(&signals, passed[i]);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &old);
	child = fork();
	if (child < 0)
		die(1, "cannot start a process: %m");
	if (child)
		return wait_for(child, &signals);
	sigprocmask(SIG_SETMASK, &old, NULL);
	execvp(options.operands[0], options.operands);
	die(errno == ENOENT ? 127 : 126, "cannot run %s: %m",
	    options.operands[0]);
}

int cmd_run(void)
{
	uint64_t before;
	bool counts;
	int status;

	if (!*options.operands)
		die(EXIT_USAGE, "run needs a command");
	switch_on(NULL);
	/* While a user has the module open, it keeps that user's count. */
	counts = fidfd_open() >= 0 && count_operations(&before);
	status = run_command();
	status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) :
				       WEXITSTATUS(status);

	if (status == 126 || status == 127)
		return status;
	if (!module_loaded())
		fputs(NOTHING ": the module is not loaded\n", stderr);
	else if (counts && !has_carried_more_than(before))
		fputs(NOTHING "; try \"fidfd doctor\" and FI_LOG_LEVEL=warn\n",
		      stderr);
	return status;
}
