/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The chances that the fuzzers take. Each thread seeds its own. */
#ifndef FIDFD_TEST_DICE_H
#define FIDFD_TEST_DICE_H

#include "common.h"

extern __thread uint64_t dice;

static inline uint32_t below(uint32_t bound)
{
	return random_below(&dice, bound);
}

static inline bool one_in(uint32_t chances)
{
	return !below(chances);
}

#define ONE_OF(...)                                \
	((const uint64_t[]){ __VA_ARGS__ })[below( \
		sizeof((const uint64_t[]){ __VA_ARGS__ }) / 8)]

uint32_t some_bits(uint32_t mask, uint32_t one_of); /* each with that chance */
uint32_t some_length(uint32_t most); /* mostly short, or at a threshold */

/* Flips a bit, or gives a field of any width a value near an edge. */
void mutate(void *bytes, size_t len);

#endif
