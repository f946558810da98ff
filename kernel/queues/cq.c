// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Completion queues: a ring that user space consumes, and a backlog for
 * completions that find it full. The uapi header gives the ring's contract.
 * User space writes the head, so each use of it is checked.
 */
#include <linux/log2.h>
#include <linux/slab.h>

#include "core/area.h"
#include "diag/trace.h"
#include "queues/cq.h"
#include "queues/task_work.h"

/* Indices start just short of wrapping, so that a mistake there shows early. */
#define FIDFD_CQ_FIRST_INDEX ((u32)-8)
/* Entries moved out of the backlog in one hold of the lock. */
#define FIDFD_CQ_REFILL_BATCH 256

/**
 * fidfd_to_cq() - convert an object to its CQ
 * @obj: of FIDFD_KIND_CQ
 *
 * Context: Any context.
 * Return: the CQ.
 */
struct fidfd_cq *fidfd_to_cq(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_cq, queue.obj);
}

/**
 * fidfd_cq_cpu() - get the CPU on which a CQ wants its work to run
 * @cq: the CQ, or NULL
 *
 * Context: Any context.
 * Return: one of the domain's CPUs, or -1 if none was asked for.
 */
int fidfd_cq_cpu(const struct fidfd_cq *cq)
{
	return cq ? cq->cpu : -1;
}

static size_t fidfd_cq_ring_size(const struct fidfd_cq *cq)
{
	return struct_size(cq->ring, cqes, cq->entries);
}

/* Entries in the ring; more than it holds if the head is invalid. */
static __always_inline u32 fidfd_cq_fill(struct fidfd_cq *cq)
{
	/*
	 * Pairs with a consumer's store of the head: it has copied an entry
	 * before we reuse the slot.
	 */
	u32 head = smp_load_acquire(&cq->user->head);
	u32 fill = cq->tail - head;

	lockdep_assert_held(&cq->queue.lock);
	if (likely(fill <= cq->entries))
		cq->head = head;
	return fill;
}

/*
 * Like fidfd_cq_fill(), without the lock. It reads the published tail, which
 * only the kernel can write, so it never counts an entry that a consumer cannot
 * see yet. A valid head looks invalid beside a stale tail, hence the retry.
 */
static __always_inline u32 fidfd_cq_peek(const struct fidfd_cq *cq, u32 *head)
{
	u32 tail;

	do {
		/* Pairs with fidfd_cq_push(). */
		tail = smp_load_acquire(&cq->ring->tail);
		/* Orders the head before the second look at the tail. */
		*head = smp_load_acquire(&cq->user->head);
	} while (unlikely(tail - *head > cq->entries) &&
		 tail != READ_ONCE(cq->ring->tail));
	return tail - *head;
}

static bool fidfd_cq_backlogged(const struct fidfd_cq *cq)
{
	/* Pairs with fidfd_cq_update_state(). */
	return smp_load_acquire(&cq->backlogged);
}

static __always_inline __poll_t fidfd_cq_pending(struct fidfd_queue *queue)
{
	const struct fidfd_cq *cq = container_of(queue, struct fidfd_cq, queue);
	/*
	 * Read first, or entries moving from backlog to ring could be missed.
	 */
	bool backlogged = fidfd_cq_backlogged(cq);
	u32 head, fill = fidfd_cq_peek(cq, &head);

	if (unlikely(fill > cq->entries))
		return EPOLLERR;
	return fill || backlogged ? FIDFD_READABLE : 0;
}

static __always_inline __poll_t fidfd_cq_events(struct fidfd_cq *cq)
{
	int status = fidfd_queue_status(&cq->queue);

	return fidfd_queue_mask(status, fidfd_cq_pending(&cq->queue));
}

/* Call when the backlog has become empty or non-empty. */
static void fidfd_cq_update_state(struct fidfd_cq *cq)
{
	bool backlogged = cq->backlog_len;

	lockdep_assert_held(&cq->queue.lock);
	if (backlogged)
		fidfd_cq_set_flags(cq, FIDFD_RING_ENTER);
	else
		fidfd_cq_set_flags(cq, cq->queue.status ? FIDFD_RING_DEAD : 0);
	/* Pairs with fidfd_cq_backlogged(): the flags and the tail are first. */
	smp_store_release(&cq->backlogged, backlogged);
}

