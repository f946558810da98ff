// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Puts the same calls to fidfd and to verbs, verbs;ofi_rxm, tcp and sockets. What
 * one of them accepts, fidfd accepts too, or else from-verbs.rst names it.
 * SIZES=verbose=1 prints every answer.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "harness.h"
#include "node.h"

#define AREA (256 * KiB)
#define REMOTE (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | REMOTE)
#define UNKNOWN_FLAG (1ULL << 23)
#define NOT_OPENED 77 /* a worker's exit status */
#define HANG_S 5

#define MSG (1 << FI_EP_MSG)
#define RDM (1 << FI_EP_RDM)
#define BOTH (MSG | RDM)

bool fresh_libfabric = true;

struct end {
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_av *av;
	struct fid_ep *ep;
	fi_addr_t peer;
	struct fi_info *request;
	size_t request_len;
	bool connected, failed;
};

/*
 * What the probes of one worker process share. They close nothing, since other
 * providers may crash in closing what a bad call has left.
 */
static struct {
	const char *provider;
	enum fi_ep_type type;
	int wait_ms; /* for the outcome of the call that is probed */
	struct fi_info *info;
	struct fi_info *active; /* for an endpoint that is not from a request */
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	char *out, *in; /* the halves of one region */
	void *desc;
	uint64_t key, addr; /* of @in */
	struct end a, b; /* a sends to b */
	bool paired, receive_posted;
} w;

static bool is_ours(void)
{
	return !strcmp(w.provider, "fidfd");
}

static bool is_verbs(void)
{
	return strstr(w.provider, "verbs");
}

/* Setting up. A failure here ends the worker. */

static struct fi_info *new_hints(enum fi_ep_type type)
{
	struct fi_info *hints = fi_allocinfo();

	hints->caps = FI_MSG | FI_RMA;
	if (type == FI_EP_RDM)
		hints->caps |= FI_TAGGED | FI_ATOMIC;
	hints->mode = FI_CONTEXT | FI_RX_CQ_DATA;
	hints->ep_attr->type = type;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
				      FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(w.provider);
	return hints;
}

static struct fi_info *find(const struct fi_info *hints)
{
	struct fi_info *info;

	if (fi_getinfo(NODE_API, test_env("ADDR"), NULL, FI_SOURCE, hints,
		       &info))
		return NULL;
	while (info && strcmp(info->fabric_attr->prov_name, w.provider))
		info = info->next;
	return info;
}

static uint64_t new_key(void)
{
	static uint64_t key;

	return ++key;
}

static struct fid_mr *new_region(void *buf, size_t len, uint64_t access)
{
	struct fid_mr *mr;

	CHECK_EQ(0, fi_mr_reg(w.domain, buf, len, access, 0, new_key(), 0, &mr,
			      NULL));
	return mr;
}

static void open_provider(void)
{
	struct fid_mr *mr;

	w.info = find(new_hints(w.type));
	if (!w.info || fi_fabric(w.info->fabric_attr, &w.fabric, NULL) ||
	    fi_domain(w.fabric, w.info, &w.domain, NULL))
		_exit(NOT_OPENED);

	w.out = buffer_alloc(2 * AREA);
	w.in = w.out + AREA;
	pattern_fill(w.out, AREA, 1);
	mr = new_region(w.out, 2 * AREA, ACCESS);
	w.desc = fi_mr_desc(mr);
	w.key = fi_mr_key(mr);
	w.addr = w.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ?
			 (uintptr_t)w.in :
			 AREA;
}

static void *new_context(void)
{
	return calloc(1, sizeof(struct fi_context2));
}

static struct fid_eq *new_eq(uint64_t flags)
{
	struct fi_eq_attr attr = { .size = 16, .flags = flags };
	struct fid_eq *eq;

	attr.wait_obj = FI_WAIT_UNSPEC;
	CHECK_EQ(0, fi_eq_open(w.fabric, &attr, &eq, NULL));
	return eq;
}

static struct fid_cq *new_cq(struct fid_domain *domain)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_DATA };
	struct fid_cq *cq;

	CHECK_EQ(0, fi_cq_open(domain, &attr, &cq, NULL));
	return cq;
}

/* These three give NULL if the provider has no such objects. */

static struct fid_av *new_av(void)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE, .count = 16 };
	struct fid_av *av;

	return fi_av_open(w.domain, &attr, &av, NULL) ? NULL : av;
}

static struct fid_cntr *new_cntr(void)
{
	struct fi_cntr_attr attr = {};
	struct fid_cntr *cntr;

	return fi_cntr_open(w.domain, &attr, &cntr, NULL) ? NULL : cntr;
}

static struct fid_poll *new_poll_set(void)
{
	struct fi_poll_attr attr = {};
	struct fid_poll *set;

	if (!w.domain->ops->poll_open)
		return NULL;
	return fi_poll_open(w.domain, &attr, &set) ? NULL : set;
}

static struct end unbound_end(struct fi_info *info)
{
	struct end end = { .cq = new_cq(w.domain) };

	if (w.type == FI_EP_MSG)
		end.eq = new_eq(0);
	else
		end.av = new_av();
	CHECK_EQ(0, fi_endpoint(w.domain, info, &end.ep, NULL));
	return end;
}

/* What an endpoint needs besides CQs. */
static struct fid *eq_or_av(struct end *end)
{
	return end->eq ? &end->eq->fid : &end->av->fid;
}

/* The CQ is bound for @directions. */
static struct end bound_end(struct fi_info *info, uint64_t directions)
{
	struct end end = unbound_end(info);

	CHECK_EQ(0, fi_ep_bind(end.ep, eq_or_av(&end), 0));
	if (directions)
		CHECK_EQ(0, fi_ep_bind(end.ep, &end.cq->fid, directions));
	return end;
}

static struct end new_end(struct fi_info *info)
{
	return bound_end(info, FI_TRANSMIT | FI_RECV);
}

static void read_event(struct end *end)
{
	union {
		struct fi_eq_cm_entry entry;
		char room[KiB];
	} event;
	uint32_t type;
	ssize_t ret = fi_eq_read(end->eq, &type, &event, sizeof(event), 0);

	end->failed |= ret == -FI_EAVAIL;
	end->connected |= ret > 0 && type == FI_CONNECTED;
	if (ret > 0 && type == FI_CONNREQ) {
		end->request = event.entry.info;
		end->request_len = ret - sizeof(event.entry);
	}
}

/* Most providers make progress only in calls on their queues. */
static void progress(struct end *end)
{
	if (end->cq)
		fi_cq_read(end->cq, NULL, 0);
	if (end->eq && !end->connected)
		read_event(end);
}

