/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Hardware errors, as the layers above the transports see them. rdma/errors.c and
 * rdma/describe.c define all of this.
 */
#ifndef FIDFD_XPRT_ERRORS_H
#define FIDFD_XPRT_ERRORS_H

#include <linux/fidfd.h>

struct fidfd_obj;
struct fidfd_path;
struct fidfd_xprt;

#define FIDFD_HW_TEXT 96 /* room for any error in words */

/**
 * struct fidfd_hw_errors - the first error from each place that reports on a QP
 * @completion: from its CQ; under the progress lock
 * @async: from the device's event handlers, which have no lock
 * @cm: from the cm's handler, which rdma_cm serializes
 * @port: the device's port, or 0 until the cm has chosen one; like @cm
 *
 * Once the QP and its cm id are destroyed, nothing writes any of them.
 */
struct fidfd_hw_errors {
	struct fidfd_hw_error completion;
	struct fidfd_hw_error async;
	struct fidfd_hw_error cm;
	u32 port;
};

struct fidfd_hw_error fidfd_path_explain(struct fidfd_path *path);
bool fidfd_path_port_is_down(const struct fidfd_path *path);
bool fidfd_hw_is_fatal(struct fidfd_hw_error hw);
bool fidfd_hw_is_bad_key(struct fidfd_hw_error hw);
void fidfd_hw_report(const struct fidfd_xprt *xprt, const struct fidfd_obj *ep,
		     const struct fidfd_addr *peer, struct fidfd_hw_error hw);
void fidfd_hw_describe(struct fidfd_hw_error hw, char text[FIDFD_HW_TEXT]);

#endif
