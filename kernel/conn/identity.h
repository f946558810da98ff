/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What peers know an endpoint by. */
#ifndef FIDFD_CONN_IDENTITY_H
#define FIDFD_CONN_IDENTITY_H

#include <linux/fidfd.h>
#include <linux/siphash.h>

/* A peer's uid that is not known; it matches any. */
#define FIDFD_UID_NONE U32_MAX

/**
 * struct fidfd_identity - an endpoint's; a context has its scalable endpoint's
 * @addr: its name
 * @incarnation: tells it from earlier endpoints of that name
 * @key: derived from its authorization key
 * @keyed: it has one
 */
struct fidfd_identity {
	struct fidfd_addr addr;
	u64 incarnation;
	siphash_key_t key;
	bool keyed;
};

/* True if both are from one load of a module, and @a is the earlier. */
static inline bool fidfd_incarnation_before(u64 a, u64 b)
{
	return b - a - 1 < U32_MAX;
}

void fidfd_identity_init(struct fidfd_identity *self, const u8 *key, u8 len);
void fidfd_identity_renew(struct fidfd_identity *self);
__le64 fidfd_identity_token(const struct fidfd_identity *self,
			    const struct fidfd_addr *from,
			    const struct fidfd_addr *to, u64 incarnation,
			    bool answer);

#endif