static bool keep_trying(int64_t start, int ms)
{
	progress(&w.a);
	progress(&w.b);
	usleep(500);
	return now_ms() - start < ms && !w.a.failed && !w.b.failed;
}

static struct fid_pep *new_listener(struct fi_info *info, struct fid_eq *eq)
{
	struct fid_pep *pep;

	CHECK_EQ(0, fi_passive_ep(w.fabric, info, &pep, NULL));
	CHECK_EQ(0, fi_pep_bind(pep, &eq->fid, 0));
	CHECK_EQ(0, fi_listen(pep));
	return pep;
}

static void unpair(void)
{
	w.paired = false;
	w.receive_posted = false;
	w.a = (struct end){};
	w.b = w.a;
}

/* An active endpoint of verbs needs its destination when it is made. */
static struct fi_info *info_towards(union name name)
{
	struct fi_info *hints = new_hints(FI_EP_MSG), *info;

	hints->addr_format = FI_SOCKADDR_IN;
	hints->dest_addr = &name;
	hints->dest_addrlen = sizeof(name.in);
	CHECK_EQ(0, fi_getinfo(NODE_API, NULL, NULL, 0, hints, &info));
	return info;
}

/* Brings w.b's request, with @len bytes of data, to w.a's EQ. */
static bool requests(struct fi_info *server, size_t len)
{
	int64_t start = now_ms();
	union name name;

	unpair();
	w.a.eq = new_eq(0);
	name = name_of(&new_listener(server, w.a.eq)->fid);
	w.b = new_end(info_towards(name));
	CHECK_EQ(0, fi_enable(w.b.ep));
	if (fi_connect(w.b.ep, &name, w.out, len))
		return false;
	while (!w.a.request)
		if (!keep_trying(start, patience_ms()))
			return false;
	return w.a.request_len >= len;
}

static void accept_request(void)
{
	w.a = new_end(w.a.request);
	CHECK_EQ(0, fi_enable(w.a.ep));
	CHECK_EQ(0, fi_accept(w.a.ep, NULL, 0));
}

static void await_connection(void)
{
	int64_t start = now_ms();

	while (!w.a.connected || !w.b.connected)
		CHECK(keep_trying(start, patience_ms()));
}

static void introduce(struct end *to, struct end *whom)
{
	union name name = name_of(&whom->ep->fid);

	CHECK_EQ(1, fi_av_insert(to->av, &name, 1, &to->peer, 0, NULL));
}

static void pair_with(struct fi_info *info_of_a)
{
	if (w.type == FI_EP_MSG) {
		CHECK(requests(info_of_a, 0));
		accept_request();
		await_connection();
	} else {
		unpair();
		w.a = new_end(info_of_a);
		w.b = new_end(w.active);
		CHECK_EQ(0, fi_enable(w.a.ep));
		CHECK_EQ(0, fi_enable(w.b.ep));
		introduce(&w.a, &w.b);
		introduce(&w.b, &w.a);
	}
}

/* A pair is slow to make, so it serves until a probe leaves it in doubt. */
static void pair(void)
{
	if (!w.paired)
		pair_with(w.info);
	w.paired = true;
	memset(w.in, 0, AREA);
}

/* True if @call is accepted. */
/* clang-format off */
#define POSTS(call) ({							\
	int64_t start_ = now_ms();					\
	ssize_t ret_;							\
									\
	do {								\
		ret_ = (call);						\
	} while (ret_ == -FI_EAGAIN && keep_trying(start_, w.wait_ms));	\
	!ret_;								\
})
/* clang-format on */

static bool completes(struct end *end)
{
	struct fi_cq_data_entry entry;
	int64_t start = now_ms();
	ssize_t ret;

	do {
		ret = fi_cq_read(end->cq, &entry, 1);
	} while (ret == -FI_EAGAIN && keep_trying(start, w.wait_ms));
	w.paired &= ret == 1;
	return ret == 1;
}

/* If the send is then refused, the receive stays for the next probe. */
static void post_receive(void)
{
	if (!w.receive_posted)
		CHECK(POSTS(fi_recv(w.b.ep, w.in, AREA, w.desc, FI_ADDR_UNSPEC,
				    new_context())));
	w.receive_posted = true;
}

static bool arrives(size_t len)
{
	w.receive_posted = false;
	return completes(&w.b) && !memcmp(w.in, w.out, len);
}

/* The probes. Each is true if the provider has accepted the call. */

static bool send_with_flags(uint64_t flags)
{
	struct iovec iov = { w.out, 8 };
	struct fi_msg msg = { &iov, &w.desc, 1, 0, new_context(), 0 };

	pair();
	post_receive();
	msg.addr = w.a.peer;
	return POSTS(fi_sendmsg(w.a.ep, &msg, flags | FI_COMPLETION)) &&
	       completes(&w.a) && arrives(8);
}

/* Hints */

/* Sets the field at @offset of the attribute struct whose pointer is at @attr. */
static bool hint(size_t attr, size_t offset, uint64_t value)
{
	struct fi_info *hints = new_hints(w.type);

	memcpy(*(void **)((void *)hints + attr) + offset, &value,
	       sizeof(value));
	return find(hints);
}

static bool capability(uint64_t caps)
{
	struct fi_info *hints = new_hints(w.type), *info;

	hints->caps = FI_MSG | caps;
	info = find(hints);
	return info && (info->caps & caps) == caps;
}

static bool mr_mode(uint64_t mode)
{
	struct fi_info *hints = new_hints(w.type);

	hints->domain_attr->mr_mode = mode;
	return find(hints);
}

static bool protocol(uint64_t number)
{
	struct fi_info *hints = new_hints(w.type);

	hints->ep_attr->protocol = number;
	return find(hints);
}

static bool address_format(uint64_t format)
{
	struct fi_info *hints = new_hints(w.type), *info;

	hints->addr_format = format;
	return !fi_getinfo(NODE_API, NULL, NULL, 0, hints, &info);
}

static bool domain_of_the_netdev(uint64_t unused)
{
	struct fi_info *hints = new_hints(w.type);

	hints->domain_attr->name = strdup(test_env("NETDEV"));
	return find(hints);
}

/* Queues and sets */

static bool cq_opens(struct fi_cq_attr *attr)
{
	struct fid_cq *cq;

	return !fi_cq_open(w.domain, attr, &cq, NULL) && !fi_close(&cq->fid);
}

static bool eq_opens(struct fi_eq_attr *attr)
{
	struct fid_eq *eq;

	return !fi_eq_open(w.fabric, attr, &eq, NULL) && !fi_close(&eq->fid);
}

