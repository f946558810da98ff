// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Repeatable random numbers, data patterns and buffers. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"

#define ODD_CONSTANT 0x9e3779b97f4a7c15ULL

uint64_t random_next(uint64_t *state)
{
	uint64_t x = *state += ODD_CONSTANT;

	for (int round = 0; round < 2; round++)
		x = (x ^ x >> 31) * ODD_CONSTANT;
	return x ^ x >> 31;
}

uint64_t random_below(uint64_t *state, uint64_t bound)
{
	return random_next(state) % bound;
}

/* One addition a word, since emulated guests check hundreds of megabytes. */
void pattern_fill(void *buf, size_t len, uint64_t seed)
{
	uint64_t word = random_next(&seed);
	uint8_t *pos = buf;

	for (; len >= sizeof(word); len -= sizeof(word), pos += sizeof(word)) {
		memcpy(pos, &word, sizeof(word));
		word += ODD_CONSTANT;
	}
	memcpy(pos, &word, len);
}

bool pattern_matches(const void *buf, size_t len, uint64_t seed)
{
	uint64_t word = random_next(&seed), seen;
	const uint8_t *pos = buf;

	for (; len >= sizeof(word); len -= sizeof(word), pos += sizeof(word)) {
		memcpy(&seen, pos, sizeof(seen));
		if (seen != word)
			return false;
		word += ODD_CONSTANT;
	}
	return !memcmp(pos, &word, len);
}

bool all_bytes_are(const void *buf, size_t len, uint8_t value)
{
	const uint8_t *bytes = buf;

	return !len ||
	       (bytes[0] == value && !memcmp(bytes, bytes + 1, len - 1));
}

static size_t whole_pages(size_t len)
{
	size_t page = getpagesize();

	return (len + page - 1) / page * page;
}

void *buffer_alloc(size_t len)
{
	char *buf = mmap(NULL, whole_pages(len) + getpagesize(), PROT_NONE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(buf != MAP_FAILED);
	CHECK(!mprotect(buf, whole_pages(len), PROT_READ | PROT_WRITE));
	return buf;
}

void *pattern_alloc(size_t len, uint64_t seed)
{
	void *buf = buffer_alloc(len);

	pattern_fill(buf, len, seed);
	return buf;
}

void buffer_free(void *buf, size_t len)
{
	CHECK(!munmap(buf, whole_pages(len) + getpagesize()));
}
