// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/fi_rma.h>

#include "pinned.h"

#define MAX_NOTES 4096
#define MAX_RANGES 8

/* Shared with child processes. The newest note of a key counts. */
struct key_table {
	int count;
	struct {
		const struct node *owner;
		uint64_t chosen_key, key, base;
	} notes[MAX_NOTES];
};

static struct key_table *table;

static struct fi_ops_rma *real;

static void __attribute__((constructor)) make_table(void)
{
	table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(table != MAP_FAILED);
}

void pinned_note_region(const struct node *owner, uint64_t chosen_key,
			struct fid_mr *mr, void *buf)
{
	int i = __atomic_fetch_add(&table->count, 1, __ATOMIC_SEQ_CST);

	CHECK(i < MAX_NOTES);
	table->notes[i] = (typeof(*table->notes)){ owner, chosen_key,
						   fi_mr_key(mr),
						   (uintptr_t)buf };
}

/* A key that nobody has chosen stays as it is, and so is a bad rkey. */
void pinned_translate(const struct node *from, uint64_t *addr, uint64_t *key)
{
	for (int i = table->count; i--;) {
		if (table->notes[i].owner == from ||
		    table->notes[i].chosen_key != *key)
			continue;
		*addr += table->notes[i].base;
		*key = table->notes[i].key;
		return;
	}
}

static const struct node *node_of(struct fid_ep *ep)
{
	return ep->fid.context;
}

static ssize_t with_msg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			uint64_t flags, typeof(real->readmsg) post)
{
	struct fi_rma_iov ranges[MAX_RANGES];
	struct fi_msg_rma copy = *msg;

	CHECK(msg->rma_iov_count <= MAX_RANGES);
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		ranges[i] = msg->rma_iov[i];
		pinned_translate(node_of(ep), &ranges[i].addr, &ranges[i].key);
	}
	copy.rma_iov = ranges;
	return post(ep, &copy, flags);
}

static ssize_t wrap_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			    uint64_t flags)
{
	return with_msg(ep, msg, flags, real->readmsg);
}

static ssize_t wrap_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			     uint64_t flags)
{
	return with_msg(ep, msg, flags, real->writemsg);
}

static ssize_t wrap_read(struct fid_ep *ep, void *buf, size_t len, void *desc,
			 fi_addr_t peer, uint64_t addr, uint64_t key,
			 void *context)
{
	pinned_translate(node_of(ep), &addr, &key);
	return real->read(ep, buf, len, desc, peer, addr, key, context);
}

static ssize_t wrap_readv(struct fid_ep *ep, const struct iovec *iov,
			  void **desc, size_t count, fi_addr_t peer,
			  uint64_t addr, uint64_t key, void *context)
{
	pinned_translate(node_of(ep), &addr, &key);
	return real->readv(ep, iov, desc, count, peer, addr, key, context);
}

static ssize_t wrap_write(struct fid_ep *ep, const void *buf, size_t len,
			  void *desc, fi_addr_t peer, uint64_t addr,
			  uint64_t key, void *context)
{
	pinned_translate(node_of(ep), &addr, &key);
	return real->write(ep, buf, len, desc, peer, addr, key, context);
}

static ssize_t wrap_writev(struct fid_ep *ep, const struct iovec *iov,
			   void **desc, size_t count, fi_addr_t peer,
			   uint64_t addr, uint64_t key, void *context)
{
	pinned_translate(node_of(ep), &addr, &key);
	return real->writev(ep, iov, desc, count, peer, addr, key, context);
}

static ssize_t wrap_inject(struct fid_ep *ep, const void *buf, size_t len,
			   fi_addr_t peer, uint64_t addr, uint64_t key)
{
	pinned_translate(node_of(ep), &addr, &key);
	return real->inject(ep, buf, len, peer, addr, key);
}

static ssize_t wrap_writedata(struct fid_ep *ep, const void *buf, size_t len,
			      void *desc, uint64_t data, fi_addr_t peer,
			      uint64_t addr, uint64_t key, void *context)
{
	pinned_translate(node_of(ep), &addr, &key);
	return real->writedata(ep, buf, len, desc, data, peer, addr, key,
			       context);
}

static ssize_t wrap_injectdata(struct fid_ep *ep, const void *buf, size_t len,
			       uint64_t data, fi_addr_t peer, uint64_t addr,
			       uint64_t key)
{
	pinned_translate(node_of(ep), &addr, &key);
	return real->injectdata(ep, buf, len, data, peer, addr, key);
}

void pinned_wrap_ep(struct node *node)
{
	static struct fi_ops_rma ops = {
		.size = sizeof(ops),
		.read = wrap_read,
		.readv = wrap_readv,
		.readmsg = wrap_readmsg,
		.write = wrap_write,
		.writev = wrap_writev,
		.writemsg = wrap_writemsg,
		.inject = wrap_inject,
		.writedata = wrap_writedata,
		.injectdata = wrap_injectdata,
	};

	real = node->ep->rma;
	node->ep->rma = &ops;
	node->ep->fid.context = node;
}
