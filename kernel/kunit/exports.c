// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a debug build of fidfd.ko lets fidfd_kunit.ko call. */
#include <linux/export.h>

#include "proto/credit.h"
#include "proto/records.h"
#include "xprt/rdma/errors.h"
#include "xprt/rdma/frames.h"
#include "xprt/rdma/register.h"

EXPORT_SYMBOL_GPL(fidfd_bare_decode);
EXPORT_SYMBOL_GPL(fidfd_cq_post);
EXPORT_SYMBOL_GPL(fidfd_credit_close);
EXPORT_SYMBOL_GPL(fidfd_credit_init);
EXPORT_SYMBOL_GPL(fidfd_credit_open);
EXPORT_SYMBOL_GPL(fidfd_credit_received);
EXPORT_SYMBOL_GPL(fidfd_credit_return);
EXPORT_SYMBOL_GPL(fidfd_dma_hide_iova);
EXPORT_SYMBOL_GPL(fidfd_frame_parse);
EXPORT_SYMBOL_GPL(fidfd_header_decode);
EXPORT_SYMBOL_GPL(fidfd_header_encode);
EXPORT_SYMBOL_GPL(fidfd_hw_note_async);
EXPORT_SYMBOL_GPL(fidfd_hw_note_wc);
EXPORT_SYMBOL_GPL(fidfd_match_claim);
EXPORT_SYMBOL_GPL(fidfd_match_claimed);
EXPORT_SYMBOL_GPL(fidfd_match_context);
EXPORT_SYMBOL_GPL(fidfd_match_directed);
EXPORT_SYMBOL_GPL(fidfd_match_unexp);
EXPORT_SYMBOL_GPL(fidfd_match_add_unexp);
EXPORT_SYMBOL_GPL(fidfd_match_post);
EXPORT_SYMBOL_GPL(fidfd_match_posted);
EXPORT_SYMBOL_GPL(fidfd_match_unclaim);
EXPORT_SYMBOL_GPL(fidfd_match_del_unexp);
EXPORT_SYMBOL_GPL(fidfd_match_unpost);
EXPORT_SYMBOL_GPL(fidfd_matcher_init);
EXPORT_SYMBOL_GPL(fidfd_mr_page_size);
EXPORT_SYMBOL_GPL(fidfd_pd_vector);
EXPORT_SYMBOL_GPL(fidfd_source_init);
EXPORT_SYMBOL_GPL(fidfd_status_decode);
EXPORT_SYMBOL_GPL(fidfd_status_encode);
