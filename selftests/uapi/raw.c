// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <arpa/inet.h>
#include <string.h>
#include <sys/uio.h>

#include "raw.h"

static long or_errno(long result)
{
	return result < 0 ? -errno : result;
}

long call(int fd, unsigned long cmd, void *arg, size_t size)
{
	*(uint32_t *)arg = size;
	return fidfd_ioctl(fd, cmd, arg);
}

long plain(int fd, unsigned long cmd)
{
	return CALL(fd, cmd, fidfd_plain);
}

int must(long result)
{
	if (result < 0)
		FAIL("a call failed: %s", strerror(-result));
	return result;
}

long read_now(int fd, void *buf, size_t len)
{
	struct iovec iov = { buf, len };

	return or_errno(preadv2(fd, &iov, 1, -1, RWF_NOWAIT));
}

long wait_for(int fd, uint64_t threshold, int timeout_ms)
{
	return CALL(fd, FIDFD_WAIT, fidfd_wait, .threshold = threshold,
		    .timeout_ns = timeout_ms * 1000000LL);
}

int readiness(int fd)
{
	return poll_fd(fd, POLLIN, 0);
}

void *map(int fd, size_t len, uint64_t offset)
{
	void *area = fidfd_map(fd, len, offset);

	CHECK(area);
	return area;
}

int fabric_open(void)
{
	return must(fidfd_open());
}

struct fidfd_addr ipv4_addr(const char *text)
{
	struct fidfd_addr addr = { .ip[10] = 0xff, .ip[11] = 0xff };

	CHECK_EQ(1, inet_pton(AF_INET, text, &addr.ip[12]));
	return addr;
}

static uint32_t device_at(int fabric, const struct fidfd_addr *addr)
{
	struct fidfd_device_find find = { .addr = *addr };

	if (!has_device())
		return FIDFD_DEVICE_NONE;
	/* A new link's address takes a moment to reach the device. */
	WAIT_UNTIL(!call(fabric, FIDFD_DEVICE_FIND, &find, sizeof(find)));
	return find.out_index;
}

static uint32_t pin_flag(void)
{
	return pins_regions() ? FIDFD_DOMAIN_PINS_REGIONS : 0;
}

static long domain_open_as(int fabric, const struct fidfd_addr *addr,
			   bool local)
{
	uint32_t device = device_at(fabric, addr);

	return CALL(fabric, FIDFD_DOMAIN_CREATE, fidfd_domain_create,
		    .flags = (local ? FIDFD_DOMAIN_LOCAL : 0) | pin_flag(),
		    .device = device, .cache_entries = 64);
}

long domain_open(int fabric, const struct fidfd_addr *addr)
{
	return domain_open_as(fabric, addr, uses_local());
}

void raw_node_open_as(struct raw_node *node, const char *ipv4, bool local)
{
	node->addr = ipv4_addr(ipv4);
	node->local = local;
	node->railed = false;
	node->fabric = fabric_open();
	node->domain = must(domain_open_as(node->fabric, &node->addr, local));
}

void raw_node_open_railed(struct raw_node *node, const char *ipv4,
			  const char *rail, unsigned int peer_timeout)
{
	const struct fidfd_addr rails[] = { ipv4_addr(ipv4),
					    ipv4_addr(rail ?: ipv4) };

	*node = (struct raw_node){ .fabric = fabric_open(),
				   .addr = rails[0],
				   .railed = rail };
	device_at(node->fabric, &rails[1]);
	node->domain =
		must(CALL(node->fabric, FIDFD_DOMAIN_CREATE,
			  fidfd_domain_create, .flags = pin_flag(),
			  .device = device_at(node->fabric, &node->addr),
			  .cache_entries = 64, .peer_timeout = peer_timeout,
			  .rail_count = rail ? 1 + !!strcmp(rail, ipv4) : 0,
			  .rails = rail ? PTR(rails) : 0));
}

void raw_node_open_at(struct raw_node *node, const char *ipv4)
{
	raw_node_open_as(node, ipv4, uses_local());
}

void raw_node_open(struct raw_node *node)
{
	raw_node_open_at(node, test_env("ADDR"));
}

int eq_open(int fabric)
{
	return must(CALL(fabric, FIDFD_EQ_CREATE, fidfd_eq_create,
			 .flags = FIDFD_EQ_WRITABLE));
}

long eq_write(int eq, uint64_t context)
{
	struct fidfd_event event = { .context = context };

	return CALL(eq, FIDFD_EQ_WRITE, fidfd_eq_io, .event = PTR(&event),
		    .len = sizeof(event));
}

void eq_next(int eq, struct event *event)
{
	CHECK_EQ(0, wait_for(eq, 0, patience_ms()));
	must(read_now(eq, event, sizeof(*event)));
}

void eq_expect(int eq, uint32_t type, uint32_t error)
{
	struct event event;

	eq_next(eq, &event);
	CHECK_EQ(type, event.head.type);
	CHECK_EQ(error, event.head.error);
}

