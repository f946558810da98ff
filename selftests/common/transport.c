// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Proof, from the module's and the device's counters, of what carried traffic. */
#include <stdio.h>
#include <unistd.h>

#include "common.h"

static const char *const counters[] = {
	[BY_LOCAL] = "fidfd-local-bytes",
	[BY_DEVICE] = "fidfd-device-bytes",
};

enum transport run_transport(void)
{
	if (!uses_local())
		return BY_DEVICE;
	return on_two_nodes() ? BY_EITHER : BY_LOCAL;
}

size_t target_pins(size_t len)
{
	return uses_local() ? 0 : len;
}

void check_transport(int ep, enum transport wanted)
{
	const char *other = counters[wanted == BY_LOCAL ? BY_DEVICE : BY_LOCAL];

	if (wanted == BY_EITHER)
		return;
	if (fdinfo_value(0, ep, other) > 0)
		FAIL("the wrong transport was used: %s is not 0", other);
	if (fdinfo_value(0, ep, "fidfd-sent-bytes") > 0 &&
	    fdinfo_value(0, ep, counters[wanted]) <= 0)
		FAIL("bytes were sent, but %s has none", counters[wanted]);
}

long long device_packets(const char *device)
{
	char path[128];

	snprintf(path, sizeof(path),
		 "/sys/class/infiniband/%s/ports/1/hw_counters/sent_pkts",
		 device);
	return access(path, R_OK) ? -1 : file_number(path, "");
}

/* sysfs keeps a value for some milliseconds. */
void check_packets_since(const char *device, long long before)
{
	if (before >= 0)
		WAIT_UNTIL(device_packets(device) != before);
}
