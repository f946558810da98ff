// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Every accepted operation ends exactly once, and success means what it says.
 *
 * In each episode a few processes run random scripts against each other, and
 * some close early or are killed. They note what they see in shared memory,
 * which outlasts them. The parent judges the notes when the episode is over.
 */
#include <poll.h>
#include <sys/mman.h>

#include "pair.h"
#include "peer.h"
#include "region.h"

#define CAPS (RMA_CAPS | FI_TAGGED | FI_FENCE)
#define ORDER (FI_ORDER_SAW | FI_ORDER_WAW | FI_ORDER_RAW | FI_ORDER_WAR)

#define MAX_PEERS 4
#define MAX_OPS 512
#define MAX_RECEIVES (2 * MAX_OPS)
#define MAX_MESSAGE (2 * MiB + 4 * KiB) /* more than one chunk */
#define LAST_WRITE (6 * MiB) /* under way when its sender leaves */
#define REGION_SIZE GiB
#define READABLE (256 * KiB) /* a region begins with a fixed pattern */

/* A tag is the episode, the sender, and one more than the operation's index. */
#define INDEX_MASK 0xffffULL
#define SENDER_SHIFT 16
#define EPISODE_SHIFT 24

enum kind {
	SEND,
	INJECT,
	WRITE,
	FLAG, /* an injected write of one word */
	READ,
	CANCEL_TRANSMIT,
	CANCEL_RECEIVE
};

enum fate {
	STAYS,
	CLOSES,
	IS_KILLED
};

enum phase {
	POSTING = 1,
	RECEIVING,
	ENDING
};

/**
 * struct op - one step of a script, and what became of it
 * @kind: what to do
 * @to: the other peer
 * @len: bytes to move
 * @offset: where in the target's region
 * @flags: FI_FENCE and the completion level
 * @faults: the local buffer ends in pages that cannot be read
 * @write: index of the write that this one announces, or -1
 * @victim: index of the operation to cancel
 * @tried: the sender began to post it
 * @accepted: the post returned 0
 * @cancelled: the sender tried to cancel it
 * @failures: those that had been reported when the sender began to post it
 * @behind: it was accepted before @write, or what aborted that, was reported failed
 * @ended: it had a completion at the sender
 * @err: the error of that
 * @arrived: it ended a receive, or its word was seen
 * @receive: the number of that receive, among those for this sender
 * @receive_err: the error of that receive
 * @torn: on arrival, the bytes of @write were not all there
 * @landed: at the end, the bytes of this write were all there
 */
struct op {
	enum kind kind;
	int to;
	size_t len, offset;
	uint64_t flags;
	bool faults;
	int write, victim;
	unsigned int failures;

	_Atomic bool tried, accepted, cancelled, behind, ended, arrived;
	int err, receive, receive_err;
	bool torn, landed;
};

struct peer {
	enum fate fate;
	bool late; /* posts no receive before the leavers have gone */
	uint64_t seed;
	size_t region_used;
	int count;
	struct op ops[MAX_OPS];

	union name name;
	_Atomic bool named, ready;
	_Atomic int posted;
	int receives_cancelled;
};

struct episode {
	uint64_t number;
	enum fi_ep_type type;
	bool tight; /* the bound on unexpected bytes is at its least */
	int peer_count;
	_Atomic enum phase phase;
	struct peer peers[MAX_PEERS];
};

static struct episode *episode;

static struct peer *peers_end(void)
{
	return episode->peers + episode->peer_count;
}

static struct op *ops_end(struct peer *peer)
{
	return peer->ops + peer->count;
}

static int id_of(const struct peer *peer)
{
	return peer - episode->peers;
}

static uint64_t tag_base(int sender)
{
	return episode->number << EPISODE_SHIFT | sender << SENDER_SHIFT;
}

/* It is also the seed of the operation's bytes, and the word of a flag. */
static uint64_t tag_of(const struct peer *sender, const struct op *op)
{
	return tag_base(id_of(sender)) | (op - sender->ops + 1);
}

static bool is_message(const struct op *op)
{
	return op->kind == SEND || op->kind == INJECT;
}

static bool has_completion(const struct op *op)
{
	return op->kind == SEND || op->kind == WRITE || op->kind == READ;
}

static bool succeeded(const struct op *op)
{
	return op->ended && !op->err;
}

