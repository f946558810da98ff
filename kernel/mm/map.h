/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The device's mapping of a pin (map.c). Private to mm/. */
#ifndef FIDFD_MM_MAP_H
#define FIDFD_MM_MAP_H

#include "mm/pin.h"

void fidfd_pin_unmap(struct fidfd_pin *pin);
void fidfd_chunk_share(struct fidfd_chunk *chunk, void *dev);
void fidfd_chunk_unmap(struct fidfd_chunk *chunk);
void fidfd_chunk_disown(struct fidfd_chunk *chunk);

#endif
