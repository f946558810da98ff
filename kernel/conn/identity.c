// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An RDM endpoint's incarnation, and the tokens by which two endpoints prove that
 * they have the same authorization key. rdm.c sends both when it connects.
 */
#include <linux/atomic.h>
#include <linux/once.h>
#include <linux/random.h>
#include <linux/string.h>

#include "conn/identity.h"

/**
 * fidfd_identity_init() - set the authorization key
 * @self: a zeroed identity
 * @key: the key
 * @len: its length, or 0 for none
 *
 * Context: No lock.
 */
void fidfd_identity_init(struct fidfd_identity *self, const u8 *key, u8 len)
{
	u8 bytes[FIDFD_MAX_AUTH_KEY] __aligned(SIPHASH_ALIGNMENT);
	siphash_key_t fold = {};

	self->keyed = len;
	memcpy(bytes, key, len);
	self->key.key[0] = siphash(bytes, len, &fold);
	fold.key[0] = 1;
	self->key.key[1] = siphash(bytes, len, &fold);
	memzero_explicit(bytes, sizeof(bytes));
}

/**
 * fidfd_identity_renew() - take a new incarnation, with a new name
 * @self: the identity
 *
 * Incarnations count up from a random start, so that peers can tell which of two
 * endpoints has had a name last.
 *
 * Context: The endpoint's setup lock.
 */
void fidfd_identity_renew(struct fidfd_identity *self)
{
	static atomic64_t count;
	static u64 start;

	get_random_once(&start, sizeof(start));
	self->incarnation = start + atomic64_inc_return(&count);
}

/**
 * fidfd_identity_token() - compute the proof of the authorization key
 * @self: whose key
 * @from: the name of the token's sender
 * @to: and of its receiver
 * @incarnation: of the side that connects
 * @answer: the token is in an answer, not in a request
 *
 * The key never crosses the wire. A token holds only between these two names
 * and in this direction, so a listener cannot pass on what it is shown.
 *
 * Context: Any.
 * Return: The token, which is zero only if there is no key.
 */
__le64 fidfd_identity_token(const struct fidfd_identity *self,
			    const struct fidfd_addr *from,
			    const struct fidfd_addr *to, u64 incarnation,
			    bool answer)
{
	struct {
		u8 from_ip[16];
		u8 to_ip[16];
		__le64 incarnation;
		__be16 from_port;
		__be16 to_port;
		__le32 answer;
	} __aligned(SIPHASH_ALIGNMENT) text = {
		.incarnation = cpu_to_le64(incarnation),
		.from_port = from->port,
		.to_port = to->port,
		.answer = cpu_to_le32(answer),
	};

	if (!self->keyed)
		return 0;
	memcpy(text.from_ip, from->ip, sizeof(text.from_ip));
	memcpy(text.to_ip, to->ip, sizeof(text.to_ip));
	return cpu_to_le64(siphash(&text, sizeof(text), &self->key) ?: 1);
}