/* A @size of 0 stands for no attributes at all. */
static bool cq_of_size(uint64_t size)
{
	struct fi_cq_attr attr = { .size = size };

	return cq_opens(size ? &attr : NULL);
}

static bool eq_of_size(uint64_t size)
{
	struct fi_eq_attr attr = { .size = size, .wait_obj = FI_WAIT_UNSPEC };

	/* verbs would crash, and is slow to start again. */
	if (!size && is_verbs())
		return false;
	return eq_opens(size ? &attr : NULL);
}

static bool cq_with_flags(uint64_t flags)
{
	return cq_opens(&(struct fi_cq_attr){ .flags = flags });
}

static bool cq_of_format(uint64_t format)
{
	return cq_opens(&(struct fi_cq_attr){ .format = format });
}

static bool eq_with_flags(uint64_t flags)
{
	return eq_opens(&(struct fi_eq_attr){ .flags = flags });
}

static bool eq_takes(struct fid_eq *eq, size_t len)
{
	uint32_t type;

	return fi_eq_write(eq, FI_NOTIFY, w.out, len, 0) == len &&
	       fi_eq_read(eq, &type, w.in, len, 0) == len &&
	       !memcmp(w.in, w.out, len);
}

static bool eq_write_bytes(uint64_t len)
{
	return eq_takes(new_eq(FI_WRITE), len);
}

static bool eq_write_unannounced(uint64_t unused)
{
	return eq_takes(new_eq(0), sizeof(struct fi_eq_entry));
}

static bool cntr_with_flags(uint64_t flags)
{
	struct fi_cntr_attr attr = { .flags = flags };
	struct fid_cntr *cntr;

	return !fi_cntr_open(w.domain, &attr, &cntr, NULL);
}

static bool wait_set_of_type(uint64_t type)
{
	struct fi_wait_attr attr = { .wait_obj = type };
	struct fid_wait *set;

	return !fi_wait_open(w.fabric, &attr, &set);
}

static bool poll_add_twice(uint64_t unused)
{
	struct fid_poll *set = new_poll_set();
	struct fid *cq = &new_cq(w.domain)->fid;

	return set && !fi_poll_add(set, cq, 0) && !fi_poll_add(set, cq, 0);
}

static bool poll_del_stranger(uint64_t unused)
{
	struct fid_poll *set = new_poll_set();

	return set && !fi_poll_del(set, &new_cq(w.domain)->fid, 0);
}

static bool close_poll_set_in_use(uint64_t unused)
{
	struct fid_poll *set = new_poll_set();

	return set && !fi_poll_add(set, &new_cq(w.domain)->fid, 0) &&
	       !fi_close(&set->fid);
}

static bool close_eq_in_use(uint64_t unused)
{
	return !fi_close(&new_end(w.active).eq->fid);
}

/* Address vectors */

static bool av_with_context_bits(uint64_t bits)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE, .rx_ctx_bits = bits };
	struct fid_av *av;

	return !fi_av_open(w.domain, &attr, &av, NULL);
}

static bool av_with_name_of(uint64_t len)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE, .count = 16 };
	char name[256];
	struct fid_av *av;

	snprintf(name, sizeof(name), "%0*d", (int)len, getpid());
	attr.name = name;
	return !fi_av_open(w.domain, &attr, &av, NULL) && !fi_close(&av->fid);
}

static bool inserts(struct fid_av *av, fi_addr_t *index, uint64_t flags)
{
	struct sockaddr_in name = *(struct sockaddr_in *)w.info->src_addr;

	name.sin_port = htons(7471);
	return fi_av_insert(av, &name, 1, index, flags, NULL) == 1;
}

static bool av_insert_with_flags(uint64_t flags)
{
	return inserts(new_av(), &(fi_addr_t){ 7 }, flags);
}

static bool av_remove_twice(uint64_t unused)
{
	struct fid_av *av = new_av();
	fi_addr_t index;

	CHECK(inserts(av, &index, 0) && !fi_av_remove(av, &index, 1, 0));
	return !fi_av_remove(av, &index, 1, 0);
}

/* Regions */

static bool registers(struct fi_mr_attr attr, uint64_t flags)
{
	struct iovec iov[8];
	struct fid_mr *mr;

	for (size_t i = 0; i < ARRAY_SIZE(iov); i++)
		iov[i] = (struct iovec){ w.in + 64 * i, 64 };
	attr.mr_iov = iov;
	attr.iov_count = attr.iov_count ?: 1;
	attr.access = attr.access ?: ACCESS;
	attr.requested_key = attr.requested_key ?: new_key();
	return !fi_mr_regattr(w.domain, &attr, flags, &mr) &&
	       !fi_close(&mr->fid);
}

static bool mr_with_flags(uint64_t flags)
{
	return registers((struct fi_mr_attr){}, flags);
}

static bool mr_with_access(uint64_t access)
{
	return registers((struct fi_mr_attr){ .access = access }, 0);
}

static bool mr_with_offset(uint64_t offset)
{
	return registers((struct fi_mr_attr){ .offset = offset }, 0);
}

static bool mr_with_key(uint64_t key)
{
	return registers((struct fi_mr_attr){ .requested_key = key }, 0);
}

static bool mr_of_pieces(uint64_t count)
{
	return registers((struct fi_mr_attr){ .iov_count = count }, 0);
}

static bool mr_of_iface(uint64_t iface)
{
	return registers((struct fi_mr_attr){ .iface = iface }, 0);
}

static bool mr_with_auth_key(uint64_t len)
{
	struct fi_mr_attr attr = { .auth_key_size = len };

	attr.auth_key = (uint8_t *)w.out;
	return registers(attr, 0);
}

static bool counts_region(uint64_t access, uint64_t flags)
{
	struct fid_cntr *cntr = new_cntr();

	return cntr &&
	       !fi_mr_bind(new_region(w.in, 64, access), &cntr->fid, flags);
}

static bool mr_bind_cntr(uint64_t flags)
{
	return counts_region(ACCESS, flags);
}

static bool local_mr_bind_cntr(uint64_t flags)
{
	return counts_region(FI_SEND, flags);
}

static bool mr_bind_cq(uint64_t flags)
{
	return !fi_mr_bind(new_region(w.in, 64, ACCESS), &new_cq(w.domain)->fid,
			   flags);
}

/* Endpoints */

static bool bind_cq(uint64_t flags)
{
	struct end end = unbound_end(w.active);

	return !fi_ep_bind(end.ep, &end.cq->fid, flags);
}

static bool bind_eq_or_av(uint64_t flags)
{
	struct end end = unbound_end(w.active);

	return !fi_ep_bind(end.ep, eq_or_av(&end), flags);
}

