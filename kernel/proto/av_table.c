// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The table behind an address vector: addresses by index, and the reverse.
 *
 * An address costs 32 bytes in a page of entries, and 8 to 16 in an open hash
 * table of indices. Entries with one IP address and port form a ring, of which
 * only the oldest is hashed, so repeats make no look-up longer.
 */
#include <linux/random.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "conn/identity.h"
#include "core/addr.h"
#include "limits.h"
#include "proto/av_table.h"

#define FIDFD_AV_HAS_ROOM XA_MARK_0
#define FIDFD_AV_NO_INDEX U32_MAX
#define FIDFD_AV_MIN_SLOTS 16
/* The IP address and the port, which are what a peer is known by. */
#define FIDFD_AV_KEY_LEN offsetofend(struct fidfd_addr, port)

/**
 * struct fidfd_av_entry - one address
 * @ip: as in struct fidfd_addr, which begins in the same way
 * @port: likewise
 * @prev: index of the next older entry in its ring, or of the newest
 * @next: index of the next newer one, or of the oldest
 * @scope: as in struct fidfd_addr
 * @uid: the user that first answered under the address, or FIDFD_UID_NONE
 */
struct fidfd_av_entry {
	u8 ip[16];
	__be16 port;
	u64 prev : 24;
	u64 next : 24;
	u32 scope;
	u32 uid;
};

static_assert(sizeof(struct fidfd_av_entry) == 32);
static_assert(!((FIDFD_MAX_AV_SIZE - 1) >> 24), "an index must fit in 24 bits");

/* An entry takes its bytes and one bit. */
#define FIDFD_AV_ENTRY_BITS (1 + BITS_PER_TYPE(struct fidfd_av_entry))
#define FIDFD_AV_PAGE_ENTRIES (PAGE_SIZE * BITS_PER_BYTE / FIDFD_AV_ENTRY_BITS)

#define FIDFD_AV_PAGE_IDS (PAGE_SIZE / sizeof(u64))

struct fidfd_av_page {
	DECLARE_BITMAP(used, FIDFD_AV_PAGE_ENTRIES);
	struct fidfd_av_entry entries[FIDFD_AV_PAGE_ENTRIES];
};

static_assert(sizeof(struct fidfd_av_page) <= PAGE_SIZE);

/**
 * struct fidfd_av_hash - the reverse index: linear probing, at most half full
 * @rcu: frees it once it is replaced
 * @mask: the number of slots, less one
 * @slots: indices, or FIDFD_AV_NO_INDEX
 */
struct fidfd_av_hash {
	struct rcu_head rcu;
	u32 mask;
	u32 slots[];
};

/**
 * fidfd_av_table_init() - set up an empty table
 * @table: the table, zeroed
 *
 * Context: May sleep.
 */
void fidfd_av_table_init(struct fidfd_av_table *table)
{
	mutex_init(&table->lock);
	seqcount_mutex_init(&table->seq, &table->lock);
	xa_init_flags(&table->pages, XA_FLAGS_ACCOUNT);
	xa_init_flags(&table->ids, XA_FLAGS_ACCOUNT);
	get_random_bytes(&table->key, sizeof(table->key));
}

static void fidfd_av_free_pages(struct xarray *pages)
{
	unsigned long nr;
	void *page;

	xa_for_each(pages, nr, page) {
		free_page((unsigned long)page);
		cond_resched();
	}
	xa_destroy(pages);
}

/**
 * fidfd_av_table_destroy() - free a table's memory
 * @table: a table that nobody uses any more
 *
 * Context: May sleep.
 */
void fidfd_av_table_destroy(struct fidfd_av_table *table)
{
	fidfd_av_free_pages(&table->pages);
	fidfd_av_free_pages(&table->ids);
	kvfree(rcu_dereference_protected(table->hash, true));
	mutex_destroy(&table->lock);
}

static struct fidfd_av_page *fidfd_av_page(struct fidfd_av_table *table,
					   u32 index)
{
	return xa_load(&table->pages, index / FIDFD_AV_PAGE_ENTRIES);
}