void cq_open(struct fidfd_cq_reader *cq, int domain, uint32_t entries)
{
	int fd = must(CALL(domain, FIDFD_CQ_CREATE, fidfd_cq_create,
			   .entries = entries));

	must(fidfd_cq_map(cq, fd, entries));
}

uint32_t cq_tail(const struct fidfd_cq_reader *cq)
{
	return __atomic_load_n(&cq->ring->tail, __ATOMIC_ACQUIRE);
}

uint32_t cq_consume(struct fidfd_cq_reader *cq, struct fidfd_cqe *cqes,
		    uint32_t max)
{
	int count = fidfd_cq_read(cq, cqes, max);

	return count == -EAGAIN || count == -ENODEV ? 0 : must(count);
}

struct fidfd_cqe raw_cq_next(struct fidfd_cq_reader *cq)
{
	struct fidfd_cqe cqe;

	if (!cq_consume(cq, &cqe, 1)) {
		CHECK_EQ(0, wait_for(cq->fd, 1, patience_ms()));
		CHECK_EQ(1, cq_consume(cq, &cqe, 1));
	}
	return cqe;
}

void raw_cq_expect(struct fidfd_cq_reader *cq, uint64_t context, int error)
{
	struct fidfd_cqe cqe = raw_cq_next(cq);

	CHECK_EQ(error, cqe.error);
	CHECK_EQ(context, cqe.context);
}

long long cq_waiting(const struct fidfd_cq_reader *cq)
{
	return fdinfo_value(0, cq->fd, "fidfd-pending") +
	       fdinfo_value(0, cq->fd, "fidfd-backlog");
}

int cntr_open(int domain)
{
	return must(plain(domain, FIDFD_CNTR_CREATE));
}

long cntr_update(int cntr, uint32_t op, uint64_t value)
{
	return cntr_defer(cntr, op, value, -1, 0, 0);
}

long cntr_defer(int cntr, uint32_t op, uint64_t value, int trigger,
		uint64_t threshold, uint64_t context)
{
	return CALL(cntr, FIDFD_CNTR_UPDATE, fidfd_cntr_update, .op = op,
		    .value = value, .trigger_fd = trigger,
		    .threshold = threshold, .context = context);
}

uint64_t cntr_value(int cntr)
{
	struct fidfd_cntr_page *page =
		map(cntr, sizeof(*page), FIDFD_MMAP_USER);
	uint64_t value = __atomic_load_n(&page->now.value, __ATOMIC_ACQUIRE);

	CHECK(!munmap(page, sizeof(*page)));
	return value;
}

int waitset_open(int fabric)
{
	return must(plain(fabric, FIDFD_WAITSET_CREATE));
}

int pollset_open(int domain)
{
	return must(plain(domain, FIDFD_POLLSET_CREATE));
}

long set_add(int set, int member, uint64_t context)
{
	return CALL(set, FIDFD_SET_ADD, fidfd_set_member, .fd = member,
		    .context = context);
}

long set_del(int set, int member)
{
	return CALL(set, FIDFD_SET_DEL, fidfd_set_member, .fd = member);
}

long set_read(int set, struct fidfd_ready *ready, uint32_t count)
{
	return CALL(set, FIDFD_SET_READ, fidfd_set_read, .count = count,
		    .ready = PTR(ready));
}

long block_in_wait(struct sleeper *sleeper)
{
	return wait_for(sleeper->fd, sleeper->threshold, -1);
}

long block_in_read(struct sleeper *sleeper)
{
	struct fidfd_event buf;

	return or_errno(read(sleeper->fd, &buf, sizeof(buf)));
}

long block_in_poll(struct sleeper *sleeper)
{
	return poll_fd(sleeper->fd, POLLIN, -1);
}

static void *sleeper_main(void *arg)
{
	struct sleeper *sleeper = arg;

	__atomic_store_n(&sleeper->tid, gettid(), __ATOMIC_RELEASE);
	sleeper->result = sleeper->block(sleeper);
	__atomic_store_n(&sleeper->done, true, __ATOMIC_RELEASE);
	return NULL;
}

void sleeper_start(struct sleeper *sleeper, long (*block)(struct sleeper *),
		   int fd, uint64_t threshold)
{
	*sleeper = (struct sleeper){
		.block = block,
		.fd = fd,
		.threshold = threshold,
	};
	CHECK_EQ(0,
		 pthread_create(&sleeper->thread, NULL, sleeper_main, sleeper));
	WAIT_UNTIL(__atomic_load_n(&sleeper->tid, __ATOMIC_ACQUIRE));
	wait_until_asleep(sleeper->tid);
	sleeper->switches = count_switches(sleeper->tid);
}

bool sleeper_undisturbed(struct sleeper *sleeper)
{
	return !__atomic_load_n(&sleeper->done, __ATOMIC_ACQUIRE) &&
	       process_state(sleeper->tid) == 'S' &&
	       count_switches(sleeper->tid) == sleeper->switches;
}

