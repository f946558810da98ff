// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Buffers, registered as far as the provider's mr_mode demands. */

#include <err.h>
#include <sys/mman.h>

#include "bench.h"

void buffer_alloc(struct buffer *buffer, size_t size)
{
	void *data = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (data == MAP_FAILED)
		err(1, "mmap of %zu bytes", size);
	*buffer = (struct buffer){ .data = data, .size = size };
}

void buffer_register(struct node *node, struct buffer *buffer, uint64_t access)
{
	int mode = node->info->domain_attr->mr_mode;

	if (!(mode & FI_MR_LOCAL) &&
	    !(access & (FI_REMOTE_READ | FI_REMOTE_WRITE)))
		return;

	CHECK(fi_mr_reg(node->domain, buffer->data, buffer->size, access, 0,
			++node->next_key, 0, &buffer->mr, NULL));
	buffer->desc = fi_mr_desc(buffer->mr);
	buffer->remote.key = fi_mr_key(buffer->mr);
	if (mode & FI_MR_VIRT_ADDR)
		buffer->remote.addr = (uintptr_t)buffer->data;
}

/* Never zero, and with a period that no page or frame size shares. */
static char pattern(size_t offset)
{
	return offset % 251 + 1;
}

void buffer_fill(struct buffer *buffer)
{
	for (size_t i = 0; i < buffer->size; i++)
		buffer->data[i] = pattern(i);
}

void buffer_verify(const struct buffer *buffer)
{
	for (size_t i = 0; i < buffer->size; i++)
		if (buffer->data[i] != pattern(i))
			errx(1, "byte %zu of %zu is wrong", i, buffer->size);
}