/* NULL unless @index is in use. */
static struct fidfd_av_entry *fidfd_av_entry(struct fidfd_av_table *table,
					     u64 index)
{
	struct fidfd_av_page *page;
	u32 slot;

	if (index >= FIDFD_MAX_AV_SIZE)
		return NULL;
	page = fidfd_av_page(table, index);
	slot = (u32)index % FIDFD_AV_PAGE_ENTRIES;
	return page && test_bit(slot, page->used) ? &page->entries[slot] : NULL;
}

static struct fidfd_av_hash *fidfd_av_hash(struct fidfd_av_table *table)
{
	return rcu_dereference_check(table->hash,
				     lockdep_is_held(&table->lock));
}

static u32 fidfd_av_home(const struct fidfd_av_table *table,
			 const struct fidfd_av_hash *hash, const void *key)
{
	return hsiphash(key, FIDFD_AV_KEY_LEN, &table->key) & hash->mask;
}

/*
 * Finds the slot that has @key (an address or an entry), or the empty one where
 * it belongs. A reader who races with a change gets some slot, and must retry.
 */
static u32 fidfd_av_probe(struct fidfd_av_table *table,
			  const struct fidfd_av_hash *hash, const void *key)
{
	u32 slot = fidfd_av_home(table, hash, key);

	for (;; slot = (slot + 1) & hash->mask) {
		const struct fidfd_av_entry *entry =
			fidfd_av_entry(table, READ_ONCE(hash->slots[slot]));

		if (!entry || !memcmp(entry, key, FIDFD_AV_KEY_LEN))
			return slot;
	}
}

/* Empties @hole, and moves up each entry that had to probe past it. */
static void fidfd_av_unhash(struct fidfd_av_table *table,
			    struct fidfd_av_hash *hash, u32 hole)
{
	u32 slot = hole;

	for (;;) {
		const struct fidfd_av_entry *entry;
		u32 home;

		slot = (slot + 1) & hash->mask;
		entry = fidfd_av_entry(table, hash->slots[slot]);
		if (!entry)
			break;
		home = fidfd_av_home(table, hash, entry);
		if (((slot - home) & hash->mask) < ((slot - hole) & hash->mask))
			continue;
		WRITE_ONCE(hash->slots[hole], hash->slots[slot]);
		hole = slot;
	}
	WRITE_ONCE(hash->slots[hole], FIDFD_AV_NO_INDEX);
	table->hashed--;
}

static struct fidfd_av_hash *fidfd_av_alloc_hash(u32 slots)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	struct fidfd_av_hash *hash;
	size_t size = struct_size(hash, slots, slots);

	/* Just over a power of two, which kvmalloc() would round up to twice. */
	hash = size > PAGE_SIZE ? __vmalloc(size, gfp) : kmalloc(size, gfp);
	if (hash) {
		hash->mask = slots - 1;
		memset32(hash->slots, FIDFD_AV_NO_INDEX, slots);
	}
	return hash;
}

/* Makes room for one more. Readers go on using the old hash meanwhile. */
static int fidfd_av_grow_hash(struct fidfd_av_table *table)
{
	struct fidfd_av_hash *old = fidfd_av_hash(table), *hash;
	u32 old_slots = old ? old->mask + 1 : 0;
	u32 slots = max_t(u32, 2 * old_slots, FIDFD_AV_MIN_SLOTS);
	u32 i;

	if (table->hashed < old_slots / 2)
		return 0;
	hash = fidfd_av_alloc_hash(slots);
	if (!hash)
		return -ENOMEM;

	for (i = 0; i < old_slots; i++) {
		const struct fidfd_av_entry *entry =
			fidfd_av_entry(table, old->slots[i]);

		if (entry)
			hash->slots[fidfd_av_probe(table, hash, entry)] =
				old->slots[i];
		cond_resched();
	}
	rcu_assign_pointer(table->hash, hash);
	if (old)
		kvfree_rcu(old, rcu);
	return 0;
}

static void *fidfd_av_new_page(struct xarray *pages, unsigned long nr)
{
	void *page = (void *)get_zeroed_page(GFP_KERNEL_ACCOUNT);

	if (page && xa_insert(pages, nr, page, GFP_KERNEL_ACCOUNT)) {
		free_page((unsigned long)page);
		return NULL;
	}
	return page;
}

