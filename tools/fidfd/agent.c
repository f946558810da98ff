// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * fidfd agent: what "fidfd check" runs on each node. Each line of its answer is a word
 * and some values, with tabs between.
 *
 *   describe                                 "node", and a "rail" for each port
 *   serve fidfd|verbs DEVICE ADDRESS         "port", then "done" or "error"
 *   visit fidfd|verbs DEVICE ADDRESS PORT    "done" with the figures, or "error"
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include <rdma/fi_tagged.h>

#include "side.h"

/* An agent whose "check" has gone must not stay behind. */
#define LIFETIME_S 120
#define MEASURE_S 1.0
#define PING_LEN 8
#define WINDOW 8
#define TAG 0x1234
#define DATAGRAM_LEN 512

static struct side side;
static void *descriptor; /* of both the side's buffers */

static char *device_attribute(const char *device, const char *file)
{
	const char *text =
		read_line(format("/sys/class/infiniband/%s/%s", device, file));

	return printable(*text ? text : "-");
}

static int describe_node(void)
{
	static typeof(check_module) *const checks[] = {
		check_module,  check_node,     check_link,
		check_address, check_provider, check_versions
	};
	struct host host = {};
	struct utsname system;
	struct rlimit limit;
	struct rail *rails;
	size_t count;

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		struct diagnosis diagnosis = checks[i](&host);

		if (diagnosis.result == PASSED)
			continue;
		printf("%s\t%s; %s\n",
		       diagnosis.result == WARNED ? "warning" : "error",
		       printable(diagnosis.finding), printable(diagnosis.cure));
		if (diagnosis.result == FAILED)
			return 1;
	}
	uname(&system);
	getrlimit(RLIMIT_MEMLOCK, &limit);
	printf("node\t%s\t%s\t%s\t" FIDFD_VERSION "\t%u.%u\t%s\n",
	       printable(system.release), system.machine,
	       printable(read_line("/sys/module/fidfd/version")),
	       FI_MAJOR(libfabric.version()), FI_MINOR(libfabric.version()),
	       limit.rlim_cur == RLIM_INFINITY ?
		       "unlimited" :
		       describe_bytes(limit.rlim_cur));

	count = list_rails(&host, &rails);
	for (struct rail *rail = rails; rail < rails + count; rail++)
		printf("rail\t%s\t%s\t%s\t%s\t%s\t%s\n",
		       printable(rail->device), rail->address, rail->subnet,
		       printable(read_line(
			       format("/sys/class/net/%s/mtu", rail->link))),
		       device_attribute(rail->device,
					format("ports/%u/rate", rail->port)),
		       device_attribute(rail->device, "fw_ver"));
	return 0;
}

/* Each side gives the other a few bytes, over the connection. */
static bool swap(const void *ours, void *theirs, size_t len)
{
	return finish(&side, fi_send(side.ep, ours, len, NULL, 0, NULL),
		      NULL) &&
	       finish(&side, fi_recv(side.ep, theirs, len, NULL, 0, NULL),
		      NULL);
}

/* Makes an endpoint beside the connection, and learns its peer's name. */
static bool pair_up(enum fi_ep_type type, struct fid_ep **ep, fi_addr_t *peer)
{
	struct fi_info *hints = libfabric.dupinfo(NULL), *info;
	struct sockaddr_in6 ours = {}, theirs;
	size_t len = sizeof(ours);
	struct fid_av *av;

	if (!hints || !TRY(&side, fi_getname(&side.ep->fid, &ours, &len)))
		return false;
	ours.sin6_port = 0;
	hints->caps = FI_MSG | FI_TAGGED;
	hints->ep_attr->type = type;
	hints->src_addr = &ours;
	hints->src_addrlen = len;
	hints->fabric_attr->prov_name = format("fidfd");
	len = sizeof(ours);
	return TRY(&side, libfabric.getinfo(FI_VERSION(1, 17), NULL, NULL, 0,
					    hints, &info)) &&
	       TRY(&side, fi_av_open(side.domain, &(struct fi_av_attr){}, &av,
				     NULL)) &&
	       TRY(&side,
		   setup_endpoint(side.domain, info, &av->fid, side.cq, ep)
			   .ret) &&
	       TRY(&side, fi_enable(*ep)) &&
	       TRY(&side, fi_getname(&(*ep)->fid, &ours, &len)) &&
	       swap(&ours, &theirs, sizeof(ours)) &&
	       TRY(&side, fi_av_insert(av, &theirs, 1, peer, 0, NULL));
}

static bool echo_tagged(enum fi_ep_type type, size_t len, bool client)
{
	struct fid_ep *ep;
	fi_addr_t peer;

	if (!pair_up(type, &ep, &peer))
		return false;
	scramble(&side, len);
	if (client &&
	    !finish(&side, fi_tsend(ep, side.out, len, NULL, peer, TAG, NULL),
		    NULL))
		return false;
	if (!finish(&side, fi_trecv(ep, side.in, len, NULL, peer, TAG, 0, NULL),
		    NULL))
		return false;
	if (client)
		return came_back(&side, len);
	return finish(&side, fi_tsend(ep, side.in, len, NULL, peer, TAG, NULL),
		      NULL);
}

/* Sets *@kinds to what has been checked, besides what visit() does. */
static bool echo_unconnected(bool client, const char **kinds)
{
	struct fi_info *hints = libfabric.dupinfo(NULL), *info;

	*kinds = "messages, reads, writes, atomics, tags";
	side.stage = "a tagged message between RDM endpoints";
	if (!hints || !echo_tagged(FI_EP_RDM, MAX_LEN, client))
		return false;

	/* iWARP has none. */
	hints->ep_attr->type = FI_EP_DGRAM;
	hints->domain_attr->name = format("%s", side.device);
	hints->fabric_attr->prov_name = format("fidfd");
	if (libfabric.getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info))
		return true;
	*kinds = format("%s, datagrams", *kinds);
	side.stage = "a datagram";
	return echo_tagged(FI_EP_DGRAM, DATAGRAM_LEN, client);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

