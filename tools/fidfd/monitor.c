// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* fidfd monitor: a line for each event. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "fidfd.h"

static void print_path(struct record path)
{
	char *device = describe(path, FIDFD_A_DEVICE);
	char *from = describe(path, FIDFD_A_LOCAL);
	char *to = describe(path, FIDFD_A_PEER);

	printf(" [%s %s > %s]", device, from, to);
	free(device);
	free(from);
	free(to);
}

static void print_line(struct record event)
{
	static const struct {
		const char *before;
		int attr;
		const char *after;
	} words[] = {
		{ " pid ", FIDFD_A_PID, "" },
		{ " (", FIDFD_A_COMMAND, ")" },
		{ " ", FIDFD_A_DEVICE, "" },
		{ " endpoint ", FIDFD_A_ID, "" },
		{ " ", FIDFD_A_EVENT, "" },
		{ " ", FIDFD_A_OPCODE, "" },
		{ " ", FIDFD_A_PEER, "" },
		{ ": ", FIDFD_A_ERROR, "" },
		{ " (via ", FIDFD_A_TRANSPORT, ")" },
		{ ": ", FIDFD_A_HW_ERROR, "" },
	};
	uint64_t ms = number(event, FIDFD_A_TIME_NS) / 1000000;
	time_t seconds = ms / 1000;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "%T", localtime(&seconds));
	printf("%s.%03u", stamp, (unsigned int)(ms % 1000));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		char *text = describe(event, words[i].attr);

		if (find(event, words[i].attr))
			printf("%s%s%s", words[i].before, text, words[i].after);
		free(text);
	}
	if (find(event, FIDFD_A_PATH))
		print_path(attr_nest(find(event, FIDFD_A_PATH)));
}

static bool print_event(struct record event)
{
	static unsigned long count;

	if (options.json)
		print_json(event);
	else
		print_line(event);
	putchar('\n');
	flush_output();
	return ++count != options.count;
}

int cmd_monitor(void)
{
	subscribe(print_event);
	return 0;
}