static int fidfd_av_store_id(struct fidfd_av_table *table, u32 index, u64 id)
{
	u64 *page = xa_load(&table->ids, index / FIDFD_AV_PAGE_IDS);

	lockdep_assert_held(&table->lock);
	if (!page && id == index)
		return 0;
	page = page  ?:
		       fidfd_av_new_page(&table->ids,
					 index / FIDFD_AV_PAGE_IDS);
	if (!page)
		return -ENOMEM;
	WRITE_ONCE(page[index % FIDFD_AV_PAGE_IDS], id ^ index);
	return 0;
}

static int fidfd_av_add_page(struct fidfd_av_table *table)
{
	if (!fidfd_av_new_page(&table->pages, table->page_count))
		return -ENOMEM;
	xa_set_mark(&table->pages, table->page_count++, FIDFD_AV_HAS_ROOM);
	return 0;
}

static long fidfd_av_lowest_free(struct fidfd_av_table *table)
{
	struct fidfd_av_page *page;
	unsigned long nr = 0;

	if (table->count >= FIDFD_MAX_AV_SIZE)
		return -ENOSPC;
	if (!xa_marked(&table->pages, FIDFD_AV_HAS_ROOM) &&
	    fidfd_av_add_page(table))
		return -ENOMEM;
	page = xa_find(&table->pages, &nr, ULONG_MAX, FIDFD_AV_HAS_ROOM);
	return nr * FIDFD_AV_PAGE_ENTRIES +
	       find_first_zero_bit(page->used, FIDFD_AV_PAGE_ENTRIES);
}

/* Looks through the ring of @oldest for an entry with @scope. */
static long fidfd_av_find_scope(struct fidfd_av_table *table, u32 oldest,
				u32 scope)
{
	u32 index = oldest;

	if (oldest == FIDFD_AV_NO_INDEX)
		return -ENOENT;
	do {
		const struct fidfd_av_entry *entry =
			fidfd_av_entry(table, index);

		if (entry->scope == scope)
			return index;
		index = entry->next;
		cond_resched();
	} while (index != oldest);
	return -ENOENT;
}

/* Fills the free entry @index; @slot is the one for @addr in the hash. */
static void fidfd_av_occupy(struct fidfd_av_table *table, u32 index,
			    const struct fidfd_addr *addr, u32 *slot)
{
	struct fidfd_av_page *page = fidfd_av_page(table, index);
	struct fidfd_av_entry *oldest = fidfd_av_entry(table, *slot);
	struct fidfd_av_entry *entry =
		&page->entries[index % FIDFD_AV_PAGE_ENTRIES];

	write_seqcount_begin(&table->seq);
	memcpy(entry->ip, addr->ip, sizeof(entry->ip));
	entry->port = addr->port;
	entry->scope = addr->scope;
	entry->uid = FIDFD_UID_NONE;
	entry->prev = oldest ? oldest->prev : index;
	entry->next = oldest ? *slot : index;
	__set_bit(entry - page->entries, page->used);
	if (oldest) {
		fidfd_av_entry(table, oldest->prev)->next = index;
		oldest->prev = index;
	} else {
		WRITE_ONCE(*slot, index);
		table->hashed++;
	}
	write_seqcount_end(&table->seq);

	table->count++;
	if (fidfd_addr_is_loopback(addr) && fidfd_addr_is_v4(addr))
		WRITE_ONCE(table->loopback, fidfd_addr_v4(addr));
	else if (fidfd_addr_is_loopback(addr))
		WRITE_ONCE(table->loopback6, true);
	if (bitmap_full(page->used, FIDFD_AV_PAGE_ENTRIES))
		xa_clear_mark(&table->pages, index / FIDFD_AV_PAGE_ENTRIES,
			      FIDFD_AV_HAS_ROOM);
}

