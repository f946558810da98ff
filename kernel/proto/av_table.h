/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The table behind an address vector, which several handles may share. */
#ifndef FIDFD_PROTO_AV_TABLE_H
#define FIDFD_PROTO_AV_TABLE_H

#include <linux/fidfd.h>
#include <linux/mutex.h>
#include <linux/seqlock.h>
#include <linux/siphash.h>
#include <linux/xarray.h>

struct fidfd_av_hash;

/**
 * struct fidfd_av_table - addresses by index, and indices by address
 * @lock: guards all changes
 * @seq: makes a reader retry who met the change of one entry
 * @pages: the entries, kept until the table goes; marked while they have room
 * @page_count: their number
 * @ids: pages of u64, made on demand: each entry's id XOR its index
 * @count: addresses in the table
 * @hash: the reverse index, or NULL before the first address
 * @hashed: its slots in use
 * @loopback: the last IPv4 loopback address that was inserted, or zero
 * @loopback6: likewise, "::1" has been
 * @key: keeps a user from choosing addresses that collide
 */
struct fidfd_av_table {
	struct mutex lock; /* see above */
	seqcount_mutex_t seq;
	struct xarray pages;
	unsigned long page_count;
	struct xarray ids;
	u32 count;
	struct fidfd_av_hash __rcu *hash;
	u32 hashed;
	__be32 loopback;
	bool loopback6;
	hsiphash_key_t key;
};

void fidfd_av_table_init(struct fidfd_av_table *table);
void fidfd_av_table_destroy(struct fidfd_av_table *table);

long fidfd_av_table_insert(struct fidfd_av_table *table,
			   const struct fidfd_addr *addr, const u64 *id,
			   bool *reuse);
int fidfd_av_table_set_id(struct fidfd_av_table *table, u64 index, u64 id);
u64 fidfd_av_table_id(struct fidfd_av_table *table, u64 index);
int fidfd_av_table_remove(struct fidfd_av_table *table, u64 index);

int fidfd_av_table_get(struct fidfd_av_table *table, u64 index,
		       struct fidfd_addr *addr, u32 *uid);
u64 fidfd_av_table_find(struct fidfd_av_table *table,
			const struct fidfd_addr *addr, u32 uid);
void fidfd_av_table_claim(struct fidfd_av_table *table,
			  const struct fidfd_addr *addr, u32 uid);

/**
 * struct fidfd_av_peer - what an index stands for
 * @addr: the peer's name
 * @uid: the user that first answered under that name, or FIDFD_UID_NONE
 * @context: its receive context
 */
struct fidfd_av_peer {
	struct fidfd_addr addr;
	u32 uid;
	u16 context;
};

/**
 * struct fidfd_av_view - how the endpoints bound to one handle read a table
 * @table: the table
 * @context_bits: the top bits of a peer's index, which name its receive context
 */
struct fidfd_av_view {
	struct fidfd_av_table *table;
	u8 context_bits;
};

/* A peer's index without its context. */
static inline u64 fidfd_av_strip(const struct fidfd_av_view *av, u64 index)
{
	return index & (U64_MAX >> av->context_bits);
}

/* Takes no lock, and gives -ENOENT for an index that is not in use. */
static inline int fidfd_av_resolve(const struct fidfd_av_view *av, u64 index,
				   struct fidfd_av_peer *peer)
{
	peer->context = av->context_bits ? index >> (64 - av->context_bits) : 0;
	return fidfd_av_table_get(av->table, fidfd_av_strip(av, index),
				  &peer->addr, &peer->uid);
}

#endif