static __always_inline void fidfd_cq_push(struct fidfd_cq *cq,
					  const struct fidfd_cqe *cqe)
{
	struct fidfd_cq_ring *ring = cq->ring;
	u32 tail = cq->tail;

	ring->cqes[tail++ & (cq->entries - 1)] = *cqe;
	cq->tail = tail;
	if (unlikely(cqe->error))
		cq->error_end = tail;
	/* Pairs with a consumer's load of the tail, and fidfd_cq_peek(). */
	smp_store_release(&ring->tail, tail);
}

static void fidfd_cq_release(struct fidfd_cq *cq, struct fidfd_completion *comp)
{
	list_del(&comp->node);
	if (!--cq->backlog_len)
		fidfd_cq_update_state(cq);
	comp->release(comp);
}

/*
 * Moves a batch from the backlog into the ring, and returns true if more would
 * fit. It wakes nobody: the backlog already made the CQ readable.
 */
static bool fidfd_cq_refill_some(struct fidfd_cq *cq)
{
	int budget = FIDFD_CQ_REFILL_BATCH;

	while (cq->backlog_len && fidfd_cq_fill(cq) < cq->entries) {
		struct fidfd_completion *comp =
			list_first_entry(&cq->backlog, typeof(*comp), node);

		if (!budget--)
			return true;
		fidfd_cq_push(cq, &comp->cqe);
		fidfd_cq_release(cq, comp);
	}
	return false;
}

static void fidfd_cq_refill(struct fidfd_cq *cq)
{
	u32 batches = cq->entries / FIDFD_CQ_REFILL_BATCH;
	bool more = fidfd_cq_backlogged(cq);

	while (more) {
		spin_lock(&cq->queue.lock);
		more = fidfd_cq_refill_some(cq) && batches--;
		spin_unlock(&cq->queue.lock);
		cond_resched();
	}
}

static __always_inline bool fidfd_cq_has_room(struct fidfd_cq *cq)
{
	return !cq->backlog_len && fidfd_cq_fill(cq) < cq->entries;
}

static noinline bool fidfd_cq_post_slow(struct fidfd_cq *cq,
					struct fidfd_completion *comp)
{
	fidfd_cq_refill_some(cq);
	if (fidfd_cq_has_room(cq)) {
		fidfd_cq_push(cq, &comp->cqe);
		return true;
	}
	list_add_tail(&comp->node, &cq->backlog);
	if (!cq->backlog_len++)
		fidfd_cq_update_state(cq);
	return false;
}

/**
 * fidfd_cq_post() - add a completion to the ring, or else to the backlog
 * @cq: the CQ
 * @comp: the completion
 *
 * Nobody is woken until fidfd_cq_flush(), which must follow a batch of posts.
 *
 * Context: Process context. Takes only spinlocks.
 * Return: true if the entry is in the ring and @comp is the caller's again;
 * false if the CQ keeps @comp until it calls ->release().
 */
bool fidfd_cq_post(struct fidfd_cq *cq, struct fidfd_completion *comp)
{
	bool in_ring = true;

	spin_lock(&cq->queue.lock);
	if (likely(fidfd_cq_has_room(cq)))
		fidfd_cq_push(cq, &comp->cqe);
	else
		in_ring = fidfd_cq_post_slow(cq, comp);
	/* Pairs with fidfd_cq_flush(), which another poster may call first. */
	smp_store_release(&cq->unflushed, true);
	spin_unlock(&cq->queue.lock);
	return in_ring;
}

/**
 * fidfd_cq_try_post() - add a completion only if the ring has room
 * @cq: the CQ
 * @cqe: the entry
 *
 * As with fidfd_cq_post(), a fidfd_cq_flush() must follow.
 *
 * Context: Process context. Takes only spinlocks.
 * Return: false if there is no room, and then nothing is kept.
 */
bool fidfd_cq_try_post(struct fidfd_cq *cq, const struct fidfd_cqe *cqe)
{
	bool room;

	spin_lock(&cq->queue.lock);
	room = fidfd_cq_has_room(cq);
	if (likely(room)) {
		fidfd_cq_push(cq, cqe);
		/* Pairs with fidfd_cq_flush(). */
		smp_store_release(&cq->unflushed, true);
	}
	spin_unlock(&cq->queue.lock);
	return room;
}

/*
 * A consumer may have emptied the ring already, and armed an io_uring poll for
 * the next entry; it must not be told that the CQ is readable. Arming takes the
 * waitqueue's lock, so we check the ring under that lock.
 */
