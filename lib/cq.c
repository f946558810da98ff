// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Completion queues. Reads the module's ring through <rdma/fidfd_raw.h>, and
 * converts each entry to the format that the program has chosen. Readers take
 * no lock. The wait objects are in queue.c.
 */
#include "addr.h"
#include "queue.h"

#define DEFAULT_ENTRIES 1024
/*
 * An entry's flags become libfabric's by two table look-ups, of this many bits
 * each.
 */
#define FLAG_BITS 7
#define FLAG_MASK ((1U << FLAG_BITS) - 1)

struct fidfd_cq {
	struct fidfd_queue queue;
	struct fidfd_cq_reader reader;
	bool was_empty; /* the last read was; only a hint, so unlocked */
	bool has_threshold;
	union {
		union fidfd_sockaddr sender;
		struct fi_fidfd_hw_error hw;
	} err_data;
};

static uint64_t low_flags[FLAG_MASK + 1], high_flags[FLAG_MASK + 1];

static struct fidfd_cq *to_cq(void *fid)
{
	return fid;
}

static uint64_t translate_flags(uint32_t flags)
{
	return fidfd_flag(flags, FIDFD_CQE_MSG, FI_MSG) |
	       fidfd_flag(flags, FIDFD_CQE_TAGGED, FI_TAGGED) |
	       fidfd_flag(flags, FIDFD_CQE_RMA, FI_RMA) |
	       fidfd_flag(flags, FIDFD_CQE_ATOMIC, FI_ATOMIC) |
	       fidfd_flag(flags, FIDFD_CQE_SEND, FI_SEND) |
	       fidfd_flag(flags, FIDFD_CQE_RECV, FI_RECV) |
	       fidfd_flag(flags, FIDFD_CQE_READ, FI_READ) |
	       fidfd_flag(flags, FIDFD_CQE_WRITE, FI_WRITE) |
	       fidfd_flag(flags, FIDFD_CQE_REMOTE_READ, FI_REMOTE_READ) |
	       fidfd_flag(flags, FIDFD_CQE_REMOTE_WRITE, FI_REMOTE_WRITE) |
	       fidfd_flag(flags, FIDFD_CQE_DATA, FI_REMOTE_CQ_DATA) |
	       fidfd_flag(flags, FIDFD_CQE_MULTI_RECV, FI_MULTI_RECV) |
	       fidfd_flag(flags, FIDFD_CQE_CLAIM, FI_CLAIM);
}

static void fill_flag_tables(void)
{
	for (uint32_t bits = 0; bits <= FLAG_MASK; bits++) {
		low_flags[bits] = translate_flags(bits);
		high_flags[bits] = translate_flags(bits << FLAG_BITS);
	}
}

/* Each format extends the one before it, so its size says what it holds. */
static __always_inline void copy_entry(const struct fidfd_cqe *cqe, void *buf,
				       size_t size)
{
	struct fi_cq_tagged_entry entry = {
		.op_context = fidfd_pointer(cqe->context),
		.flags = low_flags[cqe->flags & FLAG_MASK] |
			 high_flags[cqe->flags >> FLAG_BITS & FLAG_MASK],
		.len = fidfd_cqe_len(cqe),
		.buf = fidfd_pointer(cqe->buf),
		.data = cqe->data,
		.tag = cqe->tag,
	};

	memcpy(buf, &entry, size);
}

static __attribute__((noinline)) int cq_enter(struct fidfd_cq *cq,
					      uint32_t *head)
{
	struct fidfd_cq_head *user = cq->reader.user;
	int ret;

	if (load_relaxed(&cq->was_empty))
		store_relaxed(&user->polls, load_relaxed(&user->polls) + 1);
	ret = fidfd_cq_enter(&cq->reader, head);
	return ret > 0 || ret == -EAGAIN ? ret : fidfd_errno(ret);
}

/*
 * The first empty read does not poll the device. It usually just ends a batch
 * that the last poll brought.
 */