static bool bind_listener(uint64_t flags)
{
	struct fid_pep *pep;

	CHECK_EQ(0, fi_passive_ep(w.fabric, w.info, &pep, NULL));
	return !fi_pep_bind(pep, &new_eq(0)->fid, flags);
}

static bool bind_cq_again(uint64_t flags)
{
	struct end end = new_end(w.active);

	return !fi_ep_bind(end.ep, &end.cq->fid, flags);
}

static bool bind_second_cq(uint64_t flags)
{
	return !fi_ep_bind(new_end(w.active).ep, &new_cq(w.domain)->fid, flags);
}

static bool bind_second_cntr(uint64_t flags)
{
	struct fid_cntr *first = new_cntr(), *second = new_cntr();
	struct fid_ep *ep = new_end(w.active).ep;

	return first && !fi_ep_bind(ep, &first->fid, flags) &&
	       !fi_ep_bind(ep, &second->fid, flags);
}

static bool bind_another_av(uint64_t unused)
{
	struct fid_av *av = new_av();

	return av && !fi_ep_bind(new_end(w.active).ep, &av->fid, 0);
}

static bool bind_cq_of_another_domain(uint64_t flags)
{
	struct fid_domain *domain;

	CHECK_EQ(0, fi_domain(w.fabric, w.info, &domain, NULL));
	return !fi_ep_bind(unbound_end(w.active).ep, &new_cq(domain)->fid,
			   flags);
}

static bool enable_with_cq_for(uint64_t directions)
{
	return !fi_enable(bound_end(w.active, directions).ep);
}

static bool bind_cq_late(uint64_t unused)
{
	struct end end = bound_end(w.active, FI_TRANSMIT);

	return !fi_enable(end.ep) && !fi_ep_bind(end.ep, &end.cq->fid, FI_RECV);
}

static bool bind_av_late(uint64_t unused)
{
	struct end end = unbound_end(w.active);

	CHECK_EQ(0, fi_ep_bind(end.ep, &end.cq->fid, FI_TRANSMIT | FI_RECV));
	return !fi_enable(end.ep) && !fi_ep_bind(end.ep, &end.av->fid, 0);
}

static bool bind_cntr_late(uint64_t flags)
{
	struct fid_cntr *cntr = new_cntr();

	pair();
	return cntr && !fi_ep_bind(w.a.ep, &cntr->fid, flags);
}

static bool bind_stx_late(uint64_t unused)
{
	struct fi_info *info = fi_dupinfo(w.info);
	struct fid_stx *stx;
	struct fid_ep *ep;

	if (fi_stx_context(w.domain, info->tx_attr, &stx, NULL))
		return false;
	info->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
	ep = new_end(info).ep;
	return !fi_enable(ep) && !fi_ep_bind(ep, &stx->fid, 0);
}

static bool srx_with_flags(uint64_t flags)
{
	struct fi_rx_attr attr = *w.info->rx_attr;
	struct fid_ep *srx;

	attr.op_flags = flags;
	return !fi_srx_context(w.domain, &attr, &srx, NULL);
}

static bool scalable_endpoint(uint64_t unused)
{
	struct fid_ep *ep;

	return !fi_scalable_ep(w.domain, w.info, &ep, NULL);
}

static bool receive_before_enabling(uint64_t unused)
{
	/* These would crash, and are slow to start again. */
	if (is_verbs())
		return false;
	return !fi_recv(new_end(w.active).ep, w.in, 8, w.desc, FI_ADDR_UNSPEC,
			new_context());
}

static bool cancel_before_enabling(uint64_t unused)
{
	return !fi_cancel(&new_end(w.active).ep->fid, new_context());
}

static bool set_option(uint64_t name)
{
	size_t value = 64 * KiB;

	return !fi_setopt(&unbound_end(w.active).ep->fid, FI_OPT_ENDPOINT, name,
			  &value, sizeof(value));
}

static bool set_option_of_length(uint64_t len)
{
	return !fi_setopt(&unbound_end(w.active).ep->fid, FI_OPT_ENDPOINT,
			  FI_OPT_MIN_MULTI_RECV, &(size_t){ 64 }, len);
}

static bool set_default_flags(uint64_t flags)
{
	return !fi_control(&unbound_end(w.active).ep->fid, FI_SETOPSFLAG,
			   &flags);
}

static bool size_left(uint64_t unused)
{
	pair();
	return w.a.ep->ops->tx_size_left(w.a.ep) > 0;
}

/* Connections */

static bool connect_with_bytes(uint64_t len)
{
	return requests(w.info, len);
}

static bool listen_twice(uint64_t unused)
{
	return !fi_listen(new_listener(w.info, new_eq(0)));
}

/*
 * Others take a send right after fi_accept(). By then fidfd may be connected, so it
 * is asked on the side that cannot be.
 */
static bool send_before_connected(uint64_t unused)
{
	CHECK(requests(w.info, 0));
	accept_request();
	return POSTS(fi_send(w.a.ep, w.out, 8, w.desc, 0, new_context()));
}

static bool shut_down_unconnected(uint64_t unused)
{
	struct end end = new_end(w.active);

	return !fi_enable(end.ep) && !fi_shutdown(end.ep, 0);
}

static bool shut_down_twice(uint64_t flags)
{
	pair();
	w.paired = false;
	return !fi_shutdown(w.a.ep, flags) && !fi_shutdown(w.a.ep, flags);
}

/* Messages */

static bool send_pieces(uint64_t count)
{
	struct iovec iov[8];
	void *desc[8];

	if (!is_ours() && count > w.info->tx_attr->iov_limit)
		return false;
	for (size_t i = 0; i < count; i++) {
		iov[i] = (struct iovec){ w.out + 8 * i, 8 };
		desc[i] = w.desc;
	}
	pair();
	post_receive();
	return POSTS(fi_sendv(w.a.ep, iov, desc, count, w.a.peer,
			      new_context())) &&
	       completes(&w.a) && arrives(8 * count);
}

/* The receive comes afterwards in any case, which leaves the pair as it was. */
static bool completes_unmatched(size_t len, uint64_t flags)
{
	struct iovec iov = { w.out, len };
	struct fi_msg_tagged msg = { &iov, &w.desc, 1, 0, 0, 0, NULL, 0 };
	bool early;

	pair();
	msg.addr = w.a.peer;
	msg.context = new_context();
	if (!POSTS(fi_tsendmsg(w.a.ep, &msg, flags | FI_COMPLETION)))
		return false;
	early = completes(&w.a);

	w.wait_ms = patience_ms();
	CHECK(POSTS(fi_trecv(w.b.ep, w.in, len, w.desc, FI_ADDR_UNSPEC, 0, 0,
			     new_context())));
	CHECK(completes(&w.b) && (early || completes(&w.a)));
	w.paired = true;
	return early && !memcmp(w.in, w.out, len);
}

