/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the fidfd provider adds to libfabric: see fi_ext_fidfd(3). */
#ifndef FI_EXT_FIDFD_H
#define FI_EXT_FIDFD_H

#include <stdint.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>

/* Our own protocol in fi_ep_attr.protocol. As an int it is negative. */
#define FI_PROTO_FIDFD 0x800000fdU

/* Commands for fi_control(). Other providers answer them with -FI_ENOSYS. */
enum {
	FI_FIDFD_GET_FD = -(0xfd << 16), /* int */
	FI_FIDFD_CNTR_THRESHOLD, /* uint64_t */
	FI_FIDFD_WAIT_ADD_FD, /* struct fi_fidfd_foreign */
	FI_FIDFD_WAIT_DEL_FD, /* int */
	FI_FIDFD_WAIT_SIGNAL, /* no argument */
	FI_FIDFD_WAIT_READY, /* struct fi_fidfd_ready_list */
	FI_FIDFD_DOMAIN_STATS, /* struct fi_fidfd_stats */
};

/* For fi_setopt() and fi_getopt(), at level FI_OPT_ENDPOINT. */
enum {
	FI_OPT_FIDFD_MAX_CHANNELS = -(0xfd << 16), /* size_t */
	FI_OPT_FIDFD_VERBS_PEERS, /* size_t, 0 or 1; of a passive endpoint */
};

/* In the hints' mr_mode, with the modes of verbs: the adapter knows the regions. */
#define FI_FIDFD_MR_HARDWARE (1 << 30)

/* In fi_wait_attr.flags: the set also takes descriptors of other kinds. */
#define FI_FIDFD_WAIT_FOREIGN (1ULL << 60)

struct fi_fidfd_foreign {
	int fd;
	uint32_t events; /* EPOLLIN, EPOLLOUT, ... */
	/* NULL, or run before blocking: 0 to block, -FI_EAGAIN not to. */
	int (*check)(void *context);
	void *context;
};

enum fi_fidfd_ready_kind {
	FI_FIDFD_READY_EQ,
	FI_FIDFD_READY_CQ,
	FI_FIDFD_READY_CNTR,
	FI_FIDFD_READY_SIGNAL,
	FI_FIDFD_READY_FOREIGN,
};

struct fi_fidfd_ready {
	void *context; /* given when the member was opened or added */
	enum fi_fidfd_ready_kind kind;
	uint32_t events;
};

struct fi_fidfd_ready_list {
	struct fi_fidfd_ready *ready;
	int count;
};

struct fi_fidfd_stats {
	uint64_t cache_searches;
	uint64_t cache_hits;
	uint64_t cache_deletions;
	uint64_t cache_entries;
	uint64_t pinned_bytes; /* now */
	uint64_t pinned_total; /* pages, since the domain was opened */
	uint64_t faults;
};

/* Who has reported a hardware error, and so what its code and detail are. */
enum fi_fidfd_hw_source {
	FI_FIDFD_HW_NONE,
	FI_FIDFD_HW_COMPLETION, /* enum ibv_wc_status; the driver's vendor_err */
	FI_FIDFD_HW_ASYNC, /* enum ibv_event_type; the port, for a port's event */
	FI_FIDFD_HW_CM, /* enum rdma_cm_event_type; its status, a positive errno */
	FI_FIDFD_HW_REJECT, /* the InfiniBand cm's reject reason, in both */
};

/* The parts of an error entry's prov_errno. */
#define FI_FIDFD_HW_SOURCE(prov_errno) ((prov_errno) >> 16)
#define FI_FIDFD_HW_CODE(prov_errno) (0xffff & (prov_errno))

/* The err_data of such an entry, unless that is a rejection's data. */
struct fi_fidfd_hw_error {
	uint16_t source;
	uint16_t code;
	uint32_t detail;
};

/* The data of an FI_SHUTDOWN event, unless the peer has just closed or exited. */
struct fi_fidfd_shutdown {
	int32_t error; /* such as FI_ETIMEDOUT */
	struct fi_fidfd_hw_error hw; /* or all zero */
};

/*
 * The module's fd behind any object but a region or an address vector. An
 * endpoint's gives EPOLLOUT when a refused post can succeed. Do not close it.
 */
static inline int fi_fidfd_get_fd(struct fid *fid, int *fd)
{
	return fi_control(fid, FI_FIDFD_GET_FD, fd);
}

/* The counter's fd is readable only from @threshold on, or after an error. */
static inline int fi_fidfd_cntr_threshold(struct fid_cntr *cntr,
					  uint64_t threshold)
{
	return fi_control(&cntr->fid, FI_FIDFD_CNTR_THRESHOLD, &threshold);
}

/* An fd that is added twice is watched once, and must be removed twice. */
static inline int fi_fidfd_wait_add_fd(struct fid_wait *wait, int fd,
				       uint32_t events,
				       int (*check)(void *context),
				       void *context)
{
	struct fi_fidfd_foreign foreign = { fd, events, check, context };

	return fi_control(&wait->fid, FI_FIDFD_WAIT_ADD_FD, &foreign);
}

static inline int fi_fidfd_wait_del_fd(struct fid_wait *wait, int fd)
{
	return fi_control(&wait->fid, FI_FIDFD_WAIT_DEL_FD, &fd);
}

/* Makes the set ready until fi_wait() or fi_fidfd_wait_ready() has said so. */
static inline int fi_fidfd_wait_signal(struct fid_wait *wait)
{
	return fi_control(&wait->fid, FI_FIDFD_WAIT_SIGNAL, NULL);
}

/* Names up to @count ready members and returns how many. Never blocks. */
static inline int fi_fidfd_wait_ready(struct fid_wait *wait,
				      struct fi_fidfd_ready *ready, int count)
{
	struct fi_fidfd_ready_list list = { ready, count };

	return fi_control(&wait->fid, FI_FIDFD_WAIT_READY, &list);
}

static inline int fi_fidfd_domain_stats(struct fid_domain *domain,
					struct fi_fidfd_stats *stats)
{
	return fi_control(&domain->fid, FI_FIDFD_DOMAIN_STATS, stats);
}

#endif /* FI_EXT_FIDFD_H */
