// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Matching against a model: two plain lists, searched from the front. Each
 * random step is finished before the next, so there is one right answer.
 * FIDFD_TEST_SEED picks other steps.
 */
#include "pair.h"
#include "tagged.h"

#define ROOM 48
#define ANYONE (-1)
#define MAX_LEN (20 * KiB)

/* A receive or a message. Its id is its context, or seeds its pattern. */
struct item {
	uint64_t id, tag, ignore;
	bool tagged;
	int sender;
	size_t len;
	char *buf;
};

struct list {
	struct item items[ROOM];
	int count;
};

struct model {
	struct node *receiver, *senders[2];
	fi_addr_t addrs[2];
	int sender_count, sent[2];
	struct list posted, held, claimed;
	uint64_t random, last_id;
};

static uint64_t roll(struct model *model, uint64_t bound)
{
	return random_below(&model->random, bound);
}

static struct item take(struct list *list, int index)
{
	struct item item = list->items[index];

	list->count--;
	memmove(&list->items[index], &list->items[index + 1],
		(list->count - index) * sizeof(item));
	return item;
}

static void append(struct list *list, struct item item)
{
	CHECK(list->count < ROOM);
	list->items[list->count++] = item;
}

static bool matches(const struct item *receive, const struct item *message)
{
	if (receive->tagged != message->tagged)
		return false;
	if (receive->sender != ANYONE && receive->sender != message->sender)
		return false;
	return !receive->tagged ||
	       !((receive->tag ^ message->tag) & ~receive->ignore);
}

static int find_message(struct model *model, const struct item *receive)
{
	for (int i = 0; i < model->held.count; i++)
		if (matches(receive, &model->held.items[i]))
			return i;
	return -1;
}

static int find_receive(struct model *model, const struct item *message)
{
	for (int i = 0; i < model->posted.count; i++)
		if (matches(&model->posted.items[i], message))
			return i;
	return -1;
}

/*
 * Few bits, far apart, so that tags collide often; but more than the module can
 * leave out of its hash, so that some receives are wildcards to it.
 */
static uint64_t random_bits(struct model *model)
{
	uint64_t bits = roll(model, roll(model, 4) ? 8 : 64);

	return (bits & 0x33) | (bits & 4) << 30 | (bits & 8) << 60;
}

static struct item random_item(struct model *model)
{
	struct item item = { .id = ++model->last_id };

	item.tagged = roll(model, 8);
	item.tag = random_bits(model);
	item.sender = roll(model, model->sender_count);
	return item;
}

/* Also points the receiver at the sender that it names. */
static struct item random_receive(struct model *model)
{
	struct item item = random_item(model);

	if (roll(model, 2))
		item.ignore = roll(model, 6) ? random_bits(model) : ANY_TAG;
	if (roll(model, 2))
		item.sender = ANYONE;
	model->receiver->peer = item.sender == ANYONE ?
					FI_ADDR_UNSPEC :
					model->addrs[item.sender];
	return item;
}

static void expect_described(struct model *model, uint64_t context,
			     const struct item *message)
{
	struct fi_cq_err_entry entry;

	entry = cq_expect(model->receiver->rx_cq, CTX(context), 0);
	CHECK_EQ(message->len, entry.len);
	if (message->tagged)
		CHECK_EQ(message->tag, entry.tag);
}

static void expect_delivered(struct model *model, struct item receive,
			     struct item message)
{
	expect_described(model, receive.id, &message);
	CHECK(pattern_matches(receive.buf, message.len, message.id));
	free(receive.buf);
}

static void step_post(struct model *model)
{
	struct item item = random_receive(model);
	int found = find_message(model, &item);
	struct node *node = model->receiver;

	item.buf = malloc(MAX_LEN);
	if (item.tagged)
		CHECK_EQ(0,
			 fi_trecv(node->ep, item.buf, MAX_LEN, NULL, node->peer,
				  item.tag, item.ignore, CTX(item.id)));
	else
		post_recv(node, item.buf, MAX_LEN, CTX(item.id));

	if (found < 0)
		append(&model->posted, item);
	else
		expect_delivered(model, item, take(&model->held, found));
}