static bool unmatched_send(uint64_t len)
{
	return completes_unmatched(len, 0);
}

static bool unmatched_inject_complete(uint64_t len)
{
	return completes_unmatched(len, FI_INJECT_COMPLETE);
}

static bool receive_in_two_pieces(uint64_t flags)
{
	struct iovec iov[] = { { w.in, 32 * KiB }, { w.out, 32 * KiB } };
	void *desc[] = { w.desc, w.desc };
	struct fi_msg msg = { iov, desc, 2, FI_ADDR_UNSPEC, new_context(), 0 };

	/* Nothing is ever sent to w.a. */
	pair();
	return !fi_recvmsg(w.a.ep, &msg, flags);
}

static bool inject_from_a_child(uint64_t unused)
{
	int status;
	pid_t pid;

	pair();
	post_receive();
	w.paired = false;
	pid = fork();
	if (!pid) {
		alarm(HANG_S);
		_exit(!!fi_inject(w.a.ep, w.out, 8, w.a.peer));
	}
	CHECK_EQ(pid, waitpid(pid, &status, 0));
	return !status && arrives(8);
}

/* RMA and atomics */

static bool lands(size_t len)
{
	int64_t start = now_ms();

	while (memcmp(w.in, w.out, len)) {
		if (!keep_trying(start, w.wait_ms)) {
			w.paired = false;
			return false;
		}
	}
	return true;
}

static bool writes(size_t len, size_t range, uint64_t key, uint64_t flags)
{
	struct fi_rma_iov remote = { w.addr, range, key };
	struct iovec iov = { w.out, len };
	struct fi_msg_rma msg = { &iov, &w.desc, 1, 0, &remote, 1, NULL, 0 };

	pair();
	msg.addr = w.a.peer;
	msg.context = new_context();
	return POSTS(fi_writemsg(w.a.ep, &msg, flags | FI_COMPLETION)) &&
	       completes(&w.a) && lands(len) && all_bytes_are(w.in + len, 8, 0);
}

static bool write_with_flags(uint64_t flags)
{
	return writes(8, 8, w.key, flags);
}

static bool write_nothing_to_key(uint64_t key)
{
	return writes(0, 0, key, 0);
}

static bool write_8_to_range_of(uint64_t len)
{
	return writes(8, len, w.key, 0);
}

static bool write_to_endpoint_with(uint64_t caps)
{
	struct fi_info *hints = new_hints(w.type), *info;

	hints->caps = caps;
	info = find(hints);
	CHECK(info);
	pair_with(info);
	memset(w.in, 0, 8);
	return POSTS(fi_write(w.b.ep, w.out, 8, w.desc, w.b.peer, w.addr, w.key,
			      new_context())) &&
	       completes(&w.b) && lands(8);
}

static bool atomic_of_type(uint64_t type)
{
	return !fi_query_atomic(w.domain, type, FI_SUM,
				&(struct fi_atomic_attr){}, 0);
}

static bool atomic_of_op(uint64_t op)
{
	return !fi_query_atomic(w.domain, FI_DOUBLE, op,
				&(struct fi_atomic_attr){}, 0);
}

static bool adds(size_t offset, size_t len)
{
	pair();
	return POSTS(fi_atomic(w.a.ep, w.out, len / 8, w.desc, w.a.peer,
			       w.addr + offset, w.key, FI_UINT64, FI_SUM,
			       new_context())) &&
	       completes(&w.a);
}

static bool atomic_of_bytes(uint64_t len)
{
	return adds(0, len) && lands(len);
}

static bool atomic_at_offset(uint64_t offset)
{
	return adds(offset, 8);
}

/**
 * struct probe - one call, and what is to come of it
 * @name: as it is written in the table
 * @types: the endpoint types that it applies to
 * @accepted: by fidfd
 * @difference: for one that only others accept, what from-verbs.rst says of it
 * @call: the probe; if NULL, @arg is a hint for hint()
 * @arg: its argument
 * @attr: for hint()
 * @offset: for hint()
 */
struct probe {
	const char *name;
	unsigned int types;
	bool accepted;
	const char *difference;
	bool (*call)(uint64_t arg);
	uint64_t arg;
	size_t attr, offset;
};

/* clang-format off */
#define CALL(function, value)						\
	.name = #function "(" #value ")", .call = function, .arg = value
