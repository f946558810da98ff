// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The doctor's transfers. A server echoes messages through a buffer that is
 * also its region, so its client can check each kind of access against another.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "../common/setup.h"
#include "doctor.h"

#define REGION_KEY 1
#define MAX_LEN (1 << 20)
#define TIMEOUT_MS 60000
#define DONE_LEN 2 /* the client's last message, once it is satisfied */

#define WORK_WITH "messages, RMA and atomics work with "
#define CHECK_MTU \
	"check the link's MTU at both ends and in the switch, and see dmesg"
#define SEE_LOG \
	"FI_LOG_LEVEL=info and dmesg say more; --port picks another port"

#define TRY(side, call) succeeded(side, #call, call)

/* What is opened is left to the end of the process. */
struct side {
	const char *device; /* or NULL for the domain that has the address */
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_pep *pep;
	struct fid_ep *ep;
	const char *stage;
	char *error;
	unsigned char out[MAX_LEN] __attribute__((aligned(8)));
	unsigned char in[MAX_LEN];
};

static bool succeeded(struct side *side, const char *call, long ret)
{
	if (ret < 0 && !side->error)
		side->error = format(
			"%s: %s",
			side->stage ?:
				format("%.*s", (int)strcspn(call, "("), call),
			libfabric.strerror(-ret));
	return ret >= 0;
}

static bool set_up(struct side *side, struct setup_result result)
{
	return succeeded(side, result.call, result.ret);
}

static bool resolve(struct side *side, const char *node, const char *port,
		    uint64_t flags)
{
	struct fi_info *hints = libfabric.dupinfo(NULL);
	int ret = -FI_ENOMEM;

	if (hints) {
		hints->caps = FI_MSG | FI_RMA | FI_ATOMIC;
		hints->ep_attr->type = FI_EP_MSG;
		hints->fabric_attr->prov_name = format("fidfd");
		if (side->device)
			hints->domain_attr->name = format("%s", side->device);
		ret = libfabric.getinfo(FI_VERSION(1, 17), node, port, flags,
					hints, &side->info);
	}
	if (ret == -FI_ENODATA)
		side->error =
			format("libfabric finds no fidfd domain for %s", node);
	return succeeded(side, "fi_getinfo", ret) &&
	       succeeded(side, "fi_fabric",
			 libfabric.fabric(side->info->fabric_attr,
					  &side->fabric, NULL)) &&
	       TRY(side,
		   fi_eq_open(side->fabric,
			      &(struct fi_eq_attr){ .wait_obj = FI_WAIT_FD },
			      &side->eq, NULL));
}

static bool open_endpoint(struct side *side)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_MSG,
				   .wait_obj = FI_WAIT_FD };

	return TRY(side,
		   fi_domain(side->fabric, side->info, &side->domain, NULL)) &&
	       TRY(side, fi_cq_open(side->domain, &attr, &side->cq, NULL)) &&
	       set_up(side,
		      setup_endpoint(side->domain, side->info, &side->eq->fid,
				     side->cq, &side->ep));
}

/* Further callers are left unanswered. */
static bool await_event(struct side *side, uint32_t wanted, int timeout_ms)
{
	struct fi_info *info;
	uint32_t event;
	int ret;

	do {
		ret = setup_next_event(side->eq, timeout_ms, &event, &info);
	} while (!ret && event != wanted);
	if (!ret && wanted == FI_CONNREQ)
		side->info = info;
	return succeeded(side, "connecting",
			 ret == -FI_EAGAIN ? -FI_ETIMEDOUT : ret);
}

/* Waits for the one operation whose post gave @ret. */
static bool finish(struct side *side, ssize_t ret, size_t *len)
{
	struct fi_cq_err_entry error = {};
	struct fi_cq_msg_entry entry;

	if (!ret)
		ret = fi_cq_sread(side->cq, &entry, 1, NULL, TIMEOUT_MS);
	if (ret == -FI_EAVAIL && fi_cq_readerr(side->cq, &error, 0) > 0)
		ret = -error.err;
	if (ret > 0 && len)
		*len = entry.len;
	return TRY(side, ret == -FI_EAGAIN ? -FI_ETIMEDOUT : ret);
}

static bool listen_at(struct side *side, const char *node, const char *port)
{
	return resolve(side, node, port, FI_SOURCE) &&
	       set_up(side, setup_listener(side->fabric, side->info, side->eq,
					   &side->pep));
}

