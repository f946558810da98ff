// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The side that accepts a connection gives the other a ticket: an id and a key.
 * Either can later show it to get a new path. Requests to resume go to a listener
 * of the domain, on every device, so they need neither the endpoint's name nor the
 * device that had it: a MSG endpoint never listens, and a closed one has no name.
 */
#include <linux/random.h>
#include <linux/slab.h>

#include "compat.h"
#include "conn/ticket.h"
#include "core/addr.h"
#include "xprt/listener.h"

/* A listener for one address family. */
struct fidfd_resume_listener {
	struct fidfd_listener listener;
	struct fidfd_tickets *tickets;
};

/**
 * struct fidfd_tickets - those of one domain
 * @lock: guards the next two, and each ticket's request
 * @tree: the valid ones
 * @awaited: how many more may become valid at any moment
 * @listeners: for IPv6 and for IPv4; each listens from its first use on
 */
struct fidfd_tickets {
	spinlock_t lock; /* see above */
	struct rb_root tree;
	u32 awaited;
	struct fidfd_resume_listener listeners[2];
};

static struct fidfd_tickets *fidfd_tickets_of(const struct fidfd_ticket *ticket)
{
	return ticket->progress->domain->tickets;
}

struct fidfd_ticket_name {
	u64 id;
	bool acceptor;
};

static int fidfd_ticket_cmp(const void *arg, const struct rb_node *node)
{
	const struct fidfd_ticket *ticket =
		rb_entry(node, struct fidfd_ticket, node);
	const struct fidfd_ticket_name *name = arg;

	if (name->id != ticket->id)
		return name->id < ticket->id ? -1 : 1;
	return name->acceptor - ticket->acceptor;
}

static int fidfd_ticket_order(struct rb_node *a, const struct rb_node *b)
{
	const struct fidfd_ticket *ticket =
		rb_entry(a, struct fidfd_ticket, node);
	const struct fidfd_ticket_name name = { ticket->id, ticket->acceptor };

	return fidfd_ticket_cmp(&name, b);
}

static __le64 fidfd_ticket_proof(const struct fidfd_ticket *ticket,
				 const struct fidfd_resume_private_data *resume)
{
	const struct fidfd_resume_private_data text __aligned(
		SIPHASH_ALIGNMENT) = *resume;

	return cpu_to_le64(
		siphash(&text, offsetof(typeof(text), proof), &ticket->key));
}

/* True if the private data is from the other side of the ticket's connection. */
static bool fidfd_ticket_proves(const struct fidfd_ticket *ticket,
				const struct fidfd_private_data *pdata)
{
	const struct fidfd_resume_private_data *resume =
		fidfd_resume_part(pdata);
	u32 flags = le32_to_cpu(resume->flags);

	return pdata->len >= sizeof(*resume) &&
	       !(flags & ~FIDFD_RESUME_FLAGS) &&
	       !(flags & FIDFD_RESUME_FROM_ACCEPTOR) == ticket->acceptor &&
	       resume->proof == fidfd_ticket_proof(ticket, resume);
}

static enum fidfd_reject_reason
fidfd_tickets_queue(struct fidfd_tickets *tickets, struct fidfd_path *path)
{
	const struct fidfd_resume_private_data *resume =
		fidfd_resume_part(&path->pdata);
	const struct fidfd_ticket_name name = {
		.id = le64_to_cpu(resume->id),
		.acceptor = !(le32_to_cpu(resume->flags) &
			      FIDFD_RESUME_FROM_ACCEPTOR),
	};
	struct fidfd_ticket *ticket =
		rb_entry_safe(rb_find(&name, &tickets->tree, fidfd_ticket_cmp),
			      struct fidfd_ticket, node);

	/* The request may have overtaken the acceptance that has its ticket. */
	if (!ticket && !name.acceptor && !resume->taken && tickets->awaited)
		return FIDFD_REJECT_BUSY;
	if (!ticket || resume->answers ||
	    !fidfd_ticket_proves(ticket, &path->pdata))
		return FIDFD_REJECT_REFUSED;
	if (ticket->request)
		return FIDFD_REJECT_BUSY;
	ticket->request = path;
	fidfd_progress_schedule(ticket->progress, ticket->work);
	return FIDFD_REJECT_NONE;
}

