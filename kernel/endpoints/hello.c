// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What RDM endpoints tell each other when they connect, and who is let in. */
#include <linux/once.h>
#include <linux/random.h>

#include "endpoints/conn.h"

static const struct fidfd_rdm_hello *
fidfd_rdm_part(const struct fidfd_hello *hello)
{
	/* No user has this uid, and it would pass for any. */
	if (hello->uid == cpu_to_le32(FIDFD_UID_NONE))
		return NULL;
	return hello->len >= sizeof(struct fidfd_rdm_hello) ?
		       (const void *)hello->data :
		       NULL;
}

/* The additions to the wire protocol that the endpoint asks its peers for. */
u16 fidfd_ep_features(const struct fidfd_ep *ep)
{
	u16 features = FIDFD_WIRE_EXT;

	if (ep->flags & FIDFD_EP_LARGE)
		features |= FIDFD_WIRE_LARGE;
	if (ep->ops_pool.max >= 2 * FIDFD_CREDIT_COUNT &&
	    ep->bytes_pool.max >= 2 * FIDFD_CREDIT_BYTES)
		features |= FIDFD_WIRE_FULL_CREDIT;
	return features;
}

/*
 * Incarnations count up from a random start, so that peers can tell which of two
 * endpoints has had a name last.
 */
void fidfd_identity_renew(struct fidfd_identity *self)
{
	static atomic64_t count;
	static u64 start;

	get_random_once(&start, sizeof(start));
	self->incarnation = start + atomic64_inc_return(&count);
}

/* True if both are from one load of a module, and @a is the earlier. */
bool fidfd_incarnation_before(u64 a, u64 b)
{
	return b - a - 1 < U32_MAX;
}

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

/*
 * The key never crosses the wire. A token holds only between these two names
 * and in this direction, so a listener cannot pass on what it is shown.
 */
static __le64 fidfd_token(const struct fidfd_identity *self,
			  const struct fidfd_addr *from,
			  const struct fidfd_addr *to, u64 caller, bool answer)
{
	struct {
		u8 from_ip[16];
		u8 to_ip[16];
		__le64 caller;
		__be16 from_port;
		__be16 to_port;
		__le32 answer;
	} __aligned(SIPHASH_ALIGNMENT) text = {
		.caller = cpu_to_le64(caller),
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

/* Writes our request or @answer, and with it gives the peer its first credit. */
void fidfd_rdm_hello(struct fidfd_conn *conn, struct fidfd_hello *hello,
		     bool answer)
{
	const struct fidfd_identity *self = &conn->ep->self;
	struct fidfd_rdm_hello rdm = {
		.incarnation = cpu_to_le64(self->incarnation),
		.from_lane = cpu_to_le16(conn->ep->lane),
		.to_lane = cpu_to_le16(conn->lane),
	};

	fidfd_ep_assert_locked(conn->ep);
	conn->features = fidfd_ep_features(conn->ep);
	fidfd_credit_open(conn);
	rdm.count = cpu_to_le32(conn->rx_ops.granted);
	rdm.bytes = cpu_to_le32(conn->rx_bytes.granted);
	rdm.token = fidfd_token(self, &self->addr, &conn->addr,
				answer ? conn->incarnation : self->incarnation,
				answer);
	*hello = (struct fidfd_hello){
		.code = FIDFD_SERVICE_RDM,
		.len = sizeof(rdm),
		.features = cpu_to_le16(conn->features),
		.port = self->addr.port,
	};
	memcpy(hello->data, &rdm, sizeof(rdm));
}

/* Takes in the peer's request, whose token has been checked, or its @answer. */
int fidfd_rdm_greeted(struct fidfd_conn *conn, const struct fidfd_hello *hello,
		      bool answer)
{
	const struct fidfd_rdm_hello *rdm = fidfd_rdm_part(hello);
	const struct fidfd_identity *self = &conn->ep->self;

	fidfd_ep_assert_locked(conn->ep);
	if (!rdm || (answer && hello->code != FIDFD_VERDICT_ACCEPTED))
		return -EPROTO;
	if (answer && rdm->token != fidfd_token(self, &conn->addr, &self->addr,
						self->incarnation, true))
		return -EKEYREJECTED;

	conn->incarnation = le64_to_cpu(rdm->incarnation);
	conn->uid = le32_to_cpu(hello->uid);
	return fidfd_credit_received(conn, le32_to_cpu(rdm->count),
				     le32_to_cpu(rdm->bytes));
}

/* From the listener's handler: hands the request to the context that it is for. */
enum fidfd_verdict fidfd_rdm_request(struct fidfd_port *port,
				     struct fidfd_chan *chan)
{
	struct fidfd_ep *root = container_of(port, struct fidfd_ep, port);
	const struct fidfd_rdm_hello *rdm = fidfd_rdm_part(&chan->hello);
	enum fidfd_verdict verdict = FIDFD_VERDICT_ACCEPTED;
	struct fidfd_ep *ep;
	u16 lane;

	if (!rdm || !chan->hello.port ||
	    le32_to_cpu(rdm->count) > FIDFD_CREDIT_COUNT ||
	    le32_to_cpu(rdm->bytes) > FIDFD_CREDIT_BYTES)
		return FIDFD_VERDICT_SERVICE;
	if (rdm->token != fidfd_token(&root->self, &chan->peer, &port->addr,
				      le64_to_cpu(rdm->incarnation), false))
		return FIDFD_VERDICT_KEY;
	lane = le16_to_cpu(rdm->to_lane);
	if (lane >= FIDFD_MAX_CONTEXTS)
		return FIDFD_VERDICT_REFUSED;

	spin_lock(&root->lanes_lock);
	ep = root->lanes[lane];
	if (!ep) {
		verdict = FIDFD_VERDICT_REFUSED;
	} else if (ep->peers.request_count >= FIDFD_MAX_HALF_OPEN) {
		verdict = FIDFD_VERDICT_BUSY;
	} else {
		ep->peers.request_count++;
		list_add_tail(&chan->node, &ep->peers.arrived);
		fidfd_ep_kick(ep);
	}
	spin_unlock(&root->lanes_lock);
	return verdict;
}

/* Starts or stops taking the requests for this endpoint's lane. */
void fidfd_rdm_answer_lane(struct fidfd_ep *ep, bool on)
{
	struct fidfd_ep *root = ep->root;

	if (ep->type != FIDFD_EP_RDM && ep->type != FIDFD_EP_RX_CONTEXT)
		return;
	spin_lock(&root->lanes_lock);
	if (on || root->lanes[ep->lane] == ep)
		root->lanes[ep->lane] = on ? ep : NULL;
	spin_unlock(&root->lanes_lock);
}