static _Noreturn void fail_op(const struct peer *sender, const struct op *op,
			      const char *what)
{
	fprintf(stderr, "# episode %lu: peer %d (fate %d) to %d (fate %d)\n",
		episode->number, id_of(sender), sender->fate, op->to,
		episode->peers[op->to].fate);
	for (const struct op *before = sender->ops; before < op; before++)
		if (before->to == op->to && before->err)
			fprintf(stderr, "# step %td (kind %d) had error %d\n",
				before - sender->ops, before->kind,
				before->err);
	FAIL("step %td (kind %d, %zu bytes, errors %d and %d): %s",
	     op - sender->ops, op->kind, op->len, op->ended ? op->err : -1,
	     op->arrived ? op->receive_err : -1, what);
}

#define REQUIRE(sender, op, cond, what) \
	((cond) ? (void)0 : fail_op(sender, op, what))

/* Scripts */

static uint64_t dice;

static uint64_t roll(uint64_t bound)
{
	return random_below(&dice, bound);
}

/* Mostly near the sizes at which the way of sending changes. */
static size_t roll_size(void)
{
	static const size_t edges[] = { 2,	 100,	   4 * KiB,
					8 * KiB, 16 * KiB, 64 * KiB };

	if (!roll(40))
		return MAX_MESSAGE - roll(8 * KiB);
	if (!roll(4))
		return roll(READABLE);
	return edges[roll(ARRAY_SIZE(edges))] - 2 + roll(5);
}

static struct op *add_op(struct peer *peer, enum kind kind, int to, size_t len)
{
	struct peer *target = &episode->peers[to];
	struct op *op = &peer->ops[peer->count++];

	CHECK(peer->count <= MAX_OPS);
	*op = (struct op){ .kind = kind, .to = to, .len = len, .write = -1 };
	if (kind == WRITE || kind == FLAG) {
		op->offset = READABLE + target->region_used;
		target->region_used += (len + 7) & ~7UL;
		CHECK(READABLE + target->region_used <= REGION_SIZE);
	}
	return op;
}

/* A write, and the flag and the message that tell the target of it. */
static struct op *add_write(struct peer *peer, int to, size_t len)
{
	struct op *write = add_op(peer, WRITE, to, len);

	add_op(peer, FLAG, to, sizeof(uint64_t))->write = write - peer->ops;
	add_op(peer, roll(3) ? INJECT : SEND, to, 8)->write = write - peer->ops;
	return write;
}

static void add_cancel(struct peer *peer, const struct op *victim)
{
	add_op(peer, CANCEL_TRANSMIT, victim->to, 0)->victim =
		victim - peer->ops;
}

static void add_step(struct peer *peer, int to)
{
	static const uint64_t levels[] = { 0, 0, FI_TRANSMIT_COMPLETE,
					   FI_DELIVERY_COMPLETE };
	int choice = roll(40);
	struct op *op;

	if (choice < 14) {
		op = add_op(peer, SEND, to, roll_size());
		op->flags = levels[roll(ARRAY_SIZE(levels))];
		if (!roll(8))
			add_cancel(peer, op);
	} else if (choice < 26) {
		add_op(peer, INJECT, to, roll(2) ? INJECT_SIZE : roll(200));
	} else if (choice < 32) {
		add_write(peer, to, roll_size());
	} else if (choice < 35) {
		add_op(peer, READ, to, roll_size() % READABLE);
	} else if (choice < 38) {
		add_op(peer, CANCEL_RECEIVE, to, 0);
	} else if (choice < 39) {
		add_write(peer, to, MAX_MESSAGE)->faults = true;
	} else {
		/* The fence keeps the write queued, so that it can be cancelled. */
		add_op(peer, SEND, to, READABLE);
		op = add_write(peer, to, 1 + roll_size());
		op->flags = FI_FENCE;
		add_cancel(peer, op);
	}
}

static int roll_other(const struct peer *peer)
{
	return (id_of(peer) + 1 + roll(episode->peer_count - 1)) %
	       episode->peer_count;
}

