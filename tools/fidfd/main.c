// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fidfd.h"

struct options options = { .interval = 1, .port = 7470 };

static const char help[] =
	"Usage: fidfd COMMAND [OPTION...]\n"
	"\n"
	"  run COMMAND...    run a program or an MPI launcher on fidfd\n"
	"  env               print the variables that do so, for a shell's eval\n"
	"  show [SECTION]    list devices, fabrics, domains, endpoints, peers,\n"
	"                    paths, rails, queues and avs, or one of those\n"
	"  why PID           say what a process is waiting for\n"
	"  stat              traffic and kernel CPU time of each process\n"
	"  top               the same as live rates\n"
	"  monitor           connections and errors as they happen\n"
	"  doctor [ADDRESS]  check this node, and transfers to a listening one\n"
	"  check HOST...     try each rail between nodes, and measure it beside verbs\n"
	"\n"
	"  -j, --json           print JSON\n"
	"  -p, --pid PID        only this process (show, stat, top, monitor)\n"
	"  -d, --device NAME    only this RDMA device, or \"local\" for none\n"
	"  -m, --prometheus     print Prometheus's text format (stat)\n"
	"  -i, --interval SECS  between samples; 1 (top)\n"
	"  -n, --count N        stop after N samples or events (top, monitor)\n"
	"  -l, --listen         answer one other node's doctor (doctor)\n"
	"  -P, --port PORT      on which doctors meet; 7470 (doctor)\n"
	"  -r, --rsh PROGRAM    what runs a command on a host; ssh (check)\n"
	"  -h, --help           print this\n"
	"  -V, --version        print the release\n"
	"\n"
	"Root sees every user's objects, and others their own. See fidfd(8).\n";

static const struct option long_options[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "pid", required_argument, NULL, 'p' },
	{ "device", required_argument, NULL, 'd' },
	{ "prometheus", no_argument, NULL, 'm' },
	{ "interval", required_argument, NULL, 'i' },
	{ "count", required_argument, NULL, 'n' },
	{ "listen", no_argument, NULL, 'l' },
	{ "port", required_argument, NULL, 'P' },
	{ "rsh", required_argument, NULL, 'r' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{}
};

static const struct command {
	const char *name;
	int (*run)(void);
	const char *options;
	int operands; /* at most */
} commands[] = {
	{ "run", cmd_run, "", INT_MAX },
	{ "env", cmd_env, "j", 0 },
	{ "show", cmd_show, "jpd", 1 },
	{ "why", cmd_why, "jd", 1 },
	{ "stat", cmd_stat, "jpdm", 0 },
	{ "top", cmd_top, "jpdin", 0 },
	{ "monitor", cmd_monitor, "jpdn", 0 },
	{ "doctor", cmd_doctor, "jdlP", 1 },
	{ "check", cmd_check, "r", INT_MAX },
	{ "agent", cmd_agent, "", INT_MAX },
};

/* The message stays one line, whatever the user has put into it. */
void die(int status, const char *fmt, ...)
{
	va_list args;
	char text[512];

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	fputs("fidfd: ", stderr);
	for (const unsigned char *c = (void *)text; *c; c++)
		fprintf(stderr, *c < ' ' || *c > '~' ? "\\x%02x" : "%c", *c);
	fputc('\n', stderr);
	exit(status);
}

/* Makes room for one more than @count elements. */
void *grow(void *array, size_t count, size_t size)
{
	if (count & (count - 1))
		return array;
	array = reallocarray(array, count ? 2 * count : 1, size);
	if (!array)
		die(1, "out of memory");
	return array;
}

char *format(const char *fmt, ...)
{
	va_list args;
	char *text;

	va_start(args, fmt);
	if (vasprintf(&text, fmt, args) < 0)
		die(1, "out of memory");
	va_end(args);
	return text;
}

void flush_output(void)
{
	if (fflush(stdout) || ferror(stdout))
		die(1, "cannot write the output: %m");
}

static unsigned long parse_number(const char *what, const char *text,
				  unsigned long max)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (*text < '0' || *text > '9' || *end || !value || value > max)
		die(EXIT_USAGE, "%s \"%s\" is not a number from 1 to %lu", what,
		    text, max);
	return value;
}

static double parse_interval(const char *text)
{
	char *end;
	double value = strtod(text, &end);

	if (*end || !(value >= 0.01 && value <= 86400))
		die(EXIT_USAGE,
		    "interval \"%s\" is not from 0.01 to 86400 seconds", text);
	return value;
}

static void set_option(int letter, const char *word)
{
	switch (letter) {
	case 'j':
		options.json = true;
		break;
	case 'p':
		options.pid = parse_number("pid", optarg, INT_MAX);
		break;
	case 'd':
		options.device = optarg;
		break;
	case 'm':
		options.prometheus = true;
		break;
	case 'i':
		options.interval = parse_interval(optarg);
		break;
	case 'n':
		options.count = parse_number("count", optarg, INT_MAX);
		break;
	case 'l':
		options.listen = true;
		break;
	case 'P':
		options.port = parse_number("port", optarg, UINT16_MAX);
		break;
	case 'r':
		options.rsh = optarg;
		break;
	case 'h':
	case 'V':
		fputs(letter == 'h' ? help : "fidfd " FIDFD_VERSION "\n",
		      stdout);
		flush_output();
		exit(0);
	case ':':
		die(EXIT_USAGE, "option %s needs a value", word);
	default:
		if (optopt && strncmp(word, "--", 2))
			word = format("-%c", optopt);
		die(EXIT_USAGE, "unknown option %s; try --help", word);
	}
}

static const struct command *find_command(const char *name)
{
	if (!name)
		die(EXIT_USAGE, "no command; try --help");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(name, commands[i].name))
			return &commands[i];
	die(EXIT_USAGE, "unknown command \"%s\"; try --help", name);
}

#define LETTERS ":jp:d:mi:n:lP:r:hV"

static void read_options(int argc, char **argv, const char *letters,
			 bool *given)
{
	int letter;

	/* This makes getopt_long() look at the first letter again. */
	optind = 0;
	while ((letter = getopt_long(argc, argv, letters, long_options,
				     NULL)) != -1) {
		set_option(letter, argv[optind - 1]);
		given[letter] = true;
	}
}

int main(int argc, char **argv)
{
	const struct command *command;
	bool given[UCHAR_MAX + 1] = {};
	int status;

	read_options(argc, argv, "+" LETTERS, given);
	command = find_command(argv[optind]);
	argc -= optind;
	argv += optind;
	/* The options after another program's name are that program's. */
	read_options(argc, argv,
		     command->run == cmd_run ? "+" LETTERS : LETTERS, given);
	for (const struct option *o = long_options; o->name; o++)
		if (given[o->val] && !strchr(command->options, o->val))
			die(EXIT_USAGE, "%s takes no --%s", command->name,
			    o->name);
	if (options.json && options.prometheus)
		die(EXIT_USAGE, "choose one of --json and --prometheus");
	options.operands = argv + optind;
	options.operand = argv[optind];
	if (argc - optind > command->operands)
		die(EXIT_USAGE, "unexpected argument \"%s\"",
		    options.operands[command->operands]);
	if (command->run == cmd_why) {
		if (!options.operand)
			die(EXIT_USAGE, "why needs a pid");
		options.pid = parse_number("pid", options.operand, INT_MAX);
	}

	status = command->run();
	flush_output();
	return status;
}
