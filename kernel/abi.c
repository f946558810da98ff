// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The compiler holds the uapi and the wire formats to their layout: a size that
 * drifts, a hole or a moved field fails the build.
 */
#include <linux/build_bug.h>
#include <linux/types.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#include <linux/fidfd.h>
#include "xprt/wire.h"
#pragma GCC diagnostic pop

#include "conn/wire.h"
#include "core/object.h"
#include "proto/records.h"

#define SIZE(type, bytes) static_assert(sizeof(struct type) == (bytes))
#define COMMAND(type, bytes)                                      \
	static_assert(sizeof(struct type) == (bytes) &&           \
		      sizeof(struct type) <= FIDFD_MAX_COMMAND && \
		      !offsetof(struct type, size))
#define AT(type, field, at) static_assert(offsetof(struct type, field) == (at))

static_assert(FIDFD_LARGE_MSG_SIZE == FIDFD_MAX_MSG_SIZE);

COMMAND(fidfd_plain, 8);
COMMAND(fidfd_query, 120);
COMMAND(fidfd_device_find, 120);
COMMAND(fidfd_domain_create, 48);
COMMAND(fidfd_domain_stats, 64);
COMMAND(fidfd_wait, 32);
COMMAND(fidfd_eq_create, 16);
COMMAND(fidfd_eq_io, 24);
COMMAND(fidfd_cq_create, 16);
COMMAND(fidfd_cntr_update, 40);
COMMAND(fidfd_work_cancel, 24);
COMMAND(fidfd_set_member, 16);
COMMAND(fidfd_set_read, 16);
COMMAND(fidfd_av_create, 80);
COMMAND(fidfd_av_io, 32);
COMMAND(fidfd_av_close, 8);
COMMAND(fidfd_av_id, 24);
COMMAND(fidfd_mr_create, 96);
COMMAND(fidfd_mr_control, 16);
COMMAND(fidfd_ep_create, 112);
COMMAND(fidfd_pep_create, 24);
COMMAND(fidfd_ep_bind, 16);
COMMAND(fidfd_ep_name, 32);
COMMAND(fidfd_pep_listen, 16);
COMMAND(fidfd_cm, 80);
COMMAND(fidfd_ep_opt, 16);
COMMAND(fidfd_post, 16);
COMMAND(fidfd_cancel, 16);

SIZE(fidfd_addr, 24);
SIZE(fidfd_iov, 16);
SIZE(fidfd_hw_error, 8);
SIZE(fidfd_event, 88);
SIZE(fidfd_eq_page, 8);
SIZE(fidfd_cqe, 64);
SIZE(fidfd_cq_ring, 64);
SIZE(fidfd_cq_head, 12);
SIZE(fidfd_cntr_value, 16);
SIZE(fidfd_cntr_page, 40);
SIZE(fidfd_set_page, 4);
SIZE(fidfd_ready, 16);
SIZE(fidfd_rma_iov, 24);
SIZE(fidfd_op_extra, 248);
SIZE(fidfd_op, 64);
SIZE(fidfd_rx_ring, 8320);
SIZE(fidfd_private_data, 56);
SIZE(fidfd_frame_hdr, 8);
SIZE(fidfd_rec, 8);
SIZE(fidfd_rec_op, 16);
SIZE(fidfd_wire_ext, 8);
SIZE(fidfd_wire_range, 24);
SIZE(fidfd_wire_rts, 16);
SIZE(fidfd_rec_rts, 24);
SIZE(fidfd_rec_cts, 16);
SIZE(fidfd_rec_long_cts, 24);
SIZE(fidfd_rec_credit, 16);
SIZE(fidfd_rdm_private_data, 32);
SIZE(fidfd_resume_private_data, 32);
SIZE(fidfd_wire_ticket, 32);
SIZE(fidfd_acceptance, 88);
SIZE(fidfd_verbs_private_data, 56);

AT(fidfd_cqe, flags, 8);
AT(fidfd_cqe, error, 12);
AT(fidfd_cqe, hw_code, 14);
AT(fidfd_cqe, len, 16);
AT(fidfd_cqe, overflow, 20);
AT(fidfd_cqe, buf, 24);
AT(fidfd_cqe, data, 32);
AT(fidfd_cqe, tag, 40);
AT(fidfd_cqe, source, 48);
AT(fidfd_cqe, overflow_high, 56);
AT(fidfd_cqe, hw_detail, 60);
AT(fidfd_cq_ring, flags, 4);
AT(fidfd_cq_ring, entries, 8);
AT(fidfd_cq_ring, cqes, 64);
AT(fidfd_op, flags, 4);
AT(fidfd_op, context, 8);
AT(fidfd_op, buf, 16);
AT(fidfd_op, peer, 32);
AT(fidfd_op, tag, 40);
AT(fidfd_op, data, 48);
AT(fidfd_op, extra, 56);
AT(fidfd_rx_ring, head, 64);
AT(fidfd_rx_ring, flags, 68);
AT(fidfd_rx_ring, ops, 128);
AT(fidfd_cntr_page, seen, 16);
AT(fidfd_event, hw, 16);
AT(fidfd_event, data, 88);
AT(fidfd_private_data, data, 16);
