// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What RDM endpoints tell each other when they connect, and who is let in. */
#include <linux/once.h>
#include <linux/random.h>

#include "conn/conn.h"

static const struct fidfd_rdm_private_data *
fidfd_rdm_part(const struct fidfd_private_data *pdata)
{
	/* No user has this uid, and it would pass for any. */
	if (pdata->uid == cpu_to_le32(FIDFD_UID_NONE))
		return NULL;
	return pdata->len >= sizeof(struct fidfd_rdm_private_data) ?
		       (const void *)pdata->data :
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
void fidfd_rdm_private_data(struct fidfd_conn *conn,
			    struct fidfd_private_data *pdata, bool answer)
{
	const struct fidfd_identity *self = &conn->ep->self;
	struct fidfd_rdm_private_data rdm = {
		.incarnation = cpu_to_le64(self->incarnation),
		.from_ctx = cpu_to_le16(conn->ep->ctx),
		.to_ctx = cpu_to_le16(conn->ctx),
	};

	fidfd_ep_assert_locked(conn->ep);
	conn->features = fidfd_ep_features(conn->ep);
	fidfd_credit_open(conn);
	rdm.count = cpu_to_le32(conn->rx_ops.granted);
	rdm.bytes = cpu_to_le32(conn->rx_bytes.granted);
	rdm.token = fidfd_token(self, &self->addr, &conn->addr,
				answer ? conn->incarnation : self->incarnation,
				answer);
	*pdata = (struct fidfd_private_data){
		.code = FIDFD_SERVICE_RDM,
		.len = sizeof(rdm),
		.features = cpu_to_le16(conn->features),
		.port = self->addr.port,
	};
	memcpy(pdata->data, &rdm, sizeof(rdm));
}

/* Takes in the peer's request, whose token has been checked, or its @answer. */
int fidfd_rdm_greeted(struct fidfd_conn *conn,
		      const struct fidfd_private_data *pdata, bool answer)
{
	const struct fidfd_rdm_private_data *rdm = fidfd_rdm_part(pdata);
	const struct fidfd_identity *self = &conn->ep->self;

	fidfd_ep_assert_locked(conn->ep);
	if (!rdm || (answer && pdata->code != FIDFD_REJECT_NONE))
		return -EPROTO;
	if (answer && rdm->token != fidfd_token(self, &conn->addr, &self->addr,
						self->incarnation, true))
		return -EKEYREJECTED;

	conn->incarnation = le64_to_cpu(rdm->incarnation);
	conn->uid = le32_to_cpu(pdata->uid);
	return fidfd_credit_received(conn, le32_to_cpu(rdm->count),
				     le32_to_cpu(rdm->bytes));
}

/* From the listener's handler: hands the request to the context that it is for. */
enum fidfd_reject_reason fidfd_rdm_request(struct fidfd_listener *port,
					   struct fidfd_path *path)
{
	struct fidfd_ep *root = container_of(port, struct fidfd_ep, port);
	const struct fidfd_rdm_private_data *rdm = fidfd_rdm_part(&path->pdata);
	enum fidfd_reject_reason reason = FIDFD_REJECT_NONE;
	struct fidfd_ep *ep;
	u16 ctx;

	if (!rdm || !path->pdata.port ||
	    le32_to_cpu(rdm->count) > FIDFD_CREDIT_COUNT ||
	    le32_to_cpu(rdm->bytes) > FIDFD_CREDIT_BYTES)
		return FIDFD_REJECT_SERVICE;
	if (rdm->token != fidfd_token(&root->self, &path->peer, &port->addr,
				      le64_to_cpu(rdm->incarnation), false))
		return FIDFD_REJECT_KEY;
	ctx = le16_to_cpu(rdm->to_ctx);
	if (ctx >= FIDFD_MAX_CONTEXTS)
		return FIDFD_REJECT_REFUSED;

	spin_lock(&root->ctxs_lock);
	ep = root->ctxs[ctx];
	if (!ep) {
		reason = FIDFD_REJECT_REFUSED;
	} else if (ep->peers.request_count >= FIDFD_MAX_HALF_OPEN) {
		reason = FIDFD_REJECT_BUSY;
	} else {
		ep->peers.request_count++;
		list_add_tail(&path->node, &ep->peers.arrived);
		fidfd_ep_schedule(ep);
	}
	spin_unlock(&root->ctxs_lock);
	return reason;
}

/* Starts or stops taking the requests for this endpoint's lane. */
void fidfd_rdm_answer_ctx(struct fidfd_ep *ep, bool on)
{
	struct fidfd_ep *root = ep->root;

	if (ep->type != FIDFD_EP_RDM && ep->type != FIDFD_EP_RX_CONTEXT)
		return;
	spin_lock(&root->ctxs_lock);
	if (on || root->ctxs[ep->ctx] == ep)
		root->ctxs[ep->ctx] = on ? ep : NULL;
	spin_unlock(&root->ctxs_lock);
}
