/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An endpoint's work, its tick and its end. */
#ifndef FIDFD_EP_TEARDOWN_H
#define FIDFD_EP_TEARDOWN_H

#include "proto/proto.h"

struct fidfd_ep;

void fidfd_ep_init_work(struct fidfd_ep *ep);
void fidfd_ep_quiesce(struct fidfd_ep *ep, enum fidfd_ep_state state,
		      bool killed);
void fidfd_ep_hangup(struct fidfd_obj *obj);
void fidfd_ep_retire(struct fidfd_obj *obj);

#endif
