// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The text of a hardware error, for the log and for netlink's events. */
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#include "xprt/errors.h"

/**
 * fidfd_hw_describe() - put a hardware error into words
 * @hw: an error that is not zero
 * @text: gets them
 *
 * Context: Any context.
 */
void fidfd_hw_describe(struct fidfd_hw_error hw, char text[FIDFD_HW_TEXT])
{
	const size_t size = FIDFD_HW_TEXT;

	if (hw.source == FIDFD_HW_COMPLETION)
		snprintf(text, size, "%s (status %u, vendor_err 0x%x)",
			 ib_wc_status_msg(hw.code), hw.code, hw.detail);
	else if (hw.source == FIDFD_HW_CM)
		snprintf(text, size, "%s (cm event %u, errno %u)",
			 rdma_event_msg(hw.code), hw.code, hw.detail);
	else if (hw.source == FIDFD_HW_REJECT)
		snprintf(text, size, "%s (reject reason %u)",
			 ibcm_reject_msg(hw.detail), hw.detail);
	else if (hw.detail)
		snprintf(text, size, "%s (event %u, port %u)",
			 ib_event_msg(hw.code), hw.code, hw.detail);
	else
		snprintf(text, size, "%s (event %u)", ib_event_msg(hw.code),
			 hw.code);
}
