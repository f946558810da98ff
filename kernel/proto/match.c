// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Matching of receives and messages.
 *
 * Receives and messages wait in lists, oldest first, and most searches end at
 * the first entry. A search that has to go further puts what it passes over into
 * an index, so the indexed entries are always the oldest, and no later search
 * passes over them again.
 *
 * An index is keyed by the parts of a label that a class of receives compares.
 * It only proposes candidates: fidfd_matches() decides. Classes beyond
 * FIDFD_MATCH_CLASSES are searched in order. While the matcher is empty,
 * fidfd_rx_place() compares a message with the ring's next receive by itself.
 */
#include <linux/jhash.h>
#include <linux/jiffies.h>
#include <linux/random.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "proto/match.h"

/* A list up to this long is cheaper to walk than to index. */
#define FIDFD_MATCH_SHORT 8
/* Searches for which a class must go unused before another takes its index. */
#define FIDFD_MATCH_IDLE 64
/* The place in posted_classes of receives whose class has none. */
#define FIDFD_CLASS_OTHER FIDFD_MATCH_CLASSES

/**
 * struct fidfd_unexp_entry - a message in the index of one class
 * @node: in the matcher's unexp_by_label
 * @unexp: the message
 * @next: its entry for another class
 * @class: the place in the matcher's unexp_classes
 */
struct fidfd_unexp_entry {
	struct fidfd_multimap_node node;
	struct fidfd_unexp *unexp;
	struct fidfd_unexp_entry *next;
	unsigned int class;
};

/**
 * fidfd_source_init() - make the form of a name that matching compares
 * @source: gets the name
 * @addr: the address, whose scope is ignored
 *
 * Context: Any.
 */
void fidfd_source_init(struct fidfd_source *source,
		       const struct fidfd_addr *addr)
{
	memcpy(source->ip, addr->ip, sizeof(source->ip));
	source->port = addr->port;
	source->zero = 0;
	source->hash =
		jhash(addr->ip, sizeof(addr->ip), (__force u16)addr->port) ?: 1;
}

static bool fidfd_is_directed_at(const struct fidfd_posted *posted,
				 const struct fidfd_source *source)
{
	return !memcmp(&posted->source, source, sizeof(*source));
}

static bool fidfd_matches(const struct fidfd_posted *posted,
			  const struct fidfd_label *label)
{
	return posted->tagged == label->tagged &&
	       !((posted->tag ^ label->tag) & ~posted->ignore) &&
	       (!posted->source.hash ||
		(fidfd_is_directed_at(posted, label->source) &&
		 (posted->uid == label->uid || posted->uid == FIDFD_UID_NONE)));
}

static struct fidfd_match_class
fidfd_class_of(const struct fidfd_posted *posted)
{
	return (struct fidfd_match_class){
		.ignore = posted->ignore,
		.tagged = posted->tagged,
		.directed = posted->source.hash,
	};
}

static bool fidfd_class_has(const struct fidfd_match_class *class,
			    const struct fidfd_posted *posted)
{
	return class->ignore == posted->ignore &&
	       class->tagged == posted->tagged &&
	       class->directed == !!posted->source.hash;
}

/* The label of a message that @posted would match. */
static struct fidfd_label fidfd_label_of(const struct fidfd_posted *posted)
{
	return (struct fidfd_label){
		.source = &posted->source,
		.tag = posted->tag,
		.tagged = posted->tagged,
	};
}

static u64 fidfd_source_key(const struct fidfd_matcher *m,
			    const struct fidfd_source *source)
{
	u64 key = fidfd_hash_mix(m->seed, (__force u16)source->port);
	u64 ip[2];

	memcpy(ip, source->ip, sizeof(ip));
	return fidfd_hash_mix(fidfd_hash_mix(key, ip[0]), ip[1]);
}

/* The same for all labels that @class, which is in @place, cannot tell apart. */
static u64 fidfd_label_key(const struct fidfd_matcher *m,
			   const struct fidfd_match_class *class,
			   unsigned int place, const struct fidfd_label *label)
{
	u64 key = class->directed ? fidfd_source_key(m, label->source) :
				    m->seed;

	return fidfd_hash_mix(key, 2 * place + label->tagged) ^
	       (label->tag & ~class->ignore);
}

/**
 * fidfd_matcher_init() - set up an empty matcher
 * @m: the matcher
 *
 * An empty matcher holds no memory, so there is nothing to destroy.
 *
 * Context: Any.
 */