static enum fidfd_reject_reason
fidfd_tickets_request(struct fidfd_listener *listener, struct fidfd_path *path)
{
	struct fidfd_tickets *tickets =
		container_of(listener, struct fidfd_resume_listener, listener)
			->tickets;
	enum fidfd_reject_reason reason;

	spin_lock(&tickets->lock);
	reason = fidfd_tickets_queue(tickets, path);
	spin_unlock(&tickets->lock);
	return reason;
}

/* The port for requests in the family of @peer; 0 if none is to be had now. */
static __be16 fidfd_tickets_port(struct fidfd_tickets *tickets,
				 const struct fidfd_addr *peer)
{
	bool v4 = fidfd_addr_is_v4(peer);

	return fidfd_listener_everywhere(&tickets->listeners[v4].listener, v4);
}

/**
 * fidfd_tickets_create() - set domain->tickets
 * @domain: a new domain
 *
 * Context: May sleep.
 * Return: 0 or -ENOMEM.
 */
int fidfd_tickets_create(struct fidfd_domain *domain)
{
	struct fidfd_tickets *tickets;
	unsigned int i;

	tickets = kzalloc(sizeof(*tickets), GFP_KERNEL_ACCOUNT);
	if (!tickets)
		return -ENOMEM;
	spin_lock_init(&tickets->lock);
	for (i = 0; i < ARRAY_SIZE(tickets->listeners); i++) {
		struct fidfd_resume_listener *rl = &tickets->listeners[i];

		fidfd_listener_init(&rl->listener, FIDFD_SERVICE_RESUME,
				    domain->obj.fabric->net, false);
		rl->listener.request = fidfd_tickets_request;
		rl->tickets = tickets;
	}
	domain->tickets = tickets;
	return 0;
}

/**
 * fidfd_tickets_destroy() - undo fidfd_tickets_create(), if it was called
 * @domain: a domain that has no endpoint left
 *
 * Context: May sleep.
 */
void fidfd_tickets_destroy(struct fidfd_domain *domain)
{
	struct fidfd_tickets *tickets = domain->tickets;
	unsigned int i;

	for (i = 0; tickets && i < ARRAY_SIZE(tickets->listeners); i++)
		fidfd_listener_unbind(&tickets->listeners[i].listener);
	kfree(tickets);
}

/* Where the request for a connection's first path has its sender's resume port. */
static __be16 *fidfd_resume_port(struct fidfd_private_data *pdata)
{
	struct fidfd_rdm_private_data *rdm = (void *)pdata->data;

	return pdata->code == FIDFD_SERVICE_RDM ? &rdm->resume_port :
						  &pdata->resume_port;
}

/**
 * fidfd_ticket_ask() - prepare to get a ticket from the peer that we connect to
 * @ticket: zeroed, but for the user's fields
 * @peer: the peer's name
 * @pdata: our request, which gets our resume port
 *
 * Context: The progress lock.
 */
void fidfd_ticket_ask(struct fidfd_ticket *ticket,
		      const struct fidfd_addr *peer,
		      struct fidfd_private_data *pdata)
{
	struct fidfd_tickets *tickets = fidfd_tickets_of(ticket);

	*fidfd_resume_port(pdata) = fidfd_tickets_port(tickets, peer);
	spin_lock(&tickets->lock);
	tickets->awaited++;
	spin_unlock(&tickets->lock);
	ticket->awaited = true;
}

static int fidfd_ticket_add(struct fidfd_ticket *ticket,
			    const struct fidfd_wire_ticket *wire)
{
	struct fidfd_tickets *tickets = fidfd_tickets_of(ticket);

	ticket->id = le64_to_cpu(wire->id);
	ticket->key.key[0] = le64_to_cpu(wire->key[0]);
	ticket->key.key[1] = le64_to_cpu(wire->key[1]);
	spin_lock(&tickets->lock);
	ticket->valid =
		!rb_find_add(&ticket->node, &tickets->tree, fidfd_ticket_order);
	tickets->awaited -= ticket->awaited;
	spin_unlock(&tickets->lock);
	ticket->awaited = false;
	return ticket->valid ? 0 : -EPROTO;
}

/**
 * fidfd_ticket_issue() - make the ticket of a connection that we accept
 * @ticket: zeroed, but for the user's fields
 * @request: the request for its first path, which gets the ticket to answer with
 *
 * Context: The progress lock.
 */
