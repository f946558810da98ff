// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Checked transfers over one connection. A server echoes messages through a buffer that
 * is also its region, so its client can check each kind of access against another.
 */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "side.h"

#define REGION_KEY 1
/* Enough for rdma_cm to repeat a request three times. */
#define CONNECT_MS 20000
#define VERBS_MODES \
	(FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR)

bool succeeded(struct side *side, const char *call, long ret)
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
	const char *provider = side->verbs ? "verbs" : "fidfd";
	int ret = -FI_ENOMEM;

	if (hints) {
		hints->caps = side->verbs ? FI_MSG :
					    FI_MSG | FI_RMA | FI_ATOMIC;
		if (side->verbs)
			hints->domain_attr->mr_mode = VERBS_MODES;
		hints->ep_attr->type = FI_EP_MSG;
		hints->fabric_attr->prov_name = format("%s", provider);
		if (side->device)
			hints->domain_attr->name = format("%s", side->device);
		ret = libfabric.getinfo(FI_VERSION(1, 17), node, port, flags,
					hints, &side->info);
	}
	if (ret == -FI_ENODATA)
		side->error = format("libfabric finds no %s domain for %s",
				     provider, node);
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
bool finish(struct side *side, ssize_t ret, size_t *len)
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

bool listen_at(struct side *side, const char *node, const char *port)
{
	return resolve(side, node, port, FI_SOURCE) &&
	       set_up(side, setup_listener(side->fabric, side->info, side->eq,
					   &side->pep));
}

bool listening_port(struct side *side, const char **port)
{
	struct sockaddr_in6 name; /* the port is in one place for both families */
	size_t len = sizeof(name);

	if (!TRY(side, fi_getname(&side->pep->fid, &name, &len)))
		return false;
	*port = format("%u", ntohs(name.sin6_port));
	return true;
}

bool take_call(struct side *side)
{
	const uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE;
	struct fid_mr *mr;

	return await_event(side, FI_CONNREQ, -1) && open_endpoint(side) &&
	       (side->verbs ||
		TRY(side, fi_mr_reg(side->domain, side->out, MAX_LEN, access, 0,
				    REGION_KEY, 0, &mr, NULL))) &&
	       TRY(side, fi_accept(side->ep, NULL, 0)) &&
	       await_event(side, FI_CONNECTED, CONNECT_MS);
}

bool call(struct side *side, const char *node, const char *port)
{
	return resolve(side, node, port, 0) && open_endpoint(side) &&
	       TRY(side,
		   fi_connect(side->ep, side->info->dest_addr, NULL, 0)) &&
	       await_event(side, FI_CONNECTED, CONNECT_MS);
}

bool serve(struct side *side)
{
	size_t len = 0;

	if (!take_call(side))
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

void scramble(struct side *side, size_t len)
{
	static uint32_t state = 1;

	for (size_t i = 0; i < len; i++) {
		state = state * 1664525 + 1013904223;
		side->out[i] = state >> 24;
	}
}

bool came_back(struct side *side, size_t len)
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
bool visit(struct side *side, const char *node, const char *port)
{
	static const size_t sizes[] = { 1, 64, 16000, 65537, MAX_LEN };

	if (!call(side, node, port))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		if (!echo(side, sizes[i]) ||
		    !read_back(side, "a read", sizes[i]) ||
		    !write_anew(side, sizes[i]))
			return false;
	return add_atomically(side) && echo(side, DONE_LEN);
}

/* The provider reads these anew for each fabric. */
void turn_local_off(void)
{
	setenv("FI_FIDFD_LOCAL", "0", 1);
	unsetenv("FI_FIDFD_ONE_NODE");
}