static noinline void fidfd_cq_wake(struct fidfd_cq *cq)
{
	wait_queue_head_t *pollers = &cq->queue.pollers;
	__poll_t events;

	spin_lock_irq(&pollers->lock);
	events = fidfd_cq_events(cq);
	if (events)
		trace_fidfd_wake(cq->queue.obj.id, events);
	if (likely(events == FIDFD_READABLE))
		__wake_up_locked_key(pollers, TASK_NORMAL, poll_to_key(events));
	spin_unlock_irq(&pollers->lock);
	if (unlikely(events & EPOLLERR))
		wake_up_all(pollers);
}

static noinline void fidfd_cq_notify(struct fidfd_cq *cq)
{
	spin_lock(&cq->queue.lock);
	fidfd_queue_notify(&cq->queue, true);
	spin_unlock(&cq->queue.lock);
}

/**
 * __fidfd_cq_flush() - wake a CQ's waiters, pollers and sets after posting
 * @cq: the CQ
 *
 * Context: Process context. Takes only spinlocks.
 */
void __fidfd_cq_flush(struct fidfd_cq *cq)
{
	/*
	 * The exchange is the full barrier that fidfd_cq_poll() pairs with.
	 * Waiters and sets join under the lock: before the post, and then we
	 * see them, or after it, and then they saw the entry.
	 */
	if (!xchg(&cq->unflushed, false))
		return;
	if (fidfd_queue_watched(&cq->queue))
		fidfd_cq_notify(cq);
	else if (waitqueue_active(&cq->queue.pollers)) /* after the xchg() */
		fidfd_cq_wake(cq);
}

/**
 * fidfd_cq_purge() - drop one poster's completions from the backlog
 * @cq: the CQ
 * @owner: the poster
 *
 * Calls ->release() for each. Entries in the ring stay.
 *
 * Context: Process context. Takes only spinlocks.
 */
void fidfd_cq_purge(struct fidfd_cq *cq, const void *owner)
{
	struct fidfd_completion *comp, *next;

	spin_lock(&cq->queue.lock);
	list_for_each_entry_safe(comp, next, &cq->backlog, node)
		if (comp->owner == owner)
			fidfd_cq_release(cq, comp);
	spin_unlock(&cq->queue.lock);
}

static __poll_t fidfd_cq_poll(struct fidfd_obj *obj, struct file *file,
			      poll_table *pt)
{
	struct fidfd_cq *cq = fidfd_to_cq(obj);

	if (pt && pt->_qproc) {
		poll_wait(file, &cq->queue.pollers, pt);
		/* Pairs with fidfd_cq_flush(): it sees us, or we its entries. */
		smp_mb();
	}
	fidfd_cq_run_task_work(cq, FIDFD_READER_LOOKS);
	return fidfd_cq_events(cq);
}

/* Returns how many whole entries it copied, and leaves @to after them. */
static u32 fidfd_cq_copy(struct fidfd_cq *cq, u32 head, u32 count,
			 struct iov_iter *to)
{
	const struct fidfd_cqe *cqes = cq->ring->cqes;
	u32 slot = head & (cq->entries - 1);
	u32 first = min(count, cq->entries - slot);
	size_t done;

	done = copy_to_iter(cqes + slot, first * sizeof(*cqes), to);
	if (first < count && done == first * sizeof(*cqes))
		done += copy_to_iter(cqes, (count - first) * sizeof(*cqes), to);
	iov_iter_revert(to, done % sizeof(*cqes));
	return done / sizeof(*cqes);
}

/* Returns the bytes read, a negative errno, or 0 if the caller is to retry. */
static ssize_t fidfd_cq_try_take(struct fidfd_cq *cq, struct iov_iter *to)
{
	size_t room = iov_iter_count(to) / sizeof(struct fidfd_cqe);
	bool backlogged = fidfd_cq_backlogged(cq);
	u32 head, count = fidfd_cq_peek(cq, &head);

	if (count > cq->entries)
		return -EUCLEAN;
	if (!count)
		return backlogged ? 0 : -EAGAIN;
	count = fidfd_cq_copy(cq, head, min_t(size_t, count, room), to);
	if (!count)
		return -EFAULT;
	/* Pairs with fidfd_cq_fill(). */
	if (cmpxchg_release(&cq->user->head, head, head + count) == head)
		return count * sizeof(struct fidfd_cqe);
	iov_iter_revert(to, count * sizeof(struct fidfd_cqe));
	return 0;
}

