// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a debug build of fidfd.ko lets fidfd_kunit.ko call. */
#include <linux/export.h>

#include "endpoints/conn.h"

#define FIDFD_TESTED(name) EXPORT_SYMBOL_GPL(fidfd_##name)

FIDFD_TESTED(chan_parse);
FIDFD_TESTED(cq_post);
FIDFD_TESTED(credit_close);
FIDFD_TESTED(credit_open);
FIDFD_TESTED(credit_received);
FIDFD_TESTED(credit_return);
FIDFD_TESTED(header_decode);
FIDFD_TESTED(header_encode);
FIDFD_TESTED(match_held);
FIDFD_TESTED(match_hold);
FIDFD_TESTED(match_post);
FIDFD_TESTED(match_posted);
FIDFD_TESTED(match_unhold);
FIDFD_TESTED(match_unpost);
FIDFD_TESTED(matcher_destroy);
FIDFD_TESTED(matcher_init);
FIDFD_TESTED(source_init);
FIDFD_TESTED(status_decode);
FIDFD_TESTED(status_encode);