void fidfd_matcher_init(struct fidfd_matcher *m)
{
	memset(m, 0, sizeof(*m));
	INIT_LIST_HEAD(&m->posted);
	INIT_LIST_HEAD(&m->unexp);
	m->seed = get_random_u64();
	m->last_by_label = &m->posted;
	m->last_by_context = &m->posted;
	fidfd_multimap_init(&m->by_label);
	fidfd_multimap_init(&m->by_context);
	fidfd_multimap_init(&m->by_source);
	fidfd_multimap_init(&m->unexp_by_label);
	fidfd_multimap_init(&m->claimed);
	m->posted_classes[FIDFD_CLASS_OTHER].is.ignore = U64_MAX;
}

/* Posted receives */

/**
 * fidfd_match_post() - add a receive, as the newest
 * @m: the matcher
 * @posted: the receive
 *
 * Context: The caller's lock. May sleep.
 */
void fidfd_match_post(struct fidfd_matcher *m, struct fidfd_posted *posted)
{
	m->posted_count++;
	posted->seq = m->seq++;
	posted->since = jiffies;
	posted->in_label_index = false;
	posted->in_context_index = false;
	list_add_tail(&posted->all, &m->posted);
}

static unsigned int fidfd_posted_class(struct fidfd_matcher *m,
				       const struct fidfd_posted *posted)
{
	unsigned int place;

	for_each_set_bit(place, &m->posted_in_use, FIDFD_MATCH_CLASSES)
		if (fidfd_class_has(&m->posted_classes[place].is, posted))
			return place;
	place = find_first_zero_bit(&m->posted_in_use, FIDFD_MATCH_CLASSES);
	if (place != FIDFD_CLASS_OTHER)
		m->posted_classes[place].is = fidfd_class_of(posted);
	return place;
}

static void fidfd_label_index_add(struct fidfd_matcher *m,
				  struct fidfd_posted *posted)
{
	const struct fidfd_label label = fidfd_label_of(posted);
	unsigned int place = fidfd_posted_class(m, posted);

	__set_bit(place, &m->posted_in_use);
	m->posted_classes[place].count++;
	fidfd_multimap_add(&m->by_label, &posted->by_label,
			   fidfd_label_key(m, &m->posted_classes[place].is,
					   place, &label));
	posted->class = place;
	posted->in_label_index = true;
	m->last_by_label = &posted->all;
}

static void fidfd_label_index_del(struct fidfd_matcher *m,
				  struct fidfd_posted *posted)
{
	if (m->last_by_label == &posted->all)
		m->last_by_label = posted->all.prev;
	if (!--m->posted_classes[posted->class].count)
		__clear_bit(posted->class, &m->posted_in_use);
	fidfd_multimap_del(&m->by_label, &posted->by_label);
}

static void fidfd_context_index_add(struct fidfd_matcher *m,
				    struct fidfd_posted *posted)
{
	fidfd_multimap_add(&m->by_context, &posted->by_context,
			   posted->context);
	if (posted->source.hash)
		fidfd_multimap_add(&m->by_source, &posted->by_source,
				   fidfd_source_key(m, &posted->source));
	posted->in_context_index = true;
	m->last_by_context = &posted->all;
}

static void fidfd_context_index_del(struct fidfd_matcher *m,
				    struct fidfd_posted *posted)
{
	if (m->last_by_context == &posted->all)
		m->last_by_context = posted->all.prev;
	fidfd_multimap_del(&m->by_context, &posted->by_context);
	if (posted->source.hash)
		fidfd_multimap_del(&m->by_source, &posted->by_source);
}

/**
 * fidfd_match_unpost() - remove a posted receive
 * @m: the matcher
 * @posted: the receive
 *
 * Context: The caller's lock. May sleep.
 */
void fidfd_match_unpost(struct fidfd_matcher *m, struct fidfd_posted *posted)
{
	if (unlikely(posted->in_label_index))
		fidfd_label_index_del(m, posted);
	if (unlikely(posted->in_context_index))
		fidfd_context_index_del(m, posted);
	m->posted_count--;
	list_del(&posted->all);
}

static struct fidfd_posted *fidfd_posted_after(struct fidfd_matcher *m,
					       struct list_head *pos)
{
	if (list_is_last(pos, &m->posted))
		return NULL;
	return list_entry(pos->next, struct fidfd_posted, all);
}

/* The first match in one class if it is older than @best, else @best. */
static struct fidfd_posted *fidfd_class_search(struct fidfd_matcher *m,
					       unsigned int place,
					       const struct fidfd_label *label,
					       struct fidfd_posted *best)
{
	u64 key =
		fidfd_label_key(m, &m->posted_classes[place].is, place, label);
	struct fidfd_multimap_node *node;
	struct fidfd_posted *posted;