/* A leaver's last act is towards peer 0, which always stays. */
static void write_script(struct peer *peer)
{
	int steps = slowdown() > 1 ? 12 : 30;
	bool floods = peer->fate != STAYS && episode->tight;

	peer->seed = random_next(&dice);
	for (int i = 0; floods && i < 300; i++)
		add_op(peer, INJECT, 0, INJECT_SIZE);
	for (int i = roll(steps); i < 2 * steps && !floods; i++)
		add_step(peer, roll_other(peer));
	if (peer->fate != STAYS)
		add_write(peer, 0, LAST_WRITE);
}

/* What is fixed here makes any six episodes in a row differ in kind. */
static void plan_episode(uint64_t number)
{
	memset(episode, 0, sizeof(*episode));
	episode->number = number;
	episode->type = number % 3 == 1 ? FI_EP_MSG : FI_EP_RDM;
	episode->tight = number % 6 == 2 || number % 12 == 10;
	episode->peer_count = episode->type == FI_EP_MSG ? 2 : 3 + roll(2);
	episode->peers[1].fate = number & 1 ? IS_KILLED : CLOSES;
	if (episode->peer_count == MAX_PEERS)
		episode->peers[3].fate = roll(3);
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++)
		peer->late = !roll(3);
	episode->peers[0].late |= episode->tight;
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++)
		write_script(peer);
}

/* One peer's process */

struct receive {
	int sender, number;
	char *buf;
	bool ended;
};

static struct peer *me;
static struct node node;
static fi_addr_t addrs[MAX_PEERS];
static char *region, *buffers[MAX_OPS];
static struct receive receives[MAX_PEERS][MAX_RECEIVES];
static int receives_posted[MAX_PEERS], receives_due[MAX_PEERS];
static int receives_pending;
static unsigned int failures;

static bool write_is_whole(const struct peer *sender, const struct op *write)
{
	return pattern_matches(region + write->offset, write->len,
			       tag_of(sender, write));
}

static void note_arrival(struct peer *sender, struct op *op)
{
	if (op->write >= 0 && !op->receive_err)
		op->torn = !write_is_whole(sender, &sender->ops[op->write]);
	op->arrived = true;
}

static void note_flags(void)
{
	for (struct peer *sender = episode->peers; sender < peers_end();
	     sender++) {
		for (struct op *op = sender->ops; op < ops_end(sender); op++) {
			if (op->kind == FLAG && op->to == id_of(me) &&
			    op->tried && !op->arrived &&
			    __atomic_load_n((uint64_t *)(region + op->offset),
					    __ATOMIC_ACQUIRE) ==
				    tag_of(sender, op))
				note_arrival(sender, op);
		}
	}
}

static void note_receive(const struct fi_cq_err_entry *entry)
{
	struct receive *receive = entry->op_context;
	struct peer *sender = &episode->peers[receive->sender];
	int index = (int)(entry->tag & INDEX_MASK) - 1;
	struct op *op;

	CHECK(!receive->ended);
	receive->ended = true;
	receives_pending--;
	if (index < 0) {
		/* It ended without a message. */
		CHECK(entry->err);
		if (episode->type == FI_EP_RDM || sender->fate == STAYS)
			CHECK_EQ(FI_ECANCELED, entry->err);
		return;
	}
	CHECK(index < sender->count);
	op = &sender->ops[index];
	REQUIRE(sender, op,
		entry->tag == tag_of(sender, op) && is_message(op) &&
			op->to == id_of(me) && op->tried,
		"received, but not sent there");
	REQUIRE(sender, op, !op->arrived, "received twice");
	REQUIRE(sender, op,
		entry->err ||
			(entry->len == op->len &&
			 pattern_matches(receive->buf, op->len, entry->tag)),
		"wrong bytes received");
	op->receive = receive->number;
	op->receive_err = entry->err;
	note_arrival(sender, op);
	buffer_free(receive->buf, MAX_MESSAGE);
}

static void note_transmit(const struct fi_cq_err_entry *entry)
{
	struct op *op = entry->op_context;

	failures += !!entry->err;
	/* The failure of an inject may be reported, without a context. */
	if (!op && entry->err)
		return;
	CHECK(op >= me->ops && op < me->ops + me->count);
	REQUIRE(me, op, op->accepted && !op->ended, "a completion too many");
	REQUIRE(me, op,
		op->kind != READ || entry->err ||
			pattern_matches(buffers[op - me->ops], op->len, op->to),
		"wrong bytes read");
	op->err = entry->err;
	op->ended = true;
}