long sleeper_join(struct sleeper *sleeper)
{
	WAIT_UNTIL(__atomic_load_n(&sleeper->done, __ATOMIC_ACQUIRE));
	CHECK_EQ(0, pthread_join(sleeper->thread, NULL));
	return sleeper->result;
}

int av_open(int domain)
{
	return must(CALL(domain, FIDFD_AV_CREATE, fidfd_av_create));
}

long av_io(int domain, unsigned long cmd, uint32_t av, uint32_t count,
	   struct fidfd_addr *addrs, int64_t *indices)
{
	return CALL(domain, cmd, fidfd_av_io, .av = av, .count = count,
		    .addrs = PTR(addrs), .indices = PTR(indices));
}

int ep_open_as(int domain, enum fidfd_ep_type type, uint32_t flags)
{
	return must(CALL(domain, FIDFD_EP_CREATE, fidfd_ep_create, .type = type,
			 .flags = flags, .parent_fd = -1));
}

int ep_open(int domain)
{
	return ep_open_as(domain, FIDFD_EP_MSG, 0);
}

long ep_bind(int ep, int fd, uint32_t flags)
{
	return CALL(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = fd, .flags = flags);
}

long ep_bind_av(int ep, uint32_t av)
{
	return CALL(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = -1, .av = av);
}

long ep_set_name(int ep, struct fidfd_addr addr)
{
	return CALL(ep, FIDFD_EP_SETNAME, fidfd_ep_name, .addr = addr);
}

struct fidfd_addr ep_name(int ep)
{
	struct fidfd_ep_name cmd = {};

	must(call(ep, FIDFD_EP_GETNAME, &cmd, sizeof(cmd)));
	return cmd.addr;
}

uint32_t pep_flags(bool local)
{
	if (!local)
		return 0;
	return FIDFD_PEP_LOCAL | (has_device() ? 0 : FIDFD_PEP_NO_DEVICE);
}

int pep_listen(const struct raw_node *node, int eq, struct fidfd_addr *name)
{
	int pep = must(CALL(node->fabric, FIDFD_PEP_CREATE, fidfd_pep_create,
			    .flags = pep_flags(node->local) |
				     (node->railed ? FIDFD_PEP_PERSISTS : 0)));

	must(ep_bind(pep, eq, 0));
	must(ep_set_name(pep, node->addr));
	must(CALL(pep, FIDFD_PEP_LISTEN, fidfd_pep_listen));
	*name = ep_name(pep);
	return pep;
}

long post(int ep, const struct fidfd_op *ops, uint32_t count)
{
	return fidfd_ep_post(ep, ops, count);
}

static long post_one(int ep, uint8_t opcode, const void *buf, size_t len,
		     uint64_t context)
{
	struct fidfd_op op = {
		.opcode = opcode,
		.context = context,
		.buf = { PTR(buf), len },
		.peer = FIDFD_PEER_NONE,
	};

	return post(ep, &op, 1);
}

long post_send(int ep, const void *buf, size_t len, uint64_t context)
{
	return post_one(ep, FIDFD_OP_SEND, buf, len, context);
}

long post_recv(int ep, void *buf, size_t len, uint64_t context)
{
	return post_one(ep, FIDFD_OP_RECV, buf, len, context);
}

static void conn_bind(struct conn *conn, int ep, int queue, uint32_t role)
{
	must(ep_bind(ep, conn->eq, 0));
	if (queue >= 0)
		must(ep_bind(ep, queue, role));
}

void conn_open(struct conn *conn, const struct raw_node *node, int send_queue,
	       int recv_queue)
{
	struct fidfd_addr name;
	struct event request;

	conn->eq = eq_open(node->fabric);
	conn->pep = pep_listen(node, conn->eq, &name);
	conn->sender = ep_open(node->domain);
	conn_bind(conn, conn->sender, send_queue, FIDFD_BIND_SEND);
	must(CALL(conn->sender, FIDFD_EP_CONNECT, fidfd_cm, .addr = name));

	eq_next(conn->eq, &request);
	CHECK_EQ(FIDFD_EVENT_CONNREQ, request.head.type);
	conn->receiver =
		must(CALL(node->domain, FIDFD_EP_CREATE, fidfd_ep_create,
			  .type = FIDFD_EP_MSG, .parent_fd = conn->pep,
			  .index = request.head.value));
	conn_bind(conn, conn->receiver, recv_queue, FIDFD_BIND_RECV);
	must(CALL(conn->receiver, FIDFD_EP_ACCEPT, fidfd_cm));
	eq_expect(conn->eq, FIDFD_EVENT_CONNECTED, 0);
	eq_expect(conn->eq, FIDFD_EVENT_CONNECTED, 0);
}

void conn_deliver(struct conn *conn, uint64_t context)
{
	CHECK_EQ(1, post_recv(conn->receiver, NULL, 0, context));
	CHECK_EQ(1, post_send(conn->sender, NULL, 0, context));
}