	for (node = fidfd_multimap_first(&m->by_label, key); node;
	     node = fidfd_multimap_next(node)) {
		posted = container_of(node, struct fidfd_posted, by_label);
		if (best && posted->seq > best->seq)
			break;
		if (fidfd_matches(posted, label))
			return posted;
		cond_resched();
	}
	return best;
}

static noinline struct fidfd_posted *
fidfd_posted_search(struct fidfd_matcher *m, const struct fidfd_label *label)
{
	struct fidfd_posted *posted = NULL;
	unsigned int place;

	for_each_set_bit(place, &m->posted_in_use, FIDFD_CLASS_OTHER + 1)
		posted = fidfd_class_search(m, place, label, posted);
	if (posted)
		return posted;

	while ((posted = fidfd_posted_after(m, m->last_by_label)) &&
	       !fidfd_matches(posted, label)) {
		fidfd_label_index_add(m, posted);
		cond_resched();
	}
	return posted;
}

/**
 * fidfd_match_posted() - find the oldest receive that matches a message
 * @m: the matcher
 * @label: the message's tag and sender
 *
 * Context: The caller's lock. May sleep.
 * Return: The receive, which stays posted; or NULL.
 */
struct fidfd_posted *fidfd_match_posted(struct fidfd_matcher *m,
					const struct fidfd_label *label)
{
	struct fidfd_posted *posted;

	list_for_each_entry(posted, &m->posted, all) {
		if (fidfd_matches(posted, label))
			return posted;
		if (m->posted_count > FIDFD_MATCH_SHORT)
			return fidfd_posted_search(m, label);
	}
	return NULL;
}

/**
 * fidfd_match_context() - find the oldest receive with a context
 * @m: the matcher
 * @context: as the program posted it
 *
 * Context: The caller's lock. May sleep.
 * Return: The receive, which stays posted; or NULL.
 */
struct fidfd_posted *fidfd_match_context(struct fidfd_matcher *m, u64 context)
{
	struct fidfd_multimap_node *node;
	struct fidfd_posted *posted;

	node = fidfd_multimap_first(&m->by_context, context);
	if (node)
		return container_of(node, struct fidfd_posted, by_context);

	while ((posted = fidfd_posted_after(m, m->last_by_context)) &&
	       posted->context != context) {
		fidfd_context_index_add(m, posted);
		cond_resched();
	}
	return posted;
}

/**
 * fidfd_match_tie() - tie the receives directed at a name to a user
 * @m: the matcher
 * @source: the name
 * @uid: the user
 *
 * Those that already have a user keep it.
 *
 * Context: The caller's lock. May sleep.
 */
void fidfd_match_tie(struct fidfd_matcher *m, const struct fidfd_source *source,
		     u32 uid)
{
	u64 key = fidfd_source_key(m, source);
	struct fidfd_multimap_node *node;
	struct fidfd_posted *posted;

	while ((posted = fidfd_posted_after(m, m->last_by_context))) {
		fidfd_context_index_add(m, posted);
		cond_resched();
	}
	for (node = fidfd_multimap_first(&m->by_source, key); node;
	     node = fidfd_multimap_next(node)) {
		posted = container_of(node, struct fidfd_posted, by_source);
		if (posted->uid == FIDFD_UID_NONE &&
		    fidfd_is_directed_at(posted, source))
			posted->uid = uid;
		cond_resched();
	}
}

/**
 * fidfd_match_directed() - find the oldest receive directed at a name
 * @m: the matcher
 * @source: the name
 *
 * Context: The caller's lock. May sleep.
 * Return: The receive, which stays posted; or NULL.
 */
struct fidfd_posted *fidfd_match_directed(struct fidfd_matcher *m,
					  const struct fidfd_source *source)
{
	u64 key = fidfd_source_key(m, source);
	struct fidfd_multimap_node *node;
	struct fidfd_posted *posted;

	for (node = fidfd_multimap_first(&m->by_source, key); node;
	     node = fidfd_multimap_next(node)) {
		posted = container_of(node, struct fidfd_posted, by_source);
		if (fidfd_is_directed_at(posted, source))
			return posted;
		cond_resched();
	}

	while ((posted = fidfd_posted_after(m, m->last_by_context)) &&
	       !fidfd_is_directed_at(posted, source)) {
		fidfd_context_index_add(m, posted);
		cond_resched();
	}
	return posted;
}

