/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Object ids (core/id.c). */
#ifndef FIDFD_CORE_ID_H
#define FIDFD_CORE_ID_H

#include "core/object.h"

int fidfd_id_reserve(struct fidfd_obj *obj);
void fidfd_id_publish(struct fidfd_obj *obj);
void fidfd_id_release(struct fidfd_obj *obj);
struct fidfd_obj *fidfd_id_next(unsigned long *id,
				bool (*match)(const struct fidfd_obj *obj,
					      const void *arg),
				const void *arg);

#endif