static long fidfd_av_place(struct fidfd_av_table *table,
			   const struct fidfd_addr *addr, const u64 *id,
			   bool *reuse)
{
	struct fidfd_av_hash *hash = fidfd_av_hash(table);
	u32 *slot = &hash->slots[fidfd_av_probe(table, hash, addr)];
	long index;

	if (*reuse) {
		index = fidfd_av_find_scope(table, *slot, addr->scope);
		if (index >= 0) {
			WRITE_ONCE(fidfd_av_entry(table, index)->uid,
				   FIDFD_UID_NONE);
			return index;
		}
		*reuse = false;
	}
	index = fidfd_av_lowest_free(table);
	if (index < 0)
		return index;
	/* Before the entry is there, so that no message is reported without it. */
	if (fidfd_av_store_id(table, index, id ? *id : index))
		return -ENOMEM;
	fidfd_av_occupy(table, index, addr, slot);
	return index;
}

/**
 * fidfd_av_table_insert() - add an address at the lowest free index
 * @table: the table
 * @addr: the address
 * @id: what completions give for it, or NULL for its index
 * @reuse: if true, an address that is present keeps its index; on return,
 *	whether that happened
 *
 * The entry is tied to no user, even if it is reused.
 *
 * Context: Takes the table's lock.
 * Return: The index, -ENOSPC or -ENOMEM.
 */
long fidfd_av_table_insert(struct fidfd_av_table *table,
			   const struct fidfd_addr *addr, const u64 *id,
			   bool *reuse)
{
	long ret;

	mutex_lock(&table->lock);
	ret = fidfd_av_grow_hash(table);
	if (!ret)
		ret = fidfd_av_place(table, addr, id, reuse);
	mutex_unlock(&table->lock);
	return ret;
}

/**
 * fidfd_av_table_set_id() - change what completions give for an entry
 * @table: the table
 * @index: the index, without context bits
 * @id: any value
 *
 * Context: Takes the table's lock.
 * Return: 0, -EINVAL if @index is not in use, or -ENOMEM.
 */
int fidfd_av_table_set_id(struct fidfd_av_table *table, u64 index, u64 id)
{
	int err = -EINVAL;

	mutex_lock(&table->lock);
	if (fidfd_av_entry(table, index))
		err = fidfd_av_store_id(table, index, id);
	mutex_unlock(&table->lock);
	return err;
}

/**
 * fidfd_av_table_id() - get what completions give for an entry
 * @table: the table
 * @index: from fidfd_av_table_find()
 *
 * Context: Takes no lock.
 * Return: its id, or else @index.
 */
u64 fidfd_av_table_id(struct fidfd_av_table *table, u64 index)
{
	const u64 *page = xa_load(&table->ids, index / FIDFD_AV_PAGE_IDS);

	return page ? READ_ONCE(page[index % FIDFD_AV_PAGE_IDS]) ^ index :
		      index;
}

static void fidfd_av_vacate(struct fidfd_av_table *table, u32 index,
			    const struct fidfd_av_entry *entry)
{
	struct fidfd_av_page *page = fidfd_av_page(table, index);
	struct fidfd_av_hash *hash = fidfd_av_hash(table);
	u32 slot = fidfd_av_probe(table, hash, entry);

	fidfd_av_entry(table, entry->prev)->next = entry->next;
	fidfd_av_entry(table, entry->next)->prev = entry->prev;

	write_seqcount_begin(&table->seq);
	if (entry->next == index)
		fidfd_av_unhash(table, hash, slot);
	else if (hash->slots[slot] == index)
		WRITE_ONCE(hash->slots[slot], entry->next);
	__clear_bit(entry - page->entries, page->used);
	write_seqcount_end(&table->seq);

	table->count--;
	xa_set_mark(&table->pages, index / FIDFD_AV_PAGE_ENTRIES,
		    FIDFD_AV_HAS_ROOM);
}

/**
 * fidfd_av_table_remove() - remove an address
 * @table: the table
 * @index: the index, without context bits
 *
 * Context: Takes the table's lock.
 * Return: 0, or -ENOENT if @index is not in use.
 */
int fidfd_av_table_remove(struct fidfd_av_table *table, u64 index)
{
	const struct fidfd_av_entry *entry;

	mutex_lock(&table->lock);
	entry = fidfd_av_entry(table, index);
	if (entry)
		fidfd_av_vacate(table, index, entry);
	mutex_unlock(&table->lock);
	return entry ? 0 : -ENOENT;
}

