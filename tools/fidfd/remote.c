// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Running "fidfd agent" on a node, and reading its answers. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "remote.h"

#define ANSWER_S 100

/* These must be the same on every node. The job key is a secret, and is not needed. */
static bool is_passed_on(const char *variable)
{
	return (!strncmp(variable, "FI_FIDFD_", 9) ||
		!strncmp(variable, "FI_PROVIDER_PATH=", 17)) &&
	       strncmp(variable, "FI_FIDFD_AUTH_KEY=", 18);
}

static char *command_line(const char *const *words)
{
	char *line = "env";

	for (char **each = environ; *each; each++)
		if (is_passed_on(*each))
			line = format("%s %s", line, shell_quoted(*each));
	line = format("%s fidfd agent", line);
	for (; *words; words++)
		line = format("%s %s", line, shell_quoted(*words));
	return line;
}

void remote_start(struct remote *remote, const char *host,
		  const char *const *words)
{
	const char *rsh = options.rsh ?: "ssh", *line = command_line(words);
	int ends[2];

	flush_output();
	*remote = (struct remote){ .deadline = time(NULL) + ANSWER_S };
	remote->pid = pipe2(ends, O_CLOEXEC) ?: fork();
	if (remote->pid < 0)
		die(1, "cannot start a process: %m");
	remote->fd = ends[0];
	if (remote->pid) {
		close(ends[1]);
		return;
	}
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(ends[1], STDOUT_FILENO);
	dup2(ends[1], STDERR_FILENO);
	if (host)
		execlp(rsh, rsh, host, line, NULL);
	else
		execl("/bin/sh", "sh", "-c", line, NULL);
	die(127, "cannot run %s: %m", rsh);
}

/* The next line, cut to the room for it; NULL at the end or at the deadline. */
static char *next_line(struct remote *remote)
{
	struct pollfd ready = { .fd = remote->fd, .events = POLLIN };
	char line[1024], c;
	size_t len = 0;
	time_t left;

	while ((left = remote->deadline - time(NULL)) > 0 &&
	       poll(&ready, 1, left * 1000) > 0 &&
	       read(remote->fd, &c, 1) == 1) {
		if (c == '\n')
			return format("%.*s", (int)len, line);
		if (len < sizeof(line) && c && c != '\r')
			line[len++] = c;
	}
	return NULL;
}

/* The agent has escaped its values, but whatever answers need not be the agent. */
static char *harmless(char *text)
{
	for (char *c = text; *c; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
	return text;
}

bool remote_read(struct remote *remote, struct answer *answer)
{
	static const char *const words[] = { "node", "rail",	"port",
					     "done", "warning", "error" };
	char *line;

	while ((line = next_line(remote))) {
		char *rest = line;

		answer->word = strsep(&rest, "\t");
		for (size_t i = 0; i < ARRAY_SIZE(answer->values); i++)
			answer->values[i] =
				rest ? harmless(strsep(&rest, "\t")) : "-";
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			if (!strcmp(answer->word, words[i]))
				return true;
		/* A greeting, perhaps; or why the agent has not started. */
		if (*line)
			remote->remark = harmless(line);
	}
	return false;
}

const char *remote_expect(struct remote *remote, const char *word,
			  struct answer *answer)
{
	while (remote_read(remote, answer)) {
		if (!strcmp(answer->word, word))
			return NULL;
		if (!strcmp(answer->word, "error"))
			return answer->values[0];
	}
	return remote_silence(remote);
}

const char *remote_silence(const struct remote *remote)
{
	if (time(NULL) >= remote->deadline)
		return format("no answer in %d s", ANSWER_S);
	return remote->remark ?: "no answer";
}

void remote_end(struct remote *remote)
{
	close(remote->fd);
	kill(remote->pid, SIGTERM);
	waitpid(remote->pid, NULL, 0);
}
