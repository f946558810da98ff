// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <string.h>

#include "dice.h"

__thread uint64_t dice;

uint32_t some_bits(uint32_t mask, uint32_t one_of)
{
	uint32_t bits = 0;

	for (; mask; mask &= mask - 1)
		if (one_in(one_of))
			bits |= mask & -mask;
	return bits;
}

uint32_t some_length(uint32_t most)
{
	uint32_t len = below(one_in(8) ? 3000 : 100);

	if (one_in(16))
		len = ONE_OF(4096, 8168, 16384, 32768, 65536) + below(3) - 1;
	return len <= most ? len : most;
}

void mutate(void *bytes, size_t len)
{
	size_t width = 1 << below(4);
	uint64_t value = 0;

	if (len < width)
		return;
	bytes += below(len / width) * width;
	memcpy(&value, bytes, width);
	switch (below(4)) {
	case 0:
		value ^= 1ULL << below(8 * width);
		break;
	case 1:
		value += ONE_OF(1, -1, 8, -8);
		break;
	case 2:
		value = below(20);
		break;
	default:
		value = ONE_OF(0, 1ULL << (8 * width - 1), 4096) - below(2);
	}
	memcpy(bytes, &value, width);
}