static ssize_t fidfd_cq_take(struct fidfd_queue *queue, struct iov_iter *to)
{
	struct fidfd_cq *cq = fidfd_to_cq(&queue->obj);
	int tries = FIDFD_READ_TRIES;
	ssize_t ret = 0;

	if (iov_iter_count(to) < sizeof(struct fidfd_cqe))
		return -EINVAL;
	fidfd_cq_run_task_work(cq, FIDFD_READER_LOOKS);
	while (!ret && tries--) {
		fidfd_cq_refill(cq);
		ret = fidfd_cq_try_take(cq, to);
		cond_resched();
	}
	/* Refill now, so that posters get their backlogged requests back. */
	fidfd_cq_refill(cq);
	return ret ?: -EAGAIN;
}

/* Replaces an invalid head with the last valid one. */
static void fidfd_cq_repair(struct fidfd_cq *cq)
{
	spin_lock(&cq->queue.lock);
	if (fidfd_cq_fill(cq) > cq->entries) {
		WRITE_ONCE(cq->user->head, cq->head);
		fidfd_queue_notify(&cq->queue, true);
	}
	spin_unlock(&cq->queue.lock);
}

static long fidfd_cq_enter(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_cq *cq = fidfd_to_cq(obj);
	u32 head, polls = READ_ONCE(cq->user->polls);
	bool spins = polls != READ_ONCE(cq->polls);

	if (unlikely(fidfd_cq_peek(cq, &head) > cq->entries))
		fidfd_cq_repair(cq);
	WRITE_ONCE(cq->polls, polls);
	fidfd_cq_run_task_work(cq,
			       spins ? FIDFD_READER_SPINS : FIDFD_READER_LOOKS);
	fidfd_cq_refill(cq);
	return 0;
}

static int fidfd_cq_check(struct fidfd_queue *queue,
			  const struct fidfd_waiter *waiter)
{
	struct fidfd_cq *cq = fidfd_to_cq(&queue->obj);
	u32 fill = fidfd_cq_fill(cq);

	if (queue->status || fill > cq->entries)
		return fidfd_queue_check(queue, waiter);
	if (fill >= waiter->threshold || cq->backlog_len ||
	    cq->tail - cq->error_end < fill)
		return 0;
	return -EAGAIN;
}

static long fidfd_cq_wait(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_cq *cq = fidfd_to_cq(obj);
	const struct fidfd_wait *cmd = arg;
	struct fidfd_waiter waiter = {
		.check = fidfd_cq_check,
		.threshold = clamp_t(u64, cmd->threshold, 1, cq->entries),
		.cancellable = true,
		.runs_task_work = cmd->threshold <= 1 &&
				  fidfd_is_owner(obj->domain),
	};

	if (cmd->flags)
		return -EOPNOTSUPP;
	if (cmd->errors)
		return -EINVAL;
	fidfd_cq_run_task_work(cq, cmd->timeout_ns ? FIDFD_READER_SLEEPS :
						     FIDFD_READER_LOOKS);
	fidfd_cq_refill(cq);
	return fidfd_queue_wait(&cq->queue, &waiter, cmd->timeout_ns);
}

static void fidfd_cq_waiter_run_task_work(struct fidfd_queue *queue)
{
	fidfd_cq_run_task_work(fidfd_to_cq(&queue->obj), FIDFD_READER_SLEEPS);
}

static long fidfd_cq_signal(struct fidfd_obj *obj, void *arg)
{
	fidfd_queue_cancel_waits(to_queue(obj));
	return 0;
}

static int fidfd_cq_mmap(struct fidfd_obj *obj, struct vm_area_struct *vma)
{
	struct fidfd_cq *cq = fidfd_to_cq(obj);

	switch (fidfd_mmap_offset(vma)) {
	case FIDFD_MMAP_KERNEL:
		return fidfd_area_map(vma, cq->ring, fidfd_cq_ring_size(cq),
				      false);
	case FIDFD_MMAP_USER:
		return fidfd_area_map(vma, cq->user, sizeof(*cq->user), true);
	default:
		return -EINVAL;
	}
}

static void fidfd_cq_show(struct fidfd_obj *obj, struct fidfd_report *r)
{
	struct fidfd_cq *cq = fidfd_to_cq(obj);
	u32 head;

	fidfd_queue_show(obj, r);
	fidfd_show(r, ENTRIES, cq->entries);
	fidfd_show(r, PENDING, fidfd_cq_peek(cq, &head));
	fidfd_show(r, BACKLOG, READ_ONCE(cq->backlog_len));
}