static void drain(struct fid_cq *cq,
		  void (*note)(const struct fi_cq_err_entry *entry))
{
	for (;;) {
		struct fi_cq_err_entry entry = {};
		ssize_t ret = fi_cq_read(cq, &entry, 1);

		if (ret == -FI_EAGAIN)
			return;
		if (ret == -FI_EAVAIL)
			ret = fi_cq_readerr(cq, &entry, 0);
		CHECK_EQ(1, ret);
		note(&entry);
	}
}

/* Always true, for use in a condition that is waited for. */
static bool observe(void)
{
	drain(node.tx_cq, note_transmit);
	drain(node.rx_cq, note_receive);
	note_flags();
	return true;
}

static void post_receive(int sender)
{
	int number = receives_posted[sender]++;
	struct receive *receive = &receives[sender][number];

	CHECK(number < MAX_RECEIVES);
	*receive = (struct receive){ .sender = sender, .number = number };
	receive->buf = buffer_alloc(MAX_MESSAGE);
	CHECK_EQ(0, fi_trecv(node.ep, receive->buf, MAX_MESSAGE, NULL,
			     FI_ADDR_UNSPEC, tag_base(sender), INDEX_MASK,
			     receive));
	receives_pending++;
}

static void post_receives(int sender, int most)
{
	while (most-- && receives_posted[sender] < receives_due[sender])
		post_receive(sender);
}

/* The receive may have its message already; then its replacement is spare. */
static void cancel_a_receive(int sender)
{
	struct receive *receive;

	if (me->late)
		return;
	receives_due[sender]++;
	post_receive(sender);
	receive = &receives[sender][receives_posted[sender] - 1];
	fi_cancel(&node.ep->fid, receive);
	observe();
	me->receives_cancelled += receive->ended;
}

static char *make_buffer(const struct op *op)
{
	char *buf = buffer_alloc(op->len);

	if (op->kind == FLAG)
		*(uint64_t *)buf = tag_of(me, op);
	else if (op->kind != READ)
		pattern_fill(buf, op->len, tag_of(me, op));
	if (op->faults)
		CHECK(!mprotect(buf + 2 * MiB, op->len - 2 * MiB, PROT_NONE));
	return buf;
}

static ssize_t try_post(struct op *op, char *buf)
{
	const struct fi_rma_iov remote = { op->offset, op->len,
					   episode->number };
	const struct iovec local = { buf, op->len };
	const struct fi_msg_rma rma = {
		.msg_iov = &local,
		.iov_count = 1,
		.addr = addrs[op->to],
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = op,
	};

	node.peer = addrs[op->to];
	switch (op->kind) {
	case SEND:
		return tsend_flags(&node, buf, op->len, tag_of(me, op), op,
				   op->flags);
	case INJECT:
		return fi_tinject(node.ep, buf, op->len, node.peer,
				  tag_of(me, op));
	case FLAG:
		return fi_inject_write(node.ep, buf, op->len, node.peer,
				       remote.addr, remote.key);
	case WRITE:
		return fi_writemsg(node.ep, &rma, op->flags);
	default:
		return fi_readmsg(node.ep, &rma, op->flags);
	}
}

static void transmit(struct op *op)
{
	const struct op *write = op->write < 0 ? NULL : &me->ops[op->write];
	char *buf = make_buffer(op);
	ssize_t ret;

	buffers[op - me->ops] = buf;
	op->failures = failures;
	op->tried = true;
	WAIT_UNTIL((ret = try_post(op, buf)) != -FI_EAGAIN || !observe());
	if (ret) {
		REQUIRE(me, op,
			episode->type == FI_EP_MSG &&
				episode->peers[op->to].fate != STAYS,
			fi_strerror(-ret));
		return;
	}
	op->accepted = true;
	if (!has_completion(op))
		memset(buf, 0, op->len);
	if (write) {
		drain(node.tx_cq, note_transmit);
		op->behind = write->accepted && write->failures == failures;
	}
}

static void run_step(struct op *op)
{
	if (op->kind == CANCEL_RECEIVE) {
		cancel_a_receive(op->to);
	} else if (op->kind == CANCEL_TRANSMIT) {
		me->ops[op->victim].cancelled = true;
		fi_cancel(&node.ep->fid, &me->ops[op->victim]);
	} else {
		transmit(op);
	}
	if (!me->late)
		post_receives(roll_other(me), roll(4));
	if (!roll(4))
		observe();
	if (!roll(16))
		sleep_ms(roll(20));
}