static __always_inline bool cq_should_poll(struct fidfd_cq *cq)
{
	return (load_relaxed(&cq->reader.ring->flags) & FIDFD_RING_POLL) &&
	       load_relaxed(&cq->was_empty);
}

/* Returns how many entries the ring has from *@head on, or an error; never 0. */
static __always_inline int cq_peek(struct fidfd_cq *cq, uint32_t *head)
{
	int ret = fidfd_cq_peek(&cq->reader, head);
	uint32_t entered; /* so that *@head can stay in a register */

	if (ret > 0 || (ret && !cq_should_poll(cq)))
		return ret;
	ret = cq_enter(cq, &entered);
	*head = entered;
	return ret;
}

/* Out of line, like cq_enter(), to leave the registers to the copy loop. */
static __attribute__((noinline)) bool cq_head_is_error(struct fidfd_cq *cq,
						       uint32_t head)
{
	return cq->reader.ring->cqes[head & cq->reader.mask].error;
}

static __always_inline ssize_t cq_take(struct fidfd_cq *cq, void *buf,
				       size_t count, fi_addr_t *sources,
				       size_t size)
{
	for (;;) {
		const struct fidfd_cqe *cqes;
		uint32_t head, taken, most;
		int filled = cq_peek(cq, &head);

		if (filled < 0)
			return filled;

		most = MIN((size_t)filled, count);
		cqes = cq->reader.ring->cqes;
		for (taken = 0; taken < most; taken++) {
			const struct fidfd_cqe *cqe =
				&cqes[(head + taken) & cq->reader.mask];

			if (unlikely(cqe->error))
				break;
			copy_entry(cqe, buf + taken * size, size);
			if (sources)
				sources[taken] = cqe->source;
		}

		/*
		 * The first entry is an error, or @count is 0. Claiming no
		 * entries checks that no other reader has moved the head
		 * meanwhile.
		 */
		if (unlikely(!taken)) {
			bool error = cq_head_is_error(cq, head);

			if (fidfd_cq_claim(&cq->reader, head, 0))
				return error ? -FI_EAVAIL : 0;
		} else if (likely(fidfd_cq_claim(&cq->reader, head, taken))) {
			return taken;
		}
	}
}

/*
 * Counts empty reads in idle_reads, which tells the kernel that a thread spins
 * on this CQ and can do its work, through FIDFD_CQ_ENTER. An event loop also
 * makes one empty read before it sleeps, so on a CQ with a wait object only the
 * second in a row counts.
 */
static __always_inline ssize_t cq_poll(struct fidfd_cq *cq, void *buf,
				       size_t count, fi_addr_t *sources,
				       size_t size)
{
	ssize_t ret = cq_take(cq, buf, count, sources, size);

	if (ret == -FI_EAGAIN && (load_relaxed(&cq->was_empty) ||
				  cq->queue.wait_obj == FI_WAIT_NONE))
		store_relaxed(&cq->reader.user->idle_reads,
			      load_relaxed(&cq->reader.user->idle_reads) + 1);
	store_relaxed(&cq->was_empty, ret == -FI_EAGAIN);
	return ret;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count,
			    fi_addr_t *sources, const void *cond, int timeout)
{
	struct fidfd_deadline deadline = { .timeout_ms = timeout };
	struct fidfd_cq *cq = to_cq(fid);
	size_t threshold = cq->has_threshold ? MIN((uintptr_t)cond, count) : 0;
	int slept = 0;
	ssize_t ret;

	pthread_testcancel();
	for (bool sleep = threshold > 1; !slept; sleep = true) {
		if (sleep)
			slept = fidfd_queue_sleep(&cq->queue, &deadline,
						  threshold, 0);
		/*
		 * This caller sleeps, so its empty reads must not count as
		 * spinning.
		 */
		store_relaxed(&cq->was_empty, false);
		ret = fid->ops->readfrom(fid, buf, count, sources);
		if (ret != -FI_EAGAIN)
			return ret;
	}
	if (slept == -ETIMEDOUT || slept == -EINTR || slept == -ECANCELED)
		return -FI_EAGAIN;
	return fidfd_errno(slept);
}