#define HINT(kind, field, value)					\
	.name = #kind "_attr." #field " = " #value, .arg = value,	\
	.attr = offsetof(struct fi_info, kind##_attr),			\
	.offset = offsetof(struct fi_##kind##_attr, field)

#define ACCEPTED(on, ...) { __VA_ARGS__, .types = on, .accepted = true }
#define DIFFERS(on, text, ...) { __VA_ARGS__, .types = on, .difference = text }
#define NOBODY_ACCEPTS(on, ...) { __VA_ARGS__, .types = on }

static const struct probe probes[] = {
	/* This must come first: it shows that the provider works. */
	ACCEPTED(BOTH, CALL(send_with_flags, 0)),

	ACCEPTED(BOTH, HINT(tx, msg_order, FI_ORDER_WAS | FI_ORDER_RAS)),
	ACCEPTED(BOTH, HINT(tx, op_flags, FI_COMMIT_COMPLETE)),
	ACCEPTED(BOTH, HINT(rx, total_buffered_recv, 4096)),
	ACCEPTED(BOTH, HINT(domain, cq_cnt, GiB)),
	ACCEPTED(BOTH, HINT(domain, ep_cnt, GiB)),
	ACCEPTED(BOTH, HINT(domain, tx_ctx_cnt, GiB)),
	ACCEPTED(BOTH, HINT(domain, rx_ctx_cnt, GiB)),
	ACCEPTED(BOTH, HINT(domain, max_ep_tx_ctx, 1024)),
	ACCEPTED(BOTH, HINT(domain, max_ep_rx_ctx, 1024)),
	ACCEPTED(BOTH, HINT(domain, max_ep_stx_ctx, GiB)),
	ACCEPTED(BOTH, HINT(domain, max_ep_srx_ctx, GiB)),
	ACCEPTED(BOTH, HINT(domain, mr_key_size, 16)),
	ACCEPTED(BOTH, CALL(capability, FI_DIRECTED_RECV)),
	ACCEPTED(BOTH, CALL(capability, FI_SOURCE)),
	ACCEPTED(BOTH, CALL(capability, FI_NAMED_RX_CTX)),
	ACCEPTED(BOTH, CALL(capability, FI_SHARED_AV)),
	ACCEPTED(RDM, CALL(capability, FI_AV_USER_ID)),
	DIFFERS(BOTH, "``FI_ORDER_STRICT``", HINT(tx, comp_order, FI_ORDER_STRICT)),
	DIFFERS(BOTH, "``FI_ORDER_DATA``", HINT(rx, comp_order, FI_ORDER_DATA)),
	DIFFERS(BOTH, "multicast", HINT(tx, op_flags, FI_MULTICAST)),
	DIFFERS(BOTH, "``inject_size``", HINT(tx, inject_size, 4097)),
	DIFFERS(BOTH, "``iov_limit``", HINT(tx, iov_limit, 5)),
	DIFFERS(BOTH, "``iov_limit``", HINT(rx, iov_limit, 5)),
	DIFFERS(BOTH, "``rma_iov_limit``", HINT(tx, rma_iov_limit, 5)),
	DIFFERS(BOTH, "``mr_iov_limit``", HINT(domain, mr_iov_limit, 5)),
	DIFFERS(BOTH, "``tx_attr.size``", HINT(tx, size, 65537)),
	DIFFERS(BOTH, "``rx_attr.size``", HINT(rx, size, 65537)),
	DIFFERS(BOTH, "``max_msg_size``", HINT(ep, max_msg_size, 1ULL << 41)),
	DIFFERS(BOTH, "``max_order_*_size``", HINT(ep, max_order_raw_size, 1ULL << 41)),
	NOBODY_ACCEPTS(BOTH, HINT(domain, mr_cnt, GiB)),
	NOBODY_ACCEPTS(BOTH, HINT(domain, cntr_cnt, GiB)),
	DIFFERS(MSG, "Scalable MSG endpoints", HINT(ep, tx_ctx_cnt, 2)),
	NOBODY_ACCEPTS(MSG, HINT(ep, auth_key_size, 8)),
	DIFFERS(MSG, "authorization key on a MSG endpoint", HINT(domain, auth_key_size, 8)),
	DIFFERS(RDM, "``auth_key_size``", HINT(domain, auth_key_size, 65)),
	DIFFERS(RDM, "collectives", CALL(capability, FI_COLLECTIVE)),
	DIFFERS(BOTH, "``FI_RMA_PMEM``", CALL(capability, FI_RMA | FI_RMA_PMEM)),
	DIFFERS(BOTH, "``FI_HMEM``", CALL(capability, FI_HMEM)),
	DIFFERS(RDM, "protocol number", CALL(protocol, FI_PROTO_RXM)),
	DIFFERS(BOTH, "``FI_SOCKADDR_IB``", CALL(address_format, FI_SOCKADDR_IB)),
	DIFFERS(BOTH, "name of a fabric or a domain", CALL(domain_of_the_netdev, 0)),
	NOBODY_ACCEPTS(BOTH, HINT(domain, cq_data_size, 9)),
	NOBODY_ACCEPTS(BOTH, HINT(domain, max_err_data, 257)),
	NOBODY_ACCEPTS(RDM, HINT(ep, rx_ctx_cnt, 513)),
	NOBODY_ACCEPTS(BOTH, CALL(capability, FI_MULTICAST)),
	NOBODY_ACCEPTS(BOTH, CALL(capability, FI_VARIABLE_MSG)),
	NOBODY_ACCEPTS(MSG, CALL(capability, FI_SOURCE | FI_SOURCE_ERR)),
	NOBODY_ACCEPTS(BOTH, CALL(address_format, FI_ADDR_STR)),
	NOBODY_ACCEPTS(BOTH, CALL(mr_mode, FI_MR_BASIC | FI_MR_LOCAL)),

	ACCEPTED(MSG, CALL(cq_of_size, MiB + 1)),
	ACCEPTED(MSG, CALL(eq_of_size, MiB + 1)),
	ACCEPTED(BOTH, CALL(eq_write_unannounced, 0)),
	ACCEPTED(BOTH, CALL(poll_add_twice, 0)),
	ACCEPTED(BOTH, CALL(poll_del_stranger, 0)),
	DIFFERS(BOTH, "``fi_eq_write``", CALL(eq_write_bytes, 4097)),
	DIFFERS(BOTH, "unknown flag", CALL(cq_with_flags, UNKNOWN_FLAG)),
	DIFFERS(BOTH, "unknown flag", CALL(eq_with_flags, UNKNOWN_FLAG)),
	DIFFERS(BOTH, "still in use", CALL(close_poll_set_in_use, 0)),
	NOBODY_ACCEPTS(BOTH, CALL(cntr_with_flags, UNKNOWN_FLAG)),
	NOBODY_ACCEPTS(BOTH, CALL(cq_of_format, 100)),
	NOBODY_ACCEPTS(BOTH, CALL(wait_set_of_type, FI_WAIT_NONE)),

	ACCEPTED(RDM, CALL(av_insert_with_flags, FI_AV_USER_ID)),
	ACCEPTED(RDM, CALL(av_remove_twice, 0)),
	DIFFERS(RDM, "unknown flag", CALL(av_insert_with_flags, UNKNOWN_FLAG)),
	DIFFERS(RDM, "``rx_ctx_bits``", CALL(av_with_context_bits, 17)),
	DIFFERS(RDM, "name of an address vector", CALL(av_with_name_of, 100)),
	NOBODY_ACCEPTS(RDM, CALL(av_insert_with_flags, FI_SYNC_ERR)),

	ACCEPTED(BOTH, CALL(mr_with_access, ACCESS | FI_LOCAL_COMM | FI_MULTI_RECV)),
	ACCEPTED(BOTH, CALL(mr_with_flags, FI_HMEM_HOST_ALLOC)),
	ACCEPTED(BOTH, CALL(mr_with_offset, 8)),
	ACCEPTED(RDM, CALL(mr_bind_cntr, 0)),
	ACCEPTED(RDM, CALL(local_mr_bind_cntr, FI_REMOTE_WRITE)),
	DIFFERS(BOTH, "unknown flag", CALL(mr_with_flags, UNKNOWN_FLAG)),
	DIFFERS(BOTH, "``FI_RMA_PMEM``", CALL(mr_with_flags, FI_RMA_PMEM)),
	DIFFERS(BOTH, "unique in the domain", CALL(mr_with_key, 1)),
	DIFFERS(BOTH, "``FI_KEY_NOTAVAIL``", CALL(mr_with_key, FI_KEY_NOTAVAIL)),
	DIFFERS(BOTH, "``mr_iov_limit``", CALL(mr_of_pieces, 5)),
	DIFFERS(BOTH, "``FI_HMEM``", CALL(mr_of_iface, FI_HMEM_CUDA)),
	DIFFERS(BOTH, "authorization key of its own", CALL(mr_with_auth_key, 8)),
	DIFFERS(RDM, "counts only remote writes", CALL(mr_bind_cntr, REMOTE)),
	DIFFERS(RDM, "takes no CQ", CALL(mr_bind_cq, FI_REMOTE_WRITE)),

	ACCEPTED(BOTH, CALL(bind_cq, 0)),
	ACCEPTED(BOTH, CALL(bind_cq_again, FI_TRANSMIT)),
	ACCEPTED(MSG, CALL(bind_listener, FI_RECV)),
	ACCEPTED(MSG, CALL(bind_another_av, 0)),
	ACCEPTED(BOTH, CALL(enable_with_cq_for, FI_TRANSMIT)),
	ACCEPTED(BOTH, CALL(enable_with_cq_for, FI_RECV)),
	ACCEPTED(BOTH, CALL(bind_cntr_late, FI_READ)),
	ACCEPTED(RDM, CALL(bind_stx_late, 0)),
	ACCEPTED(MSG, CALL(receive_before_enabling, 0)),
	ACCEPTED(MSG, CALL(cancel_before_enabling, 0)),
	DIFFERS(BOTH, "second CQ", CALL(bind_second_cq, FI_TRANSMIT)),
	DIFFERS(BOTH, "second CQ, counter", CALL(bind_second_cntr, FI_SEND)),
	DIFFERS(RDM, "counter or address vector", CALL(bind_another_av, 0)),
	DIFFERS(MSG, "another domain", CALL(bind_cq_of_another_domain, FI_RECV)),
	DIFFERS(BOTH, "no CQ or counter at all", CALL(enable_with_cq_for, 0)),
	DIFFERS(BOTH, "after ``fi_enable``", CALL(bind_cq_late, 0)),
	DIFFERS(RDM, "after ``fi_enable``", CALL(bind_av_late, 0)),
	DIFFERS(MSG, "``FI_PEER``", CALL(srx_with_flags, FI_PEER)),
	DIFFERS(MSG, "Scalable MSG endpoints", CALL(scalable_endpoint, 0)),
	DIFFERS(RDM, "``FI_OPT_BUFFERED_*``", CALL(set_option, FI_OPT_BUFFERED_LIMIT)),
	DIFFERS(BOTH, "option of the wrong length", CALL(set_option_of_length, 4)),
	DIFFERS(BOTH, "unknown flag", CALL(set_default_flags, FI_RECV | UNKNOWN_FLAG)),
	DIFFERS(BOTH, "``fi_tx_size_left``", CALL(size_left, 0)),
	NOBODY_ACCEPTS(BOTH, CALL(bind_cq, FI_TRANSMIT | FI_WRITE)),
	NOBODY_ACCEPTS(BOTH, CALL(bind_eq_or_av, FI_RECV)),
	NOBODY_ACCEPTS(RDM, CALL(receive_before_enabling, 0)),
	NOBODY_ACCEPTS(BOTH, CALL(set_option, FI_OPT_RX_SIZE)),
	NOBODY_ACCEPTS(BOTH, CALL(set_default_flags, FI_TRANSMIT | FI_RECV)),

	ACCEPTED(BOTH, CALL(send_with_flags, FI_COMMIT_COMPLETE)),
	ACCEPTED(BOTH, CALL(send_with_flags, FI_PRIORITY)),
	ACCEPTED(BOTH, CALL(write_with_flags, FI_COMMIT_COMPLETE)),
	ACCEPTED(BOTH, CALL(write_with_flags, FI_REMOTE_WRITE)),
	ACCEPTED(BOTH, CALL(write_8_to_range_of, 64)),
	ACCEPTED(RDM, CALL(unmatched_send, 16384)),
	ACCEPTED(RDM, CALL(unmatched_send, 16385)),
	ACCEPTED(RDM, CALL(unmatched_send, 128 * KiB)),
	ACCEPTED(RDM, CALL(unmatched_inject_complete, 128 * KiB)),
	ACCEPTED(RDM, CALL(unmatched_inject_complete, 256 * KiB)),
	DIFFERS(BOTH, "unknown flag", CALL(send_with_flags, UNKNOWN_FLAG)),
	DIFFERS(BOTH, "``iov_limit``", CALL(send_pieces, 5)),
	DIFFERS(BOTH, "shorter than the local buffer", CALL(write_8_to_range_of, 4)),
	DIFFERS(RDM, "``FI_MULTI_RECV``", CALL(receive_in_two_pieces, FI_MULTI_RECV)),
	ACCEPTED(RDM, CALL(atomic_of_type, FI_DOUBLE)),
	ACCEPTED(RDM, CALL(atomic_of_bytes, 2048)),
	DIFFERS(RDM, "``long double``", CALL(atomic_of_type, FI_LONG_DOUBLE)),
	DIFFERS(RDM, "atomic operation", CALL(atomic_of_bytes, 2056)),
	DIFFERS(RDM, "not aligned", CALL(atomic_at_offset, 4)),
	NOBODY_ACCEPTS(RDM, CALL(atomic_of_op, FI_BOR)),
	NOBODY_ACCEPTS(RDM, CALL(atomic_of_op, FI_ATOMIC_READ)),
	ACCEPTED(BOTH, CALL(write_nothing_to_key, 0x7777)),

	/* These use up a pair. */
	ACCEPTED(MSG, CALL(shut_down_twice, 0)),
	ACCEPTED(MSG, CALL(connect_with_bytes, 256)),
	ACCEPTED(MSG, CALL(listen_twice, 0)),
	ACCEPTED(MSG, CALL(shut_down_unconnected, 0)),
	ACCEPTED(MSG, CALL(send_before_connected, 0)),
	DIFFERS(MSG, "lacks ``FI_REMOTE_WRITE``", CALL(write_to_endpoint_with, FI_MSG)),
	DIFFERS(MSG, "forked child", CALL(inject_from_a_child, 0)),
	NOBODY_ACCEPTS(MSG, CALL(connect_with_bytes, 257)),

	/* These crash some providers, so nothing should follow that needs a pair. */
	DIFFERS(MSG, "still in use", CALL(close_eq_in_use, 0)),
	ACCEPTED(MSG, CALL(eq_of_size, 0)),
	ACCEPTED(MSG, CALL(cq_of_size, 0)),
};

/* clang-format on */

enum answer {
	DIED, /* by a crash or a hang, or in setting up */
	REFUSED,
	TAKEN,
};

/* Shared with the workers. */
struct results {
	size_t next;
	enum answer answers[ARRAY_SIZE(probes)];
};

static bool applies(const struct probe *probe)
{
	return probe->types & 1 << w.type;
}

/* Dying by the signal would leave a line in the kernel's log. */
static void give_up(int number)
{
	_exit(1);
}

/*
 * Only an answer that must be yes is waited for with patience. So a slow machine
 * can hide a difference, but cannot fail the test.
 */
static enum answer ask(const struct probe *probe)
{
	bool must = probe == probes || (is_ours() && probe->accepted);
	int64_t start = now_ms();
	bool taken;

	w.wait_ms = must ? patience_ms() : 3 * quiet_ms();
	alarm(must || is_ours() ? 0 : HANG_S);
	taken = probe->call ? probe->call(probe->arg) :
			      hint(probe->attr, probe->offset, probe->arg);
	if (test_size("verbose", 0))
		fprintf(stderr, "# %s, type %d: %s: %s in %lld ms\n",
			w.provider, w.type, probe->name, taken ? "yes" : "no",
			(long long)(now_ms() - start));
	return taken ? TAKEN : REFUSED;
}

static _Noreturn void work(struct results *results)
{
	open_provider();
	w.active = w.info;
	if (w.type == FI_EP_MSG)
		w.active = info_towards(
			name_of(&new_listener(w.info, new_eq(0))->fid));
	signal(SIGSEGV, give_up);
	signal(SIGBUS, give_up);
	signal(SIGABRT, give_up);
	signal(SIGALRM, give_up);
	signal(SIGPIPE, SIG_IGN);
	while (results->next < ARRAY_SIZE(probes)) {
		size_t i = results->next++;

		if (applies(&probes[i]))
			results->answers[i] = ask(&probes[i]);
		if (results->answers[0] != TAKEN)
			break;
	}
	_exit(0);
}

/* A new worker goes on where one has died. NULL if the provider does not open. */
static struct results *ask_all(void)
{
	struct results *results = mmap(NULL, sizeof(*results),
				       PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(results != MAP_FAILED);
	while (results->next < ARRAY_SIZE(probes)) {
		size_t first = results->next;
		pid_t pid = fork();
		int status;

		if (!pid)
			work(results);
		CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
		if (!first && WEXITSTATUS(status) == NOT_OPENED)
			return NULL;
		CHECK(results->next > first);
		if (results->answers[0] != TAKEN)
			break;
		if (status)
			fprintf(stderr, "# no answer from %s to %s\n",
				w.provider, probes[results->next - 1].name);
	}
	return results;
}

/* What is wrong with @answer, or NULL. */
static const char *objection(const struct probe *probe, enum answer answer)
{
	if (!is_ours())
		return answer == TAKEN && !probe->accepted &&
				       !probe->difference ?
			       "accepts, unlike fidfd," :
			       NULL;
	if (answer == DIED)
		return "dies in";
	if (probe->accepted)
		return answer == TAKEN ? NULL : "refuses";
	return answer == TAKEN ? "is listed as refusing, but accepts" : NULL;
}

/* clang-format off */
FIXTURE(provider) {};
FIXTURE_VARIANT(provider) { const char *name; unsigned int types; };
FIXTURE_VARIANT_ADD(provider, fidfd) { "fidfd", BOTH };
FIXTURE_VARIANT_ADD(provider, verbs) { "verbs", MSG };
FIXTURE_VARIANT_ADD(provider, rxm) { "verbs;ofi_rxm", RDM };
FIXTURE_VARIANT_ADD(provider, tcp) { "tcp", MSG };
FIXTURE_VARIANT_ADD(provider, sockets) { "sockets", BOTH };
/* clang-format on */

FIXTURE_SETUP(provider)
{
	static const char *const small[] = {
		"FI_UNIVERSE_SIZE",	  "FI_OFI_RXM_TX_SIZE",
		"FI_OFI_RXM_RX_SIZE",	  "FI_OFI_RXM_MSG_TX_SIZE",
		"FI_OFI_RXM_MSG_RX_SIZE", "FI_VERBS_TX_SIZE",
		"FI_VERBS_RX_SIZE",
	};

	for (size_t i = 0; i < ARRAY_SIZE(small); i++)
		setenv(small[i], "16", 1);
	/* Its threads would spin, on the CPUs that the probes need. */
	setenv("FI_SOCKETS_PE_WAITTIME", "0", 1);
	/* With the cache, two regions of verbs;ofi_rxm can get one key. */
	setenv("FI_MR_CACHE_MAX_COUNT", "0", 1);
	/* The module's own choice depends on timing. */
	setenv("FI_FIDFD_EAGER_LIMIT", "16384", 1);
	w.provider = variant->name;
}

FIXTURE_TEARDOWN(provider)
{
}

TEST_F(provider, answers_as_listed)
{
	struct fi_param *params;
	int count;

	/* libfabric is slow to start, and only verbs needs that in each worker. */
	if (!is_verbs())
		ASSERT_EQ(0, fi_getparams(&params, &count));

	for (w.type = FI_EP_MSG; w.type <= FI_EP_RDM; w.type++) {
		struct results *results;

		if (!(variant->types & 1 << w.type))
			continue;
		results = ask_all();
		if (!results && is_verbs())
			SKIP(return, "%s does not open here", w.provider);
		ASSERT_TRUE(results);
		if (results->answers[0] != TAKEN && is_verbs() &&
		    !strcmp(test_env("DRIVER"), "siw"))
			SKIP(return, "%s cannot send on siw", w.provider);
		ASSERT_EQ(TAKEN, results->answers[0])
		TH_LOG("%s cannot send a message", w.provider);

		for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
			const char *wrong =
				objection(&probes[i], results->answers[i]);

			EXPECT_FALSE(applies(&probes[i]) && wrong)
			TH_LOG("%s on %s %s %s", w.provider,
			       w.type == FI_EP_MSG ? "MSG" : "RDM", wrong,
			       probes[i].name);
		}
	}
}

TEST(every_difference_is_in_the_manual)
{
	char path[4096], *text = calloc(1, 64 * KiB), *end = text;
	FILE *file;

	snprintf(path, sizeof(path), "%s/Documentation/from-verbs.rst",
		 test_env("SRC"));
	file = fopen(path, "re");
	ASSERT_TRUE(file);
	/* Word by word, since a line may end inside a phrase. */
	while (end - text < 63 * KiB && fscanf(file, "%255s", end) == 1)
		end = stpcpy(end + strlen(end), " ");

	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		EXPECT_TRUE(strstr(text, probes[i].difference ?: ""))
		TH_LOG("%s needs \"%s\"", probes[i].name, probes[i].difference);
	}
}

TEST_HARNESS_MAIN