static void connect_pair(void)
{
	struct peer *server = &episode->peers[0];

	if (me == server) {
		me->name = node_listen(&node);
		me->named = true;
		node_accept(&node);
	} else {
		WAIT_UNTIL(server->named);
		node_connect(&node, &server->name);
	}
	expect_event(node.eq, FI_CONNECTED);
}

static void meet_all(void)
{
	me->name = node_name(&node);
	me->named = true;
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++) {
		WAIT_UNTIL(peer->named);
		addrs[id_of(peer)] = node_insert(&node, &peer->name);
	}
}

static void set_up_peer(void)
{
	if (episode->tight)
		set_bound(MAX_UNEXPECTED_BYTES, LEAST_BYTES);
	node_init(&node, episode->type, CAPS);
	node.hints->tx_attr->msg_order = ORDER;
	node.hints->rx_attr->msg_order = ORDER;
	region = buffer_alloc(REGION_SIZE);
	pattern_fill(region, READABLE, id_of(me));
	region_open(&node, region, REGION_SIZE, REMOTE_ACCESS, episode->number);
	if (episode->type == FI_EP_MSG)
		connect_pair();
	else
		meet_all();

	for (struct peer *sender = episode->peers; sender < peers_end();
	     sender++) {
		for (struct op *op = sender->ops; op < ops_end(sender); op++)
			receives_due[id_of(sender)] += is_message(op) &&
						       op->to == id_of(me);
	}
}

/* The parent has the time limits. */
static void observe_until(enum phase phase)
{
	while (observe() && episode->phase < phase)
		poll_fd(fd_of(&node.rx_cq->fid), POLLIN, 20);
}

static void finish_receiving(void)
{
	for (struct peer *sender = episode->peers; sender < peers_end();
	     sender++) {
		int id = id_of(sender);

		for (int i = 0; i < receives_posted[id]; i++)
			if (!receives[id][i].ended)
				fi_cancel(&node.ep->fid, &receives[id][i]);
		for (struct op *op = sender->ops; op < ops_end(sender); op++)
			if (op->kind == WRITE && op->to == id_of(me))
				op->landed = write_is_whole(sender, op);
	}
	WAIT_UNTIL(observe() && !receives_pending);
}

static _Noreturn void run_peer(struct peer *peer)
{
	me = peer;
	dice = me->seed;
	set_up_peer();
	me->ready = true;
	WAIT_UNTIL(episode->phase);

	for (struct op *op = me->ops; op < ops_end(me); op++) {
		run_step(op);
		me->posted++;
	}
	if (me->fate == CLOSES) {
		sleep_ms(roll(30));
		observe();
		node_close_ep(&node);
		child_exit();
	}
	observe_until(RECEIVING);
	for (struct peer *sender = episode->peers; sender < peers_end();
	     sender++)
		post_receives(id_of(sender), MAX_RECEIVES);
	observe_until(ENDING);
	finish_receiving();
	child_exit();
}

/* The parent */

enum event {
	SMALL_SEND,
	LARGE_SEND,
	INJECT_FROM_LIVE,
	INJECT_FROM_CLOSED,
	INJECT_FROM_KILLED,
	INJECT_CUT,
	WHOLE_WRITE,
	WHOLE_READ,
	FLAG_SEEN,
	LEAVER_MISSED,
	WRITE_FAULTED,
	TRANSMIT_CANCELLED,
	RECEIVE_CANCELLED,
	ABORTED_BY_LEAVING,
	ABORTED_BY_FAILURE,
	EVENTS
};

static const char *const event_names[EVENTS] = {
	[SMALL_SEND] = "small sends received",
	[LARGE_SEND] = "large sends received",
	[INJECT_FROM_LIVE] = "injects from a peer that stayed",
	[INJECT_FROM_CLOSED] = "injects from a peer that closed",
	[INJECT_FROM_KILLED] = "injects from a peer that was killed",
	[INJECT_CUT] = "injects cut by the bound",
	[WHOLE_WRITE] = "writes that landed",
	[WHOLE_READ] = "reads",
	[FLAG_SEEN] = "flags seen",
	[LEAVER_MISSED] = "sends to a leaver that failed",
	[WRITE_FAULTED] = "writes that faulted",
	[TRANSMIT_CANCELLED] = "transmits cancelled",
	[RECEIVE_CANCELLED] = "receives cancelled",
	[ABORTED_BY_LEAVING] = "messages aborted by leaving",
	[ABORTED_BY_FAILURE] = "messages aborted by a failed write",
};