/**
 * fidfd_av_table_get() - read the address at an index
 * @table: the table
 * @index: the index, without context bits
 * @addr: gets the address
 * @uid: gets its user, or FIDFD_UID_NONE
 *
 * Context: Takes no lock.
 * Return: 0, or -ENOENT if @index is not in use.
 */
int fidfd_av_table_get(struct fidfd_av_table *table, u64 index,
		       struct fidfd_addr *addr, u32 *uid)
{
	const struct fidfd_av_entry *entry;
	unsigned int seq;

	do {
		seq = read_seqcount_begin(&table->seq);
		entry = fidfd_av_entry(table, index);
		if (!entry)
			continue;
		memcpy(addr->ip, entry->ip, sizeof(addr->ip));
		addr->port = entry->port;
		addr->reserved = 0;
		addr->scope = entry->scope;
		*uid = READ_ONCE(entry->uid);
	} while (read_seqcount_retry(&table->seq, seq));
	return entry ? 0 : -ENOENT;
}

/* Under the lock or in an RCU read-side critical section. */
static u32 fidfd_av_oldest(struct fidfd_av_table *table,
			   const struct fidfd_addr *addr)
{
	const struct fidfd_av_hash *hash = fidfd_av_hash(table);

	if (!hash)
		return FIDFD_AV_NO_INDEX;
	return READ_ONCE(hash->slots[fidfd_av_probe(table, hash, addr)]);
}

static bool fidfd_av_admits(const struct fidfd_av_entry *entry, u32 uid)
{
	u32 owner = READ_ONCE(entry->uid);

	return owner == uid || owner == FIDFD_UID_NONE || uid == FIDFD_UID_NONE;
}

/*
 * Finds an entry for @addr that admits @uid: the oldest, unless @claim asks to
 * tie all such entries to @uid.
 */
static u64 fidfd_av_walk(struct fidfd_av_table *table,
			 const struct fidfd_addr *addr, u32 uid, bool claim)
{
	struct fidfd_av_entry *entry;
	u64 found = FIDFD_PEER_NONE;
	u32 oldest, index;

	mutex_lock(&table->lock);
	oldest = fidfd_av_oldest(table, addr);
	for (index = oldest; (entry = fidfd_av_entry(table, index));) {
		if (fidfd_av_admits(entry, uid)) {
			found = index;
			if (!claim)
				break;
			WRITE_ONCE(entry->uid, uid);
		}
		index = entry->next == oldest ? FIDFD_AV_NO_INDEX : entry->next;
		cond_resched();
	}
	mutex_unlock(&table->lock);
	return found;
}

/**
 * fidfd_av_table_find() - find the index of an address
 * @table: the table
 * @addr: the address, whose scope is ignored
 * @uid: the peer's user, or FIDFD_UID_NONE for any
 *
 * Context: May sleep: takes the table's lock if the oldest entry is another
 * user's.
 * Return: The oldest entry for @addr that is not another user's, or
 * FIDFD_PEER_NONE.
 */
u64 fidfd_av_table_find(struct fidfd_av_table *table,
			const struct fidfd_addr *addr, u32 uid)
{
	const struct fidfd_av_entry *entry;
	unsigned int seq;
	bool admitted;
	u32 index;

	do {
		seq = read_seqcount_begin(&table->seq);
		rcu_read_lock();
		index = fidfd_av_oldest(table, addr);
		rcu_read_unlock();
		entry = fidfd_av_entry(table, index);
		admitted = entry && fidfd_av_admits(entry, uid);
	} while (read_seqcount_retry(&table->seq, seq));

	if (likely(admitted))
		return index;
	return entry ? fidfd_av_walk(table, addr, uid, false) : FIDFD_PEER_NONE;
}

/**
 * fidfd_av_table_claim() - tie an address's entries to a user
 * @table: the table
 * @addr: the address
 * @uid: the user
 *
 * Those that already have a user keep it.
 *
 * Context: Takes the table's lock.
 */
void fidfd_av_table_claim(struct fidfd_av_table *table,
			  const struct fidfd_addr *addr, u32 uid)
{
	fidfd_av_walk(table, addr, uid, true);
}