/* Unexpected messages */

/**
 * fidfd_match_add_unexp() - add an unexpected message, as the newest
 * @m: the matcher
 * @unexp: the message, with its label set
 *
 * Context: The caller's lock. May sleep.
 */
void fidfd_match_add_unexp(struct fidfd_matcher *m, struct fidfd_unexp *unexp)
{
	m->unexp_count++;
	unexp->since = jiffies;
	unexp->entries = NULL;
	unexp->passed = false;
	list_add_tail(&unexp->all, &m->unexp);
}

/* False if there is no memory. */
static bool fidfd_entry_add(struct fidfd_matcher *m, struct fidfd_unexp *unexp,
			    unsigned int place)
{
	const struct fidfd_match_class *class = &m->unexp_classes[place].is;
	struct fidfd_unexp_entry *entry;

	/* No receive of the class can ever want it. */
	if (class->tagged != unexp->label.tagged)
		return true;
	entry = kmalloc(sizeof(*entry), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!entry)
		return false;
	entry->unexp = unexp;
	entry->class = place;
	entry->next = unexp->entries;
	unexp->entries = entry;
	fidfd_multimap_add(&m->unexp_by_label, &entry->node,
			   fidfd_label_key(m, class, place, &unexp->label));
	return true;
}

/* Takes @unexp out of the index of each class that has a bit in @classes. */
static void fidfd_entries_del(struct fidfd_matcher *m,
			      struct fidfd_unexp *unexp, unsigned long classes)
{
	struct fidfd_unexp_entry **link = &unexp->entries, *entry;

	while ((entry = *link)) {
		if (classes & BIT(entry->class)) {
			*link = entry->next;
			fidfd_multimap_del(&m->unexp_by_label, &entry->node);
			kfree(entry);
		} else {
			link = &entry->next;
		}
	}
}

static noinline void fidfd_unexp_unindex(struct fidfd_matcher *m,
					 struct fidfd_unexp *unexp)
{
	unsigned int place;

	fidfd_entries_del(m, unexp, m->unexp_in_use);
	for_each_set_bit(place, &m->unexp_in_use, FIDFD_MATCH_CLASSES) {
		if (m->unexp_classes[place].last != &unexp->all)
			continue;
		m->unexp_classes[place].last = unexp->all.prev;
		if (list_is_first(&unexp->all, &m->unexp))
			__clear_bit(place, &m->unexp_in_use);
	}
}

/**
 * fidfd_match_del_unexp() - remove an unexpected message that is not claimed
 * @m: the matcher
 * @unexp: the message
 *
 * Context: The caller's lock. May sleep.
 */
void fidfd_match_del_unexp(struct fidfd_matcher *m, struct fidfd_unexp *unexp)
{
	if (unlikely(unexp->passed))
		fidfd_unexp_unindex(m, unexp);
	m->unexp_count--;
	list_del(&unexp->all);
}

/* Empties the index of an idle class; FIDFD_MATCH_CLASSES if none is idle. */
static unsigned int fidfd_unexp_class_evict(struct fidfd_matcher *m)
{
	struct list_head *pos;
	unsigned int place;

	for (place = 0; place < FIDFD_MATCH_CLASSES; place++)
		if (m->searches - m->unexp_classes[place].used >
		    FIDFD_MATCH_IDLE)
			break;
	if (place == FIDFD_MATCH_CLASSES)
		return place;

	for (pos = m->unexp_classes[place].last; pos != &m->unexp;
	     pos = pos->prev) {
		fidfd_entries_del(m, list_entry(pos, struct fidfd_unexp, all),
				  BIT(place));
		cond_resched();
	}
	return place;
}

/* The place of @posted's class; FIDFD_MATCH_CLASSES if there is none for it. */
static unsigned int fidfd_unexp_class(struct fidfd_matcher *m,
				      const struct fidfd_posted *posted)
{
	unsigned int place;

	for_each_set_bit(place, &m->unexp_in_use, FIDFD_MATCH_CLASSES)
		if (fidfd_class_has(&m->unexp_classes[place].is, posted))
			return place;

	place = find_first_zero_bit(&m->unexp_in_use, FIDFD_MATCH_CLASSES);
	if (place == FIDFD_MATCH_CLASSES)
		place = fidfd_unexp_class_evict(m);
	if (place < FIDFD_MATCH_CLASSES) {
		__set_bit(place, &m->unexp_in_use);
		m->unexp_classes[place].is = fidfd_class_of(posted);
		m->unexp_classes[place].last = &m->unexp;
	}
	return place;
}