/* Spins, as MPI does, for the next completion of a send or of a receive. */
static bool spin_for(uint64_t direction, size_t *len)
{
	struct fi_cq_err_entry error = {};
	static unsigned int sends;
	struct fi_cq_msg_entry entry;
	ssize_t ret;

	while (direction == FI_RECV || !sends) {
		ret = fi_cq_read(side.cq, &entry, 1);
		if (ret == -FI_EAGAIN)
			continue;
		if (ret == -FI_EAVAIL && fi_cq_readerr(side.cq, &error, 0) > 0)
			ret = -error.err;
		if (!TRY(&side, ret))
			return false;
		if (entry.flags & FI_RECV) {
			*len = entry.len;
			if (direction == FI_RECV)
				return true;
			continue;
		}
		sends++;
	}
	sends--;
	return true;
}

static bool post_receive(void)
{
	return TRY(&side,
		   fi_recv(side.ep, side.in, MAX_LEN, descriptor, 0, NULL));
}

static bool post_send(size_t len)
{
	return TRY(&side, fi_send(side.ep, side.out, len, descriptor, 0, NULL));
}

static bool prepare_to_measure(void)
{
	struct fid_mr *mr;

	side.stage = "registering memory";
	if (side.verbs) {
		if (!TRY(&side,
			 fi_mr_reg(side.domain, side.out, 2 * MAX_LEN,
				   FI_SEND | FI_RECV, 0, 0, 0, &mr, NULL)))
			return false;
		descriptor = fi_mr_desc(mr);
	}
	side.stage = "measuring";
	return true;
}

/* Answers each short message, and takes the long ones in silence. */
static bool be_measured(void)
{
	size_t len = 0, unused;

	for (int i = 0; i < 2 * WINDOW; i++)
		if (!post_receive())
			return false;
	while (len != DONE_LEN)
		if (!spin_for(FI_RECV, &len) ||
		    (len != MAX_LEN &&
		     !TRY(&side, fi_inject(side.ep, &unused, len, 0))) ||
		    !post_receive())
			return false;
	return true;
}

static bool ping(size_t len)
{
	return post_receive() &&
	       TRY(&side, fi_inject(side.ep, side.out, len, 0)) &&
	       spin_for(FI_RECV, &len);
}

/* Sets the one-way time of a short message in µs, and a stream's MB/s. */
static bool measure(double *latency, double *bandwidth)
{
	size_t count, unused;
	double start;

	if (!ping(PING_LEN))
		return false;
	for (count = 0, start = now(); now() < start + MEASURE_S; count++)
		if (!ping(PING_LEN))
			return false;
	*latency = (now() - start) / count / 2 * 1e6;

	for (count = 0, start = now(); now() < start + MEASURE_S; count++)
		if ((count >= WINDOW && !spin_for(FI_SEND, &unused)) ||
		    !post_send(MAX_LEN))
			return false;
	for (size_t left = count < WINDOW ? count : WINDOW; left; left--)
		if (!spin_for(FI_SEND, &unused))
			return false;
	if (!ping(DONE_LEN))
		return false;
	*bandwidth = count * MAX_LEN / (now() - start) / 1e6;
	return true;
}

static bool run_server(const char *address)
{
	const char *port, *kinds;
	struct fi_eq_cm_entry entry;
	uint32_t event;

	if (!listen_at(&side, address, "0") || !listening_port(&side, &port))
		return false;
	printf("port\t%s\n", port);
	flush_output();
	if (!(side.verbs ? take_call(&side) :
			   serve(&side) && echo_unconnected(false, &kinds)) ||
	    !prepare_to_measure() || !be_measured())
		return false;
	/* Our last message must not be lost by our leaving first. */
	fi_eq_sread(side.eq, &event, &entry, sizeof(entry), TIMEOUT_MS, 0);
	puts("done");
	return true;
}

static bool run_client(const char *address, const char *port)
{
	double latency, bandwidth;
	const char *kinds = "-";

	if (!(side.verbs ? call(&side, address, port) :
			   visit(&side, address, port) &&
				   echo_unconnected(true, &kinds)) ||
	    !prepare_to_measure() || !measure(&latency, &bandwidth))
		return false;
	printf("done\t%.2f\t%.1f\t%s\n", latency, bandwidth, kinds);
	return true;
}

int cmd_agent(void)
{
	char *const *words = options.operands;
	size_t count = 0;
	bool client;

	alarm(LIFETIME_S);
	while (words[count])
		count++;
	if (count == 1 && !strcmp(words[0], "describe"))
		return describe_node();
	client = count == 5 && !strcmp(words[0], "visit");
	if (!client && (count != 4 || strcmp(words[0], "serve")))
		die(EXIT_USAGE, "agent is only for fidfd check to run");

	side.verbs = !strcmp(words[1], "verbs");
	side.device = words[2];
	turn_local_off();
	setenv("FI_PROVIDER", side.verbs ? "verbs" : "fidfd", 1);
	if (!load_libfabric())
		side.error = format("libfabric cannot be loaded");
	else if (client ? run_client(words[3], words[4]) : run_server(words[3]))
		return 0;
	printf("error\t%s\n", printable(side.error ?: "out of memory"));
	return 1;
}
