// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* fidfd doctor: checks in order, each with a cure for its failure. */
#include <stdio.h>

#include "doctor.h"

enum step {
	STACK,
	MODULE,
	NODE,
	LINK,
	ADDRESS,
	PROVIDER,
	VERSIONS,
	LOOPBACK,
	PEER
};

/* clang-format off */
static const struct check {
	const char *name;
	struct diagnosis (*run)(struct host *host);
	unsigned int needs; /* the steps that must not have failed */
} checks[] = {
	[STACK]		= { "rdma-stack", check_stack, 0 },
	[MODULE]	= { "module", check_module, 1 << STACK },
	[NODE]		= { "device-node", check_node, 1 << MODULE },
	[LINK]		= { "link", check_link, 1 << NODE },
	[ADDRESS]	= { "address", check_address, 1 << LINK },
	[PROVIDER]	= { "provider", check_provider, 0 },
	[VERSIONS]	= { "versions", check_versions, 1 << NODE },
	[LOOPBACK]	= { "loopback", check_loopback,
			    1 << ADDRESS | 1 << PROVIDER | 1 << VERSIONS },
	[PEER]		= { "peer", check_peer, 1 << ADDRESS | 1 << LOOPBACK },
};

/* clang-format on */

static void print_diagnosis(enum step step, struct diagnosis diagnosis)
{
	static const char *const results[] = { "ok", "warning", "failed",
					       "skipped" };
	const char *result = results[diagnosis.result];

	if (!options.json) {
		printf("%-7s  %-11s  %s\n", result, checks[step].name,
		       printable(diagnosis.finding));
		if (diagnosis.cure)
			printf("%22scure: %s\n", "", printable(diagnosis.cure));
		flush_output();
		return;
	}
	printf("%c{\"check\":\"%s\",\"result\":\"%s\",\"finding\":",
	       step ? ',' : '[', checks[step].name, result);
	print_json_string(diagnosis.finding);
	if (diagnosis.cure) {
		fputs(",\"cure\":", stdout);
		print_json_string(diagnosis.cure);
	}
	putchar('}');
}

/* The local transport can be checked even if the device is of no use. */
static unsigned int needs(enum step step, const struct host *host)
{
	if (step == LOOPBACK && !host->no_local && *host->loopback &&
	    !options.device)
		return checks[step].needs & ~(1 << ADDRESS);
	return checks[step].needs;
}

int cmd_doctor(void)
{
	enum step last = options.operand || options.listen ? PEER : LOOPBACK;
	struct host host = {};
	unsigned int missing = 0;

	if (options.operand && options.listen)
		die(EXIT_USAGE, "give either --listen or an address");
	for (enum step step = 0; step <= last; step++) {
		unsigned int lacks = needs(step, &host) & missing;
		struct diagnosis diagnosis = { .result = SKIPPED };

		if (lacks)
			diagnosis.finding = format(
				"needs %s", checks[__builtin_ctz(lacks)].name);
		else
			diagnosis = checks[step].run(&host);
		if (diagnosis.result >= FAILED)
			missing |= 1 << step;
		print_diagnosis(step, diagnosis);
	}
	if (options.json)
		puts("]");
	return !!missing;
}