static ssize_t cq_sread(struct fid_cq *fid, void *buf, size_t count,
			const void *cond, int timeout)
{
	return cq_sreadfrom(fid, buf, count, NULL, cond, timeout);
}

static int fabric_error(int error)
{
	switch (error) {
	case EMSGSIZE:
		return FI_ETRUNC;
	case EFBIG:
		return FI_EMSGSIZE;
	case ERANGE:
		return FI_EACCES;
	default:
		return error;
	}
}

static void copy_error(struct fidfd_cq *cq, const struct fidfd_cqe *cqe,
		       struct fi_cq_err_entry *entry)
{
	uint32_t api = fidfd_object_api(&cq->queue.obj);
	struct fidfd_hw_error hw = fidfd_cqe_hw_error(cqe);
	fi_addr_t source = cqe->source;
	size_t len = 0;

	copy_entry(cqe, entry, sizeof(struct fi_cq_tagged_entry));
	entry->olen = 0;
	entry->err = fabric_error(cqe->error);
	entry->prov_errno = cqe->error;
	if (cqe->error == EMSGSIZE)
		entry->olen = (uint64_t)cqe->overflow_high << 32 |
			      cqe->overflow;
	if (cqe->error == EACCES && cqe->denial)
		entry->prov_errno = FIDFD_PROV_DENIED + cqe->denial;
	if (hw.source) {
		entry->prov_errno = fidfd_hw_export(hw, &cq->err_data.hw);
		len = sizeof(cq->err_data.hw);
	}

	if (cqe->error == EADDRNOTAVAIL) {
		struct fidfd_addr sender = { .port = cqe->source_port };

		memcpy(sender.ip, cqe->source_ip, sizeof(sender.ip));
		len = fidfd_addr_export(&sender, &cq->err_data.sender);
		source = FI_ADDR_NOTAVAIL;
	}
	fidfd_err_data(api, &entry->err_data, &entry->err_data_size,
		       &cq->err_data, len);
	if (api >= FI_VERSION(1, 20))
		*compat_cq_err_src_addr(entry) = source;
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *entry,
			  uint64_t flags)
{
	struct fidfd_cq *cq = to_cq(fid);
	struct fidfd_cqe cqe;
	uint32_t head;

	do {
		int filled = cq_peek(cq, &head);

		if (filled < 0)
			return filled;
		cqe = cq->reader.ring->cqes[head & cq->reader.mask];
	} while (!fidfd_cq_claim(&cq->reader, head, cqe.error ? 1 : 0));

	if (!cqe.error)
		return -FI_EAGAIN;
	copy_error(cq, &cqe, entry);
	return 1;
}

static int cq_signal(struct fid_cq *fid)
{
	return fidfd_cmd(to_object(fid)->fd, FIDFD_SIGNAL, fidfd_plain);
}

static const char *cq_strerror(struct fid_cq *fid, int prov_errno,
			       const void *err_data, char *buf, size_t len)
{
	return fidfd_strerror(prov_errno, err_data, buf, len);
}

/* The two reads of each format are compiled with its size as a constant. */
#define DEFINE_FORMAT(name, entry)                                           \
	static ssize_t name##_read(struct fid_cq *fid, void *buf,            \
				   size_t count)                             \
	{                                                                    \
		return cq_poll(to_cq(fid), buf, count, NULL, sizeof(entry)); \
	}                                                                    \
	static ssize_t name##_readfrom(struct fid_cq *fid, void *buf,        \
				       size_t count, fi_addr_t *from)        \
	{                                                                    \
		return cq_poll(to_cq(fid), buf, count, from, sizeof(entry)); \
	}                                                                    \
	static struct fi_ops_cq name##_ops = {                               \
		.size = sizeof(struct fi_ops_cq),                            \
		.read = name##_read,                                         \
		.readfrom = name##_readfrom,                                 \
		.readerr = cq_readerr,                                       \
		.sread = cq_sread,                                           \
		.sreadfrom = cq_sreadfrom,                                   \
		.signal = cq_signal,                                         \
		.strerror = cq_strerror,                                     \
	}