/* The first match after @pos, found with no index. */
static struct fidfd_unexp *fidfd_unexp_walk(struct fidfd_matcher *m,
					    const struct fidfd_posted *posted,
					    struct list_head *pos)
{
	struct fidfd_unexp *unexp;

	for (pos = pos->next; pos != &m->unexp; pos = pos->next) {
		unexp = list_entry(pos, struct fidfd_unexp, all);
		if (fidfd_matches(posted, &unexp->label))
			return unexp;
		cond_resched();
	}
	return NULL;
}

/* The first match that the class in @place has not indexed yet. */
static struct fidfd_unexp *fidfd_unexp_extend(struct fidfd_matcher *m,
					      const struct fidfd_posted *posted,
					      unsigned int place)
{
	struct list_head **last = &m->unexp_classes[place].last;
	struct fidfd_unexp *unexp;

	while (!list_is_last(*last, &m->unexp)) {
		unexp = list_entry((*last)->next, struct fidfd_unexp, all);
		if (fidfd_matches(posted, &unexp->label))
			return unexp;
		if (!fidfd_entry_add(m, unexp, place))
			return fidfd_unexp_walk(m, posted, &unexp->all);
		unexp->passed = true;
		*last = &unexp->all;
		cond_resched();
	}
	return NULL;
}

static noinline struct fidfd_unexp *
fidfd_unexp_search(struct fidfd_matcher *m, const struct fidfd_posted *posted)
{
	const struct fidfd_label label = fidfd_label_of(posted);
	unsigned int place = fidfd_unexp_class(m, posted);
	struct fidfd_multimap_node *node;
	struct fidfd_unexp *unexp;
	u64 key;

	m->searches++;
	if (place == FIDFD_MATCH_CLASSES)
		return fidfd_unexp_walk(m, posted, &m->unexp);
	m->unexp_classes[place].used = m->searches;

	key = fidfd_label_key(m, &m->unexp_classes[place].is, place, &label);
	for (node = fidfd_multimap_first(&m->unexp_by_label, key); node;
	     node = fidfd_multimap_next(node)) {
		unexp = container_of(node, struct fidfd_unexp_entry, node)
				->unexp;
		if (fidfd_matches(posted, &unexp->label))
			return unexp;
		cond_resched();
	}
	return fidfd_unexp_extend(m, posted, place);
}

/**
 * fidfd_match_unexp() - find the oldest message that a receive matches
 * @m: the matcher
 * @posted: the receive
 *
 * Context: The caller's lock. May sleep.
 * Return: The message, which stays in the matcher; or NULL.
 */
struct fidfd_unexp *fidfd_match_unexp(struct fidfd_matcher *m,
				      const struct fidfd_posted *posted)
{
	struct fidfd_unexp *unexp;

	list_for_each_entry(unexp, &m->unexp, all) {
		if (fidfd_matches(posted, &unexp->label))
			return unexp;
		if (m->unexp_count > FIDFD_MATCH_SHORT)
			return fidfd_unexp_search(m, posted);
	}
	return NULL;
}

/* Claimed messages */

/**
 * fidfd_match_claim() - reserve a message for a later receive
 * @m: the matcher
 * @unexp: a message that fidfd_match_del_unexp() has removed
 * @context: the context that the receive will have
 *
 * Context: The caller's lock. May sleep.
 */
void fidfd_match_claim(struct fidfd_matcher *m, struct fidfd_unexp *unexp,
		       u64 context)
{
	fidfd_multimap_add(&m->claimed, &unexp->claim, context);
}

/**
 * fidfd_match_unclaim() - remove a claimed message
 * @m: the matcher
 * @unexp: the message
 *
 * Context: The caller's lock. May sleep.
 */
void fidfd_match_unclaim(struct fidfd_matcher *m, struct fidfd_unexp *unexp)
{
	fidfd_multimap_del(&m->claimed, &unexp->claim);
}

/**
 * fidfd_match_claimed() - find the oldest message claimed for a context
 * @m: the matcher
 * @context: the context
 *
 * Context: The caller's lock. May sleep.
 * Return: The message, which stays claimed; or NULL.
 */
struct fidfd_unexp *fidfd_match_claimed(struct fidfd_matcher *m, u64 context)
{
	struct fidfd_multimap_node *node;

	node = fidfd_multimap_first(&m->claimed, context);
	return node ? container_of(node, struct fidfd_unexp, claim) : NULL;
}
