/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Which receive takes which message. Pure logic; the caller has the lock, and
 * must be able to sleep.
 */
#ifndef FIDFD_PROTO_MATCH_H
#define FIDFD_PROTO_MATCH_H

#include <linux/fidfd.h>

#include "conn/identity.h"
#include "core/multimap.h"

struct fidfd_unexp_entry;

/* An endpoint's name. A @hash of zero stands for any source. */
struct fidfd_source {
	u32 hash;
	u8 ip[16];
	__be16 port;
	u16 zero;
};

void fidfd_source_init(struct fidfd_source *source,
		       const struct fidfd_addr *addr);

/* What a message shows to the receives. An untagged one has tag zero. */
struct fidfd_label {
	const struct fidfd_source *source;
	u64 tag;
	u32 uid;
	bool tagged;
};

/**
 * struct fidfd_posted - a receive, or what a peek looks for
 * @all: among the posted receives
 * @seq: its number in the order of posting
 * @tag: what it matches, but for the bits of @ignore
 * @ignore: see @tag
 * @context: what it is cancelled by
 * @since: when it was posted
 * @source: whom it is directed at
 * @uid: if it is directed, the user that @source must be, or FIDFD_UID_NONE
 * @tagged: it takes tagged messages, and no others
 * @in_label_index: it is in the matcher's @by_label
 * @in_context_index: it is in @by_context and, if directed, in @by_source
 * @class: its place in the matcher's @posted_classes, if @in_label_index
 * @by_label: see @in_label_index
 * @by_context: see @in_context_index
 * @by_source: see @in_context_index
 */
struct fidfd_posted {
	struct list_head all;
	u64 seq;
	u64 tag;
	u64 ignore;
	u64 context;
	unsigned long since;
	struct fidfd_source source;
	u32 uid;
	bool tagged;
	bool in_label_index;
	bool in_context_index;
	u8 class;
	struct fidfd_multimap_node by_label;
	struct fidfd_multimap_node by_context;
	struct fidfd_multimap_node by_source;
};

/**
 * struct fidfd_unexp - a message that no receive has taken
 * @label: set by the caller
 * @all: among the unexpected messages, until it is claimed
 * @since: when it became unexpected
 * @entries: its index entries, one for each class that has passed over it
 * @passed: some class has passed over it, with or without an entry
 * @claim: among the claimed messages
 */
struct fidfd_unexp {
	struct fidfd_label label;
	union {
		struct {
			struct list_head all;
			unsigned long since;
			struct fidfd_unexp_entry *entries;
			bool passed;
		};
		struct fidfd_multimap_node claim;
	};
};

/* Classes that have an index at one time, on each side. MPI uses about six. */
#define FIDFD_MATCH_CLASSES 12

/* Receives of one class compare the same parts of a label. */
struct fidfd_match_class {
	u64 ignore;
	bool tagged;
	bool directed;
};

/**
 * struct fidfd_matcher - posted receives and unexpected messages
 * @posted: all receives, oldest first
 * @unexp: all messages that are not claimed, oldest first
 * @posted_count: length of @posted
 * @unexp_count: length of @unexp
 * @seq: numbers the receives
 * @seed: keeps a peer from making two labels share a key
 * @last_by_label: @posted is in @by_label up to and including this
 * @last_by_context: and in @by_context and @by_source up to this
 * @posted_in_use: a bit for each of @posted_classes that has receives
 * @unexp_in_use: a bit for each of @unexp_classes that is set up
 * @searches: counts the searches of @unexp that wanted an index
 * @by_label: receives, by class and by what they match
 * @by_context: receives, by context
 * @by_source: directed receives, by source
 * @unexp_by_label: messages, by class and by what that class compares
 * @claimed: claimed messages, by context
 * @posted_classes: the last takes the receives of all classes that do not fit
 * @posted_classes.is: which class
 * @posted_classes.count: its receives in @by_label
 * @unexp_classes: of the receives that have searched @unexp
 * @unexp_classes.is: which class
 * @unexp_classes.last: @unexp is in @unexp_by_label up to and including this
 * @unexp_classes.used: @searches when it was last used
 */
struct fidfd_matcher {
	struct list_head posted;
	struct list_head unexp;
	u32 posted_count;
	u32 unexp_count;
	u64 seq;
	u64 seed;
	struct list_head *last_by_label;
	struct list_head *last_by_context;
	unsigned long posted_in_use;
	unsigned long unexp_in_use;
	u32 searches;
	struct fidfd_multimap by_label;
	struct fidfd_multimap by_context;
	struct fidfd_multimap by_source;
	struct fidfd_multimap unexp_by_label;
	struct fidfd_multimap claimed;
	struct {
		struct fidfd_match_class is;
		u32 count;
	} posted_classes[FIDFD_MATCH_CLASSES + 1];
	struct {
		struct fidfd_match_class is;
		struct list_head *last;
		u32 used;
	} unexp_classes[FIDFD_MATCH_CLASSES];
};

void fidfd_matcher_init(struct fidfd_matcher *m);

void fidfd_match_post(struct fidfd_matcher *m, struct fidfd_posted *posted);
void fidfd_match_unpost(struct fidfd_matcher *m, struct fidfd_posted *posted);
void fidfd_match_add_unexp(struct fidfd_matcher *m, struct fidfd_unexp *unexp);
void fidfd_match_del_unexp(struct fidfd_matcher *m, struct fidfd_unexp *unexp);

void fidfd_match_tie(struct fidfd_matcher *m, const struct fidfd_source *source,
		     u32 uid);

void fidfd_match_claim(struct fidfd_matcher *m, struct fidfd_unexp *unexp,
		       u64 context);
void fidfd_match_unclaim(struct fidfd_matcher *m, struct fidfd_unexp *unexp);

struct fidfd_posted *fidfd_match_posted(struct fidfd_matcher *m,
					const struct fidfd_label *label);
struct fidfd_posted *fidfd_match_context(struct fidfd_matcher *m, u64 context);
struct fidfd_posted *fidfd_match_directed(struct fidfd_matcher *m,
					  const struct fidfd_source *source);
struct fidfd_unexp *fidfd_match_unexp(struct fidfd_matcher *m,
				      const struct fidfd_posted *posted);
struct fidfd_unexp *fidfd_match_claimed(struct fidfd_matcher *m, u64 context);

#endif