static unsigned int seen[EVENTS];

static bool seen_all(void)
{
	for (int event = 0; event < EVENTS; event++)
		if (!seen[event])
			return false;
	return true;
}

/* An operation before @op, to the same peer, is not known to have succeeded. */
static bool follows_a_failure(const struct peer *sender, const struct op *op)
{
	for (const struct op *before = sender->ops; before < op; before++)
		if (before->to == op->to && before->tried &&
		    has_completion(before) && !succeeded(before))
			return true;
	return false;
}

static bool may_be_cut(const struct peer *sender)
{
	return sender->fate != STAYS && episode->tight;
}

/* The target must hear of it, if only by an error. */
static bool is_owed(const struct peer *sender, const struct op *op)
{
	if (!op->accepted || episode->peers[op->to].fate != STAYS)
		return false;
	if (op->kind == FLAG)
		return !follows_a_failure(sender, op) && !may_be_cut(sender);
	return op->kind == INJECT || (op->kind == SEND && succeeded(op));
}

static void judge_transmit(const struct peer *sender, const struct op *op)
{
	bool target_stays = episode->peers[op->to].fate == STAYS;

	REQUIRE(sender, op, !op->faults || !succeeded(op),
		"succeeded though its buffer faults");
	REQUIRE(sender, op,
		!op->err || op->faults || op->cancelled || !target_stays ||
			follows_a_failure(sender, op),
		"failed for no reason");
	if (!succeeded(op) || !target_stays)
		return;
	REQUIRE(sender, op, op->kind != WRITE || op->landed,
		"succeeded, but the bytes are not there");
	REQUIRE(sender, op, op->kind != SEND || !op->receive_err,
		"succeeded, but its receive failed");
}

static void judge_arrival(const struct peer *sender, const struct op *op)
{
	REQUIRE(sender, op, !op->behind || !op->torn,
		"seen over a torn buffer");
	REQUIRE(sender, op,
		op->kind != INJECT || !op->receive_err ||
			episode->peers[op->to].fate != STAYS ||
			may_be_cut(sender) || follows_a_failure(sender, op),
		"its receive failed for no reason");
	if (!is_message(op))
		return;
	for (const struct op *before = sender->ops; before < op; before++)
		REQUIRE(sender, op,
			!is_message(before) || before->to != op->to ||
				!before->arrived ||
				before->receive < op->receive,
			"matched out of order");
}

static void count_events(const struct peer *sender, const struct op *op)
{
	bool received = op->arrived && !op->receive_err;
	bool failed = op->arrived && op->receive_err;

	if (op->kind == SEND) {
		seen[SMALL_SEND] += received && op->len <= 16 * KiB;
		seen[LARGE_SEND] += received && op->len > 16 * KiB;
		seen[LEAVER_MISSED] += op->err &&
				       episode->peers[op->to].fate != STAYS;
	} else if (op->kind == INJECT) {
		seen[INJECT_FROM_LIVE] += received && sender->fate == STAYS;
		seen[INJECT_FROM_CLOSED] += received && sender->fate == CLOSES;
		seen[INJECT_FROM_KILLED] += received &&
					    sender->fate == IS_KILLED;
		seen[INJECT_CUT] += failed && may_be_cut(sender) &&
				    !follows_a_failure(sender, op);
	}
	seen[WHOLE_WRITE] += op->kind == WRITE && succeeded(op) && op->landed;
	seen[WHOLE_READ] += op->kind == READ && succeeded(op);
	seen[FLAG_SEEN] += op->kind == FLAG && op->behind && op->arrived;
	seen[WRITE_FAULTED] += op->faults && op->err == FI_EFAULT;
	seen[TRANSMIT_CANCELLED] += op->cancelled && op->err == FI_ECANCELED;
	if (failed && op->behind) {
		seen[ABORTED_BY_LEAVING] += !sender->ops[op->write].ended;
		seen[ABORTED_BY_FAILURE] += !!sender->ops[op->write].err;
	}
}