DEFINE_FORMAT(context, struct fi_cq_entry);
DEFINE_FORMAT(msg, struct fi_cq_msg_entry);
DEFINE_FORMAT(data, struct fi_cq_data_entry);
DEFINE_FORMAT(tagged, struct fi_cq_tagged_entry);

static struct fi_ops_cq *const formats[] = {
	[FI_CQ_FORMAT_UNSPEC] = &context_ops,
	[FI_CQ_FORMAT_CONTEXT] = &context_ops,
	[FI_CQ_FORMAT_MSG] = &msg_ops,
	[FI_CQ_FORMAT_DATA] = &data_ops,
	[FI_CQ_FORMAT_TAGGED] = &tagged_ops,
};

static int cq_trywait(struct fidfd_object *obj)
{
	struct fidfd_cq *cq = to_cq(obj);
	uint32_t head;

	store_relaxed(&cq->was_empty, false);
	return cq_peek(cq, &head) == -FI_EAGAIN ? 0 : -FI_EAGAIN;
}

static void cq_release(struct fidfd_object *obj)
{
	fidfd_queue_release(obj);
	fidfd_cq_unmap(&to_cq(obj)->reader);
}

static const struct fidfd_class cq_class = {
	.control = fidfd_queue_control,
	.release = cq_release,
	.trywait = cq_trywait,
};

static int cq_init(struct fidfd_cq *cq, const struct fi_cq_attr *attr)
{
	struct fidfd_cq_create cmd = { .size = sizeof(cmd), .entries = 1 };
	struct fidfd_object *obj = &cq->queue.obj;
	size_t most = fidfd_object_fabric(obj)->query.out_max_cq_size;
	int ret;

	/* A full CQ loses nothing, so a smaller one than asked for will do. */
	while (cmd.entries < MIN(attr->size ?: DEFAULT_ENTRIES, most))
		cmd.entries *= 2;
	if (attr->flags & FI_AFFINITY) {
		cmd.flags = FIDFD_CQ_AFFINITY;
		cmd.cpu = attr->signaling_vector;
	}
	ret = fidfd_object_create(obj, obj->parent->fd, FIDFD_CQ_CREATE, &cmd);
	if (ret)
		return ret;

	cq->queue.wait_fd = obj->fd;
	cq->has_threshold = attr->wait_cond == FI_CQ_COND_THRESHOLD;
	ret = fidfd_cq_map(&cq->reader, obj->fd, cmd.entries);
	return ret   ?:
		       fidfd_queue_start(&cq->queue, attr->wait_obj,
					 attr->wait_set);
}

static bool attr_is_valid(const struct fi_cq_attr *attr)
{
	return (size_t)attr->format < ARRAY_SIZE(formats) &&
	       (unsigned int)attr->wait_cond <= FI_CQ_COND_THRESHOLD &&
	       !(attr->flags & ~FI_AFFINITY) &&
	       !fidfd_queue_check(attr->wait_obj, attr->wait_set);
}

/**
 * fidfd_cq_open() - fi_cq_open()
 * @domain: the domain
 * @attr: its attributes, or NULL
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes the wait set's lock, with FI_WAIT_SET.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
		  struct fid_cq **fid, void *context)
{
	static pthread_once_t tables = PTHREAD_ONCE_INIT;
	struct fi_cq_attr defaults = { .wait_obj = FI_WAIT_UNSPEC };
	struct fidfd_cq *cq;

	attr = attr ?: &defaults;
	if (!attr_is_valid(attr))
		return -FI_EINVAL;
	pthread_once(&tables, fill_flag_tables);

	cq = fidfd_object_alloc(sizeof(*cq), &cq_class, FI_CLASS_CQ,
				to_object(domain), context);
	if (!cq)
		return -FI_ENOMEM;

	cq->queue.obj.cq.ops = formats[attr->format];
	return fidfd_object_finish(&cq->queue.obj, cq_init(cq, attr), fid);
}