void fidfd_ticket_issue(struct fidfd_ticket *ticket, struct fidfd_path *request)
{
	struct fidfd_wire_ticket *wire = &request->ticket;

	ticket->acceptor = true;
	ticket->peer_port = *fidfd_resume_port(&request->pdata);
	wire->resume_port =
		fidfd_tickets_port(fidfd_tickets_of(ticket), &request->local);
	do
		get_random_bytes(wire, offsetofend(typeof(*wire), key));
	while (fidfd_ticket_add(ticket, wire));
}

/**
 * fidfd_ticket_take() - take the ticket in the peer's acceptance
 * @ticket: one that we have asked for
 * @wire: as it came
 *
 * Context: The progress lock.
 * Return: 0, or -EPROTO if another connection has that id.
 */
int fidfd_ticket_take(struct fidfd_ticket *ticket,
		      const struct fidfd_wire_ticket *wire)
{
	ticket->peer_port = wire->resume_port;
	return fidfd_ticket_add(ticket, wire);
}

/**
 * fidfd_ticket_void() - refuse all requests for a ticket from now on
 * @ticket: the ticket; its work is not scheduled again
 *
 * Context: The progress lock.
 */
void fidfd_ticket_void(struct fidfd_ticket *ticket)
{
	struct fidfd_tickets *tickets = fidfd_tickets_of(ticket);
	struct fidfd_path *request;

	spin_lock(&tickets->lock);
	if (ticket->valid)
		rb_erase(&ticket->node, &tickets->tree);
	tickets->awaited -= ticket->awaited;
	spin_unlock(&tickets->lock);
	ticket->valid = false;
	ticket->awaited = false;

	request = fidfd_ticket_request(ticket, true);
	if (request)
		request->ops->reject(request, FIDFD_REJECT_REFUSED, NULL, 0);
}

/**
 * fidfd_ticket_request() - get the peer's request that waits for an answer
 * @ticket: the ticket
 * @take: the caller will accept or reject it now, and another may come
 *
 * Context: The progress lock.
 * Return: the request, whose proof is good; or NULL.
 */
struct fidfd_path *fidfd_ticket_request(struct fidfd_ticket *ticket, bool take)
{
	struct fidfd_tickets *tickets = fidfd_tickets_of(ticket);
	struct fidfd_path *request;

	spin_lock(&tickets->lock);
	request = ticket->request;
	if (take)
		ticket->request = NULL;
	spin_unlock(&tickets->lock);
	return request;
}

/**
 * fidfd_ticket_sign() - write the data of a request to resume, or of its acceptance
 * @ticket: the ticket
 * @pdata: gets its code and its data
 * @taken: frames with records that we have taken
 * @flags: FIDFD_RESUME_PROBE, FIDFD_RESUME_STRIPE or 0
 * @request: what we are accepting, or NULL if we are asking
 *
 * Context: The progress lock.
 */
void fidfd_ticket_sign(struct fidfd_ticket *ticket,
		       struct fidfd_private_data *pdata, u32 taken, u32 flags,
		       const struct fidfd_path *request)
{
	struct fidfd_resume_private_data resume = {
		.id = cpu_to_le64(ticket->id),
		.taken = cpu_to_le32(taken),
	};

	if (ticket->acceptor)
		flags |= FIDFD_RESUME_FROM_ACCEPTOR;
	if (request)
		resume.answers = fidfd_resume_part(&request->pdata)->requests;
	else
		ticket->requests++;
	resume.flags = cpu_to_le32(flags);
	resume.requests = cpu_to_le32(ticket->requests);
	resume.proof = fidfd_ticket_proof(ticket, &resume);
	pdata->code = FIDFD_SERVICE_RESUME;
	pdata->len = sizeof(resume);
	memcpy(pdata->data, &resume, sizeof(resume));
}

/**
 * fidfd_ticket_check_answer() - check the acceptance of our latest request
 * @ticket: the ticket
 * @pdata: the acceptance
 *
 * The peer has given up whatever it had asked before, so such requests are out of
 * date from now on.
 *
 * Context: The progress lock.
 * Return: 0, or -EKEYREJECTED if it is not the peer's.
 */
int fidfd_ticket_check_answer(struct fidfd_ticket *ticket,
			      const struct fidfd_private_data *pdata)
{
	const struct fidfd_resume_private_data *resume =
		fidfd_resume_part(pdata);

	if (!fidfd_ticket_proves(ticket, pdata) ||
	    le32_to_cpu(resume->answers) != ticket->requests)
		return -EKEYREJECTED;
	ticket->peer_requests = le32_to_cpu(resume->requests);
	return 0;
}