static void judge(void)
{
	for (struct peer *sender = episode->peers; sender < peers_end();
	     sender++) {
		for (struct op *op = sender->ops; op < ops_end(sender); op++) {
			if (op->ended)
				judge_transmit(sender, op);
			if (op->arrived)
				judge_arrival(sender, op);
			count_events(sender, op);
		}
		seen[RECEIVE_CANCELLED] += sender->receives_cancelled;
	}
}

static struct child children[MAX_PEERS];

/* Always true. A peer that has exited before its time has failed a check. */
static bool all_alive(void)
{
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++)
		if (peer->fate == STAYS)
			CHECK(process_state(children[id_of(peer)].pid) != 'Z');
	return true;
}

/* Returns once what @op is waiting for has come, and fails if it never does. */
static void await_op(const struct peer *sender, const struct op *op,
		     const _Atomic bool *done, const char *what)
{
	int64_t deadline = now_ms() + patience_ms();

	while (!*done) {
		REQUIRE(sender, op, all_alive() && now_ms() < deadline, what);
		sleep_ms(10);
	}
}

static void see_off_leavers(void)
{
	/* A kill may come while the last write and its followers are posted. */
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++) {
		int steps = peer->count - (roll(4) ? 0 : roll(3));

		if (peer->fate != IS_KILLED)
			continue;
		WAIT_UNTIL(all_alive() && peer->posted >= steps);
		child_kill(&children[id_of(peer)]);
	}
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++) {
		WAIT_UNTIL(all_alive() && (peer->fate == IS_KILLED ||
					   peer->posted == peer->count));
		if (peer->fate == CLOSES)
			child_reap(&children[id_of(peer)]);
	}
}

static void await_outcomes(void)
{
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++) {
		for (struct op *op = peer->ops; op < ops_end(peer); op++)
			if (peer->fate == STAYS && op->accepted &&
			    has_completion(op))
				await_op(peer, op, &op->ended, "never ended");
	}
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++) {
		for (struct op *op = peer->ops; op < ops_end(peer); op++)
			if (is_owed(peer, op))
				await_op(peer, op, &op->arrived,
					 "never arrived, and nobody was told");
	}
}

static void run_episode(void)
{
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++)
		if (child_fork(&children[id_of(peer)]))
			run_peer(peer);
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++)
		WAIT_UNTIL(all_alive() && peer->ready);
	episode->phase = POSTING;
	see_off_leavers();
	/* The linger is checked once in each tenth of peer_timeout. */
	if (episode->tight)
		sleep_ms(1000 * file_number(PARAMETERS "linger", "") +
			 150 * file_number(PARAMETERS "peer_timeout", ""));

	episode->phase = RECEIVING;
	await_outcomes();
	episode->phase = ENDING;
	for (struct peer *peer = episode->peers; peer < peers_end(); peer++)
		if (peer->fate == STAYS)
			child_reap(&children[id_of(peer)]);
	judge();
}

/* clang-format off */
FIXTURE(model) { unsigned int linger; };
/* clang-format on */

FIXTURE_SETUP(model)
{
	if (in_guest())
		self->linger =
			swap_parameter("linger", slowdown() > 1 ? 20 : 4);
}

FIXTURE_TEARDOWN_PARENT(model)
{
	if (in_guest())
		swap_parameter("linger", self->linger);
}

TEST_F_TIMEOUT(model, every_operation_ends_once_and_as_it_says, 3600)
{
	uint64_t episodes = test_size("episodes", 4), number;

	episode = mmap(NULL, sizeof(*episode), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ASSERT_NE(MAP_FAILED, episode);
	/* Races decide some events, so those that are missing get more tries. */
	for (number = 0;
	     number < episodes || (!seen_all() && number < episodes + 20);
	     number++) {
		dice = random_seed() << 32 | number;
		plan_episode(number);
		run_episode();
	}
	printf("# seed %lu, %lu episodes\n", random_seed(), number);
	for (int event = 0; event < EVENTS; event++)
		printf("# %6u %s\n", seen[event], event_names[event]);
	fflush(stdout);
	ASSERT_TRUE(seen_all());
}

TEST_HARNESS_MAIN
