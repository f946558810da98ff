// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The private data of an RDM connection: who each side is, proof of its key, and
 * its first credit. The listener checks a request here, and queues it for the
 * context that it names; rdm.c decides when to accept it.
 */
#include "conn/handshake.h"

static const struct fidfd_rdm_private_data *
fidfd_rdm_part(const struct fidfd_private_data *pdata)
{
	/* No user has this uid, and it would pass for any. */
	if (pdata->uid == cpu_to_le32(FIDFD_UID_NONE) ||
	    pdata->len < sizeof(struct fidfd_rdm_private_data))
		return NULL;
	return (const void *)pdata->data;
}

/**
 * fidfd_handshake_write() - write our private data, with the peer's first credit
 * @conn: the connection
 * @pdata: filled in
 * @request: what we are accepting, or NULL if we are connecting
 *
 * Context: The progress lock.
 */
void fidfd_handshake_write(struct fidfd_conn *conn,
			   struct fidfd_private_data *pdata,
			   const struct fidfd_path *request)
{
	struct fidfd_conns *conns = conn->conns;
	const struct fidfd_identity *self = &conns->self;
	struct fidfd_rdm_private_data rdm = {
		.incarnation = cpu_to_le64(self->incarnation),
		.from_ctx = cpu_to_le16(conns->ctx),
		.to_ctx = cpu_to_le16(conn->ctx),
	};
	u32 count, bytes;

	fidfd_conns_assert_locked(conns);
	conn->features = conns->ops->features(conns);
	conns->ops->open_credit(conn, &count, &bytes);
	rdm.count = cpu_to_le32(count);
	rdm.bytes = cpu_to_le32(bytes);
	/* A token names us as the peer has, which may be by a loopback address. */
	if (request)
		rdm.token = fidfd_identity_token(self, &request->local,
						 &request->peer,
						 conn->incarnation, true);
	else
		rdm.token = fidfd_identity_token(self, &self->addr, &conn->addr,
						 self->incarnation, false);
	*pdata = (struct fidfd_private_data){
		.code = FIDFD_SERVICE_RDM,
		.len = sizeof(rdm),
		.features = cpu_to_le16(conn->features),
		.port = self->addr.port,
	};
	memcpy(pdata->data, &rdm, sizeof(rdm));
}

/**
 * fidfd_handshake_read() - take in the peer's private data
 * @conn: the connection
 * @pdata: the peer's answer, or a request that the listener has checked
 * @answer: which of the two
 *
 * Context: The progress lock.
 * Return: 0, -EPROTO, or -EKEYREJECTED if the peer has another key.
 */
int fidfd_handshake_read(struct fidfd_conn *conn,
			 const struct fidfd_private_data *pdata, bool answer)
{
	const struct fidfd_rdm_private_data *rdm = fidfd_rdm_part(pdata);
	const struct fidfd_identity *self = &conn->conns->self;

	fidfd_conns_assert_locked(conn->conns);
	if (!rdm || (answer && pdata->code != FIDFD_REJECT_NONE))
		return -EPROTO;
	if (answer &&
	    rdm->token != fidfd_identity_token(self, &conn->addr, &self->addr,
					       self->incarnation, true))
		return -EKEYREJECTED;

	conn->incarnation = le64_to_cpu(rdm->incarnation);
	conn->uid = le32_to_cpu(pdata->uid);
	return conn->conns->ops->add_credit(conn, le32_to_cpu(rdm->count),
					    le32_to_cpu(rdm->bytes));
}

static enum fidfd_reject_reason
fidfd_rdm_request(struct fidfd_listener *listener, struct fidfd_path *path)
{
	struct fidfd_rdm_listener *rl =
		container_of(listener, struct fidfd_rdm_listener, listener);
	const struct fidfd_rdm_private_data *rdm = fidfd_rdm_part(&path->pdata);
	enum fidfd_reject_reason reason = FIDFD_REJECT_NONE;
	struct fidfd_conns *conns;
	u16 ctx;

	if (!rdm || !path->pdata.port ||
	    le32_to_cpu(rdm->count) > FIDFD_CREDIT_COUNT ||
	    le32_to_cpu(rdm->bytes) > FIDFD_CREDIT_BYTES)
		return FIDFD_REJECT_SERVICE;
	if (rdm->token !=
	    fidfd_identity_token(rl->self, &path->peer, &path->local,
				 le64_to_cpu(rdm->incarnation), false))
		return FIDFD_REJECT_KEY;
	ctx = le16_to_cpu(rdm->to_ctx);
	if (ctx >= rl->ctx_count)
		return FIDFD_REJECT_REFUSED;

	spin_lock(&rl->lock);
	conns = rl->ctxs[ctx];
	if (!conns) {
		reason = FIDFD_REJECT_REFUSED;
	} else if (conns->requests.count >= FIDFD_MAX_HALF_OPEN) {
		reason = FIDFD_REJECT_BUSY;
	} else {
		conns->requests.count++;
		list_add_tail(&path->node, &conns->requests.arrived);
		fidfd_conns_schedule(conns);
	}
	spin_unlock(&rl->lock);
	return reason;
}

/**
 * fidfd_rdm_listener_init() - set up a listener that has no name yet
 * @rl: zeroed; the caller calls fidfd_listener_init() for it
 * @self: the endpoint's identity
 * @ctxs: a zeroed array, which lasts as long as @rl
 * @ctx_count: its length
 *
 * Context: No lock.
 */
void fidfd_rdm_listener_init(struct fidfd_rdm_listener *rl,
			     const struct fidfd_identity *self,
			     struct fidfd_conns **ctxs, u16 ctx_count)
{
	rl->listener.request = fidfd_rdm_request;
	rl->self = self;
	spin_lock_init(&rl->lock);
	rl->ctxs = ctxs;
	rl->ctx_count = ctx_count;
}

/**
 * fidfd_rdm_take_requests() - start or stop taking the requests for a context
 * @conns: the context's connections
 * @on: start. Until then, peers are refused and try again.
 *
 * Context: The endpoint's setup lock. Takes the listener's lock.
 */
void fidfd_rdm_take_requests(struct fidfd_conns *conns, bool on)
{
	struct fidfd_rdm_listener *rl = conns->requests.listener;

	/* A context that could not join its scalable endpoint has none. */
	if (!rl)
		return;
	spin_lock(&rl->lock);
	if (on || rl->ctxs[conns->ctx] == conns)
		rl->ctxs[conns->ctx] = on ? conns : NULL;
	spin_unlock(&rl->lock);
}
