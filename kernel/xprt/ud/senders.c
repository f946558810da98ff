// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Answering lookups, and remembering who asked. A datagram may be all payload,
 * so that is the only way to learn its sender's port.
 */
#include <linux/slab.h>

#include "core/addr.h"
#include "xprt/ud/ud.h"

struct fidfd_sender {
	struct rb_node node;
	struct list_head lru_node;
	struct list_head news_node;
	struct fidfd_origin origin;
	u32 qkey;
	struct fidfd_addr name;
};

static int fidfd_sender_cmp(const void *key, const struct rb_node *node)
{
	const struct fidfd_origin *a = key;
	const struct fidfd_origin *b =
		&rb_entry(node, struct fidfd_sender, node)->origin;

	if (a->qpn != b->qpn)
		return a->qpn < b->qpn ? -1 : 1;
	return memcmp(&a->port, &b->port, sizeof(a->port));
}

static bool fidfd_sender_less(struct rb_node *a, const struct rb_node *b)
{
	const struct fidfd_sender *sender =
		rb_entry(a, struct fidfd_sender, node);

	return fidfd_sender_cmp(&sender->origin, b) < 0;
}

static struct fidfd_sender *fidfd_sender_find(struct fidfd_senders *senders,
					      const struct fidfd_origin *origin)
{
	return rb_entry_safe(rb_find(origin, &senders->tree, fidfd_sender_cmp),
			     struct fidfd_sender, node);
}

static void fidfd_sender_free(struct fidfd_senders *senders,
			      struct fidfd_sender *sender)
{
	rb_erase(&sender->node, &senders->tree);
	list_del(&sender->lru_node);
	list_del(&sender->news_node);
	senders->count--;
	kfree(sender);
}

/* Takes @new, and returns what it is to be told. */
static struct fidfd_ud_id fidfd_senders_add(struct fidfd_senders *senders,
					    struct fidfd_sender *new)
{
	struct fidfd_sender *old;
	struct fidfd_ud_id self;

	spin_lock(&senders->lock);
	self = senders->self;
	old = fidfd_sender_find(senders, &new->origin);
	if (!old && senders->count == FIDFD_MAX_SENDERS)
		old = list_first_entry(&senders->lru, struct fidfd_sender,
				       lru_node);
	if (old)
		fidfd_sender_free(senders, old);
	rb_add(&new->node, &senders->tree, fidfd_sender_less);
	list_add_tail(&new->lru_node, &senders->lru);
	list_add_tail(&new->news_node, &senders->news);
	senders->count++;
	spin_unlock(&senders->lock);
	return self;
}

static struct fidfd_sender *
fidfd_sender_create(struct rdma_cm_id *id,
		    const struct fidfd_private_data *pdata)
{
	const struct fidfd_ud_private_data *claim = (const void *)pdata->data;
	struct fidfd_sender *sender;

	sender = kmalloc(sizeof(*sender), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!sender)
		return NULL;

	fidfd_addr_from_sockaddr(&sender->name, &id->route.addr.dst_addr);
	sender->name.port = pdata->port;
	sender->qkey = le32_to_cpu(claim->qkey);
	sender->origin.qpn = le32_to_cpu(claim->qpn);
	/* On RoCE the cm knows, so no host can speak for another's QP. */
	memcpy(&sender->origin.port,
	       rdma_protocol_roce(id->device, id->port_num) ? sender->name.ip :
							      claim->origin,
	       sizeof(sender->origin.port));
	return sender;
}

static enum fidfd_reject_reason
fidfd_ud_admit(struct fidfd_ud *ud, struct rdma_cm_id *id,
	       const struct rdma_conn_param *request,
	       struct fidfd_private_data *pdata, struct fidfd_ud_id *self)
{
	int err = fidfd_private_data_parse(pdata, request);
	struct fidfd_sender *sender;

	if (err == -EPROTONOSUPPORT)
		return FIDFD_REJECT_VERSION;
	if (err || pdata->code != FIDFD_SERVICE_DGRAM || !pdata->port ||
	    pdata->len < sizeof(struct fidfd_ud_private_data))
		return FIDFD_REJECT_SERVICE;
	sender = fidfd_sender_create(id, pdata);
	if (!sender)
		return FIDFD_REJECT_BUSY;
	*self = fidfd_senders_add(&ud->senders, sender);
	return self->qpn ? FIDFD_REJECT_NONE : FIDFD_REJECT_REFUSED;
}

/* The name is known before the answer leaves, and so before any datagram. */
void fidfd_ud_answer(struct fidfd_ud *ud, struct rdma_cm_id *id,
		     const struct rdma_conn_param *request)
{
	struct fidfd_private_data pdata, answer = {
		.code = FIDFD_REJECT_NONE,
		.len = 1,
		.data[0] = ud->prefixed ? FIDFD_UD_PREFIXED : FIDFD_UD_BARE,
	};
	struct rdma_conn_param param = {
		.private_data = &answer,
		.private_data_len = FIDFD_PRIVATE_DATA_HEAD + answer.len,
	};
	enum fidfd_reject_reason reason;
	struct fidfd_ud_id self;
	u8 version;

	reason = fidfd_ud_admit(ud, id, request, &pdata, &self);
	if (reason != FIDFD_REJECT_NONE) {
		fidfd_cm_refuse(id, reason, NULL, 0);
		return;
	}
	ud->ops->news(ud);

	version = min_t(u8, pdata.version_max, FIDFD_WIRE_VERSION);
	fidfd_private_data_stamp(&answer, version, version);
	param.qp_num = self.qpn;
	param.qkey = self.qkey;
	/* If the answer is lost, the peer's cm asks again. */
	rdma_accept(id, &param);
}

void fidfd_senders_name(struct fidfd_senders *senders,
			const struct fidfd_origin *origin,
			struct fidfd_addr *name)
{
	struct fidfd_sender *sender;

	spin_lock(&senders->lock);
	sender = fidfd_sender_find(senders, origin);
	if (sender) {
		*name = sender->name;
		list_move_tail(&sender->lru_node, &senders->lru);
	}
	spin_unlock(&senders->lock);
}

bool fidfd_senders_news(struct fidfd_senders *senders, struct fidfd_addr *name,
			struct fidfd_ud_id *id)
{
	struct fidfd_sender *sender;

	spin_lock(&senders->lock);
	sender = list_first_entry_or_null(&senders->news, struct fidfd_sender,
					  news_node);
	if (sender) {
		list_del_init(&sender->news_node);
		*name = sender->name;
		id->qpn = sender->origin.qpn;
		id->qkey = sender->qkey;
	}
	spin_unlock(&senders->lock);
	return sender;
}

void fidfd_senders_tell(struct fidfd_senders *senders, struct fidfd_ud_id self)
{
	spin_lock(&senders->lock);
	senders->self = self;
	spin_unlock(&senders->lock);
}

void fidfd_senders_init(struct fidfd_senders *senders)
{
	spin_lock_init(&senders->lock);
	senders->tree = RB_ROOT;
	INIT_LIST_HEAD(&senders->lru);
	INIT_LIST_HEAD(&senders->news);
}

/* Once the listener is closed. */
void fidfd_senders_destroy(struct fidfd_senders *senders)
{
	struct fidfd_sender *sender, *next;

	list_for_each_entry_safe(sender, next, &senders->lru, lru_node)
		kfree(sender);
}