static bool serve(struct side *side)
{
	const uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE;
	struct fid_mr *mr;
	size_t len = 0;

	if (!await_event(side, FI_CONNREQ, -1) || !open_endpoint(side) ||
	    !TRY(side, fi_mr_reg(side->domain, side->out, MAX_LEN, access, 0,
				 REGION_KEY, 0, &mr, NULL)) ||
	    !TRY(side, fi_accept(side->ep, NULL, 0)) ||
	    !await_event(side, FI_CONNECTED, TIMEOUT_MS))
		return false;
	side->stage = "the other node did not finish";
	while (len != DONE_LEN)
		if (!finish(side,
			    fi_recv(side->ep, side->out, MAX_LEN, NULL, 0,
				    NULL),
			    &len) ||
		    !finish(side,
			    fi_send(side->ep, side->out, len, NULL, 0, NULL),
			    NULL))
			return false;
	return true;
}

static void *server_thread(void *side)
{
	serve(side);
	return NULL;
}

static void scramble(struct side *side, size_t len)
{
	static uint32_t state = 1;

	for (size_t i = 0; i < len; i++) {
		state = state * 1664525 + 1013904223;
		side->out[i] = state >> 24;
	}
}

static bool came_back(struct side *side, size_t len)
{
	if (memcmp(side->in, side->out, len))
		side->error = format("%s: the data differs", side->stage);
	memset(side->in, 0, len);
	return !side->error;
}

static bool echo(struct side *side, size_t len)
{
	side->stage = format("a message of %zu bytes", len);
	scramble(side, len);
	return finish(side, fi_send(side->ep, side->out, len, NULL, 0, NULL),
		      NULL) &&
	       finish(side, fi_recv(side->ep, side->in, len, NULL, 0, NULL),
		      NULL) &&
	       came_back(side, len);
}

static bool read_back(struct side *side, const char *what, size_t len)
{
	side->stage = format("%s of %zu bytes", what, len);
	return finish(side,
		      fi_read(side->ep, side->in, len, NULL, 0, 0, REGION_KEY,
			      NULL),
		      NULL) &&
	       came_back(side, len);
}

static bool write_anew(struct side *side, size_t len)
{
	side->stage = format("a write of %zu bytes", len);
	scramble(side, len);
	return finish(side,
		      fi_write(side->ep, side->out, len, NULL, 0, 0, REGION_KEY,
			       NULL),
		      NULL) &&
	       read_back(side, "a write and read", len);
}

/* Of one byte, which needs no agreement on byte order. */
static bool add_atomically(struct side *side)
{
	uint8_t one = 1;

	side->stage = "an atomic add";
	if (!finish(side,
		    fi_fetch_atomic(side->ep, &one, 1, NULL, side->in, NULL, 0,
				    0, REGION_KEY, FI_UINT8, FI_SUM, NULL),
		    NULL) ||
	    !came_back(side, 1))
		return false;
	side->out[0]++;
	return read_back(side, "an atomic add and read", 1);
}

/* The sizes are of one frame, of several, and of transfers without a copy. */
static bool visit(struct side *side, const char *node, const char *port)
{
	static const size_t sizes[] = { 1, 64, 16000, 65537, MAX_LEN };

	if (!resolve(side, node, port, 0) || !open_endpoint(side) ||
	    !TRY(side, fi_connect(side->ep, side->info->dest_addr, NULL, 0)) ||
	    !await_event(side, FI_CONNECTED, TIMEOUT_MS))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		if (!echo(side, sizes[i]) ||
		    !read_back(side, "a read", sizes[i]) ||
		    !write_anew(side, sizes[i]))
			return false;
	return add_atomically(side) && echo(side, DONE_LEN);
}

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

/* The provider reads these anew for each fabric. */
static void turn_local_off(void)
{
	setenv("FI_FIDFD_LOCAL", "0", 1);
	unsetenv("FI_FIDFD_ONE_NODE");
}

/* Serves and visits at one of our own addresses. Returns the side that failed. */
static const struct side *visit_self(struct side pair[2], const char *address)
{
	struct side *server = &pair[0], *client = &pair[1];
	struct sockaddr_in6 name; /* the port is in one place for both families */
	size_t len = sizeof(name);
	pthread_t thread;

	if (!listen_at(server, address, "0") ||
	    !TRY(server, fi_getname(&server->pep->fid, &name, &len)) ||
	    !succeeded(server, "pthread_create",
		       -pthread_create(&thread, NULL, server_thread, server)))
		return server;
	if (!visit(client, address, format("%u", ntohs(name.sin6_port))))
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
