// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The doctor's checks that make transfers: within this node, and with another. */
#include <pthread.h>
#include <stdio.h>

#include "side.h"

#define WORK_WITH "messages, RMA and atomics work with "
#define CHECK_MTU \
	"check the link's MTU at both ends and in the switch, and see dmesg"
#define SEE_LOG \
	"FI_LOG_LEVEL=info and dmesg say more; --port picks another port"

/* What this process has sent or moved by one transport; 0 for an older module. */
static uint64_t bytes_carried(int attr)
{
	struct records objects = own_objects();
	uint64_t bytes = 0;

	for (struct record *rec = objects.at; rec != end_of(objects); rec++)
		bytes += number(attr_nest(find(*rec, FIDFD_A_TOTALS)), attr);
	records_free(&objects);
	return bytes;
}

static void *server_thread(void *side)
{
	serve(side);
	return NULL;
}

/* Serves and visits at one of our own addresses. Returns the side that failed. */
static const struct side *visit_self(struct side pair[2], const char *address)
{
	struct side *server = &pair[0], *client = &pair[1];
	const char *port;
	pthread_t thread;

	if (!listen_at(server, address, "0") ||
	    !listening_port(server, &port) ||
	    !succeeded(server, "pthread_create",
		       -pthread_create(&thread, NULL, server_thread, server)))
		return server;
	if (!visit(client, address, port))
		return client;
	pthread_join(thread, NULL);
	return NULL;
}

static struct diagnosis check_local(const struct host *host)
{
	static struct side pair[2];
	const struct side *failed = visit_self(
		pair, *host->address ? host->address : host->loopback);

	if (failed)
		return FAIL("FI_LOG_LEVEL=info and dmesg say more",
			    "by the local transport: %s", failed->error);
	if (bytes_carried(FIDFD_A_DEVICE_BYTES))
		return WARN("install one release of all packages",
			    "the provider does not use the local transport");
	return PASS(
		"one node works: messages, RMA and atomics pass by the local transport");
}

static struct diagnosis device_failure(const struct side *side)
{
	return FAIL(side->stage ? CHECK_MTU : SEE_LOG, "%s", side->error);
}

static struct diagnosis check_device(const struct host *host)
{
	uint64_t local_bytes = bytes_carried(FIDFD_A_LOCAL_BYTES);
	const struct side *failed;
	static struct side pair[2];

	turn_local_off();
	pair[0].device = host->device;
	pair[1].device = host->device;
	failed = visit_self(pair, host->address);
	if (failed)
		return device_failure(failed);
	if (bytes_carried(FIDFD_A_LOCAL_BYTES) != local_bytes)
		return FAIL(
			"install one release of all packages",
			"%s is untested: the provider ignores FI_FIDFD_LOCAL=0",
			host->device);
	if (host->no_local)
		return PASS(WORK_WITH "this node, by %s; %s", host->device,
			    host->no_local);
	return PASS(WORK_WITH "this node, by %s and by the local transport",
		    host->device);
}

struct diagnosis check_loopback(struct host *host)
{
	struct diagnosis local = {}, device;

	if (!host->no_local)
		local = check_local(host);
	if (local.result == FAILED || !*host->address)
		return local;
	device = check_device(host);
	return device.result == PASSED && local.result == WARNED ? local :
								   device;
}

/* check_device() has turned the local transport off, so no peer can use it. */
struct diagnosis check_peer(struct host *host)
{
	const char *port = format("%lu", options.port);
	const char *peer = options.operand ?: "the other node";
	static struct side side;

	if (host->no_device.finding)
		return FAIL(host->no_device.cure, "%s",
			    host->no_device.finding);

	side.device = options.device;
	if (options.operand) {
		if (!visit(&side, peer, port) && !side.stage)
			return FAIL(
				"run fidfd doctor --listen there first, and give the address that it prints",
				"%s", side.error);
	} else if (listen_at(&side, host->address, port)) {
		fprintf(stderr,
			"fidfd: now run on the other node: fidfd doctor -P %s %s\n",
			port, host->address);
		serve(&side);
	}
	if (side.error)
		return device_failure(&side);
	if (is_device_address(host, side.info->dest_addr))
		return PASS(
			WORK_WITH
			"a peer on this same node, by %s; that tests no link",
			side.info->domain_attr->name);
	if (host->one_node)
		return WARN(
			"unset FI_FIDFD_ONE_NODE for a job on several nodes",
			WORK_WITH
			"%s, but FI_FIDFD_ONE_NODE hides the device from programs",
			peer);
	return PASS(WORK_WITH "%s", peer);
}