static void step_send(struct model *model)
{
	long long held = node_stat(model->receiver, "held");
	struct item item = random_item(model);
	struct node *node = model->senders[item.sender];
	int found = find_receive(model, &item);

	item.len = roll(model, 10) ? 8 + roll(model, 500) :
				     MAX_LEN - roll(model, 8 * KiB);
	item.buf = pattern_alloc(item.len, item.id);
	if (item.tagged)
		post_tsend(node, item.buf, item.len, item.tag, CTX(item.id));
	else
		post_send(node, item.buf, item.len, CTX(item.id));
	model->sent[item.sender]++;

	if (found >= 0) {
		expect_delivered(model, take(&model->posted, found), item);
		return;
	}
	append(&model->held, item);
	wait_until_held(model->receiver, held + 1);
}

static void step_peek(struct model *model)
{
	static const uint64_t kinds[] = { 0, FI_CLAIM, FI_DISCARD };
	uint64_t kind = kinds[roll(model, ARRAY_SIZE(kinds))];
	struct item item = random_receive(model), message;
	int found;

	item.tagged = true;
	found = find_message(model, &item);
	CHECK_EQ(0, trecv_flags(model->receiver, NULL, 0, item.tag, item.ignore,
				CTX(kind == FI_CLAIM && found >= 0 ?
					    model->held.items[found].id :
					    item.id),
				FI_PEEK | kind));
	if (found < 0) {
		cq_expect(model->receiver->rx_cq, CTX(item.id), FI_ENOMSG);
		return;
	}

	message = kind ? take(&model->held, found) : model->held.items[found];
	expect_described(model, kind == FI_CLAIM ? message.id : item.id,
			 &message);
	if (kind == FI_CLAIM)
		append(&model->claimed, message);
}

/* A message is claimed under its own id. */
static void step_claim(struct model *model)
{
	struct item message, receive;

	if (!model->claimed.count)
		return;
	message = take(&model->claimed, roll(model, model->claimed.count));
	receive = (struct item){ .id = message.id, .buf = malloc(MAX_LEN) };
	model->receiver->peer = FI_ADDR_UNSPEC;
	CHECK_EQ(0, trecv_flags(model->receiver, receive.buf, MAX_LEN,
				message.tag, 0, CTX(receive.id), FI_CLAIM));
	expect_delivered(model, receive, message);
}

static void step_cancel(struct model *model)
{
	struct item item;

	if (!model->posted.count)
		return;
	item = take(&model->posted, roll(model, model->posted.count));
	CHECK_EQ(0, fi_cancel(&model->receiver->ep->fid, CTX(item.id)));
	cq_expect(model->receiver->rx_cq, CTX(item.id), FI_ECANCELED);
	free(item.buf);
}

static void step(struct model *model)
{
	uint64_t choice = roll(model, 14);

	if (model->posted.count == ROOM || choice == 0)
		step_cancel(model);
	else if (model->claimed.count == ROOM || choice == 1)
		step_claim(model);
	else if (model->held.count == ROOM || choice < 6)
		step_post(model);
	else if (choice < 11)
		step_send(model);
	else
		step_peek(model);
}

static void run_model(struct model *model)
{
	model->random = random_seed();
	for (int i = 0; i < model->sender_count; i++) {
		node_pair(model->receiver, model->senders[i]);
		model->addrs[i] = model->receiver->peer;
	}
	for (unsigned long i = 0; i < 100 + scaled(1500); i++)
		step(model);

	/* Once nothing is left to match, every send must have ended. */
	while (model->held.count || model->claimed.count) {
		step_claim(model);
		step_cancel(model);
		step_post(model);
	}
	for (int i = 0; i < model->sender_count; i++)
		cq_drain(model->senders[i]->tx_cq, model->sent[i]);
	CHECK_EQ(0, node_stat(model->receiver, "held"));
	cq_expect_empty(model->receiver->rx_cq);
}

TAGGED_FIXTURE(one_sender, 0);

TEST_F(one_sender, agrees_with_the_model)
{
	run_model(&(struct model){ .receiver = &self->a,
				   .senders = { &self->b },
				   .sender_count = 1 });
}

TRIO_FIXTURE(two_senders, FI_MSG | FI_TAGGED | FI_DIRECTED_RECV)

TEST_F(two_senders, agrees_with_the_model)
{
	run_model(&(struct model){ .receiver = &self->a,
				   .senders = { &self->b, &self->c },
				   .sender_count = 2 });
}

TEST_HARNESS_MAIN
