// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Counters. The module counts, and publishes the values in a shared page, so a
 * read needs no system call. Updates and waits are ioctls.
 */
#include "queue.h"

struct fidfd_cntr {
	struct fidfd_queue queue;
	struct fidfd_cntr_page *page;
	uint64_t threshold; /* atomic; a copy of the fd's */
	/*
	 * Atomic. The error count that the program last read, set or got
	 * -FI_EAVAIL for. fi_cntr_wait() compares with this and not with the
	 * current count, so that it reports an error that came just before it
	 * was called.
	 */
	uint64_t known_errors;
};

static struct fidfd_cntr *to_cntr(void *fid)
{
	return fid;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	struct fidfd_cntr_page *page = to_cntr(fid)->page;

	return fidfd_cntr_read(&page->now.value, &page->seen.value);
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	struct fidfd_cntr *cntr = to_cntr(fid);
	uint64_t errors = fidfd_cntr_read(&cntr->page->now.errors,
					  &cntr->page->seen.errors);

	store_relaxed(&cntr->known_errors, errors);
	return errors;
}

static void note_errors(struct fidfd_cntr *cntr)
{
	store_relaxed(&cntr->known_errors,
		      load_relaxed(&cntr->page->now.errors));
}

static int cntr_update(struct fidfd_cntr *cntr, enum fidfd_cntr_op op,
		       uint64_t value)
{
	int ret = fidfd_cmd(cntr->queue.obj.fd, FIDFD_CNTR_UPDATE,
			    fidfd_cntr_update, .op = op, .value = value,
			    .trigger_fd = -1);

	if (ret)
		return ret;
	if (op == FIDFD_CNTR_THRESHOLD)
		store_relaxed(&cntr->threshold, value);
	if (op == FIDFD_CNTR_ADD_ERRORS || op == FIDFD_CNTR_SET_ERRORS)
		note_errors(cntr);
	return 0;
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	return cntr_update(to_cntr(fid), FIDFD_CNTR_ADD, value);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	return cntr_update(to_cntr(fid), FIDFD_CNTR_SET, value);
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
	return cntr_update(to_cntr(fid), FIDFD_CNTR_ADD_ERRORS, value);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	return cntr_update(to_cntr(fid), FIDFD_CNTR_SET_ERRORS, value);
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct fidfd_deadline deadline = { .timeout_ms = timeout };
	struct fidfd_cntr *cntr = to_cntr(fid);
	uint64_t errors = load_relaxed(&cntr->known_errors);
	int ret;

	pthread_testcancel();
	if (load_acquire(&cntr->page->now.value) >= threshold)
		return 0;

	do {
		ret = fidfd_queue_sleep(&cntr->queue, &deadline, threshold,
					errors);
	} while (ret == -EINTR);
	if (ret != -EIO)
		return fidfd_errno(ret);

	note_errors(cntr);
	return -FI_EAVAIL;
}

/* The same test as the fd's poll(). */
static int cntr_trywait(struct fidfd_object *obj)
{
	const struct fidfd_cntr_page *page = to_cntr(obj)->page;
	uint64_t threshold = load_relaxed(&to_cntr(obj)->threshold);
	uint64_t value = load_relaxed(&page->now.value);

	if (threshold ? value >= threshold :
			value != load_relaxed(&page->seen.value))
		return -FI_EAGAIN;
	if (load_relaxed(&page->now.errors) != load_relaxed(&page->seen.errors))
		return -FI_EAGAIN;
	/*
	 * The device is gone. fi_cntr_read() cannot say so, and -FI_EAGAIN
	 * would make the caller spin.
	 */
	return load_relaxed(&page->flags) & FIDFD_RING_DEAD ? -FI_ENODEV : 0;
}

static int cntr_control(struct fidfd_object *obj, int command, void *arg)
{
	if (command != FI_FIDFD_CNTR_THRESHOLD)
		return fidfd_queue_control(obj, command, arg);
	if (!arg)
		return -FI_EINVAL;
	return cntr_update(to_cntr(obj), FIDFD_CNTR_THRESHOLD,
			   *(uint64_t *)arg);
}

static const struct fidfd_class cntr_class = {
	.control = cntr_control,
	.release = fidfd_queue_release,
	.trywait = cntr_trywait,
};

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(struct fi_ops_cntr),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

/**
 * fidfd_cntr_open() - fi_cntr_open()
 * @domain: the domain
 * @attr: its attributes, or NULL
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes the wait set's lock, with FI_WAIT_SET.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr,
		    struct fid_cntr **fid, void *context)
{
	static const struct fi_cntr_attr defaults;
	const struct fi_cntr_attr *wanted = attr ?: &defaults;
	struct fidfd_cntr *cntr;
	int ret;

	if (wanted->events != FI_CNTR_EVENTS_COMP || wanted->flags ||
	    fidfd_queue_check(wanted->wait_obj, wanted->wait_set))
		return -FI_EINVAL;

	cntr = fidfd_object_alloc(sizeof(*cntr), &cntr_class, FI_CLASS_CNTR,
				  to_object(domain), context);
	if (!cntr)
		return -FI_ENOMEM;

	cntr->queue.obj.cntr.ops = &cntr_ops;
	ret = fidfd_queue_create(&cntr->queue, FIDFD_CNTR_CREATE, NULL,
				 FIDFD_MMAP_USER);
	cntr->page = cntr->queue.obj.map;
	if (!ret)
		ret = fidfd_queue_start(&cntr->queue, wanted->wait_obj,
					wanted->wait_set);
	return fidfd_object_finish(&cntr->queue.obj, ret, fid);
}