/* With a backlog, fidfd_cq_update_state() sets the flag once it is empty. */
static void fidfd_cq_mark_dead(struct fidfd_queue *queue)
{
	struct fidfd_cq *cq = fidfd_to_cq(&queue->obj);

	if (!cq->backlog_len)
		fidfd_cq_set_flags(cq, FIDFD_RING_DEAD);
}

static void fidfd_cq_free(struct fidfd_obj *obj)
{
	struct fidfd_cq *cq = fidfd_to_cq(obj);

	/*
	 * A poster purges, and cancels its task work, before it drops its use.
	 */
	WARN_ON_ONCE(cq->backlog_len || !list_empty(&cq->task_works));
	fidfd_area_free(cq->ring, fidfd_cq_ring_size(cq));
	fidfd_area_free(cq->user, sizeof(*cq->user));
	kfree(cq);
}

static const struct fidfd_ioctl fidfd_cq_ioctls[] = {
	FIDFD_IOCTL_NOARG(FIDFD_CQ_ENTER, 0, fidfd_cq_enter),
	FIDFD_IOCTL(FIDFD_WAIT, fidfd_wait, 0, fidfd_cq_wait),
	FIDFD_IOCTL_NOARG(FIDFD_SIGNAL, 0, fidfd_cq_signal),
	{}
};

static const struct fidfd_queue_ops fidfd_cq_ops = {
	.class.kind = FIDFD_KIND_CQ,
	.class.name = "[fidfd-cq]",
	.class.ioctls = fidfd_cq_ioctls,
	.class.poll = fidfd_cq_poll,
	.class.read = fidfd_queue_read,
	.class.mmap = fidfd_cq_mmap,
	.class.show = fidfd_cq_show,
	.class.retire = fidfd_queue_retire,
	.class.hangup = fidfd_queue_hangup,
	.class.free = fidfd_cq_free,
	.pending = fidfd_cq_pending,
	.take = fidfd_cq_take,
	.mark_dead = fidfd_cq_mark_dead,
	.run_task_work = fidfd_cq_waiter_run_task_work,
};

static int fidfd_cq_init(struct fidfd_cq *cq, const struct fidfd_cq_create *cmd)
{
	bool affine = (cmd->flags & FIDFD_CQ_AFFINITY) &&
		      cmd->cpu < nr_cpu_ids &&
		      cpumask_test_cpu(cmd->cpu, cq->queue.obj.domain->cpus);

	INIT_LIST_HEAD(&cq->backlog);
	INIT_LIST_HEAD(&cq->task_works);
	mutex_init(&cq->task_work_lock);
	cq->cpu = affine ? cmd->cpu : -1;
	cq->entries = cmd->entries;
	cq->user = fidfd_area_alloc(sizeof(*cq->user));
	if (!cq->user)
		return -ENOMEM;
	cq->ring = fidfd_area_alloc(fidfd_cq_ring_size(cq));
	if (!cq->ring)
		return -ENOMEM;

	cq->tail = FIDFD_CQ_FIRST_INDEX;
	cq->head = cq->tail;
	cq->error_end = cq->tail;
	cq->user->head = cq->tail;
	cq->ring->tail = cq->tail;
	cq->ring->entries = cq->entries;
	cq->ring->entry_size = sizeof(struct fidfd_cqe);
	return 0;
}

/**
 * fidfd_cq_create() - handle FIDFD_CQ_CREATE
 * @domain: the parent
 * @arg: a struct fidfd_cq_create
 *
 * Context: Process context. May sleep.
 * Return: the new fd, or a negative errno.
 */
long fidfd_cq_create(struct fidfd_obj *domain, void *arg)
{
	const struct fidfd_cq_create *cmd = arg;
	struct fidfd_queue *queue;
	int err;

	if ((cmd->flags & ~FIDFD_CQ_AFFINITY) || (!cmd->flags && cmd->cpu))
		return -EOPNOTSUPP;
	if (!is_power_of_2(cmd->entries) || cmd->entries > FIDFD_MAX_CQ_SIZE)
		return -EINVAL;
	queue = fidfd_queue_alloc(sizeof(struct fidfd_cq), &fidfd_cq_ops,
				  domain);
	if (IS_ERR(queue))
		return PTR_ERR(queue);
	err = fidfd_cq_init(fidfd_to_cq(&queue->obj), cmd);
	return fidfd_queue_publish(queue, err);
}
