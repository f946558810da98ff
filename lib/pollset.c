// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Poll sets, and the calls on the module's sets that wait sets (waitset.c) use
 * as well.
 */
#include "queue.h"

#define READY_ON_STACK 64
#define READY_AT_ONCE 65536

/**
 * fidfd_set_change() - add a member to the module's set, or remove it
 * @set: the set
 * @request: FIDFD_SET_ADD or FIDFD_SET_DEL
 * @member: the queue
 *
 * Context: Takes no lock.
 * Return: 0, or the kernel's own errno, negated.
 */
int fidfd_set_change(struct fidfd_object *set, unsigned long request,
		     struct fidfd_object *member)
{
	/*
	 * The program's context, since our object may be freed during a report.
	 */

	return FIDFD_CALL(set->fd, request, fidfd_set_member, .fd = member->fd,
			  .context = (uintptr_t)member->fid.context);
}

/**
 * fidfd_set_read() - report the ready members of a set, without blocking
 * @set: the set
 * @count: the most to report
 * @report: called for each, with @to and its position
 * @to: the program's array
 *
 * Context: Takes no lock.
 * Return: how many, or a negative libfabric errno.
 */
int fidfd_set_read(struct fidfd_object *set, int count,
		   void (*report)(void *to, int i, const struct fidfd_ready *),
		   void *to)
{
	const struct fidfd_set_page *page = set->map;
	struct fidfd_ready few[READY_ON_STACK], *ready = few;
	int ret;

	if (count < 0)
		return -FI_EINVAL;
	if (!count || !load_acquire(&page->busy))
		return 0;

	/* One call, since a second could report a member again. */
	count = MIN(count, READY_AT_ONCE);
	if (count > READY_ON_STACK)
		ready = malloc(count * sizeof(*ready));
	if (!ready)
		return -FI_ENOMEM;

	ret = fidfd_cmd(set->fd, FIDFD_SET_READ, fidfd_set_read, .count = count,
			.ready = (uintptr_t)ready);
	for (int i = 0; i < ret; i++)
		report(to, i, &ready[i]);
	if (ready != few)
		free(ready);
	return ret;
}

static void report_context(void *to, int i, const struct fidfd_ready *ready)
{
	void **contexts = to;

	contexts[i] = fidfd_pointer(ready->context);
}

static int pollset_poll(struct fid_poll *set, void **contexts, int count)
{
	return fidfd_set_read(to_object(set), count, report_context, contexts);
}

static int pollset_change(struct fid_poll *set, unsigned long request,
			  struct fid *fid, uint64_t flags)
{
	struct fidfd_object *member =
		fidfd_object_of(fid, FI_CLASS_CQ) ?:
			fidfd_object_of(fid, FI_CLASS_CNTR);
	int ret;

	if (!member)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;

	ret = fidfd_set_change(to_object(set), request, member);
	/* The set is then as the caller wants it. */
	return ret == -EEXIST || ret == -ENOENT ? 0 : fidfd_errno(ret);
}

static int pollset_add(struct fid_poll *set, struct fid *fid, uint64_t flags)
{
	return pollset_change(set, FIDFD_SET_ADD, fid, flags);
}

static int pollset_del(struct fid_poll *set, struct fid *fid, uint64_t flags)
{
	return pollset_change(set, FIDFD_SET_DEL, fid, flags);
}

static const struct fidfd_class pollset_class = {};

static struct fi_ops_poll pollset_ops = {
	.size = sizeof(struct fi_ops_poll),
	.poll = pollset_poll,
	.poll_add = pollset_add,
	.poll_del = pollset_del,
};

/**
 * fidfd_pollset_open() - fi_poll_open()
 * @domain: the domain
 * @attr: its attributes, or NULL
 * @fid: set to the new object
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_pollset_open(struct fid_domain *domain, struct fi_poll_attr *attr,
		       struct fid_poll **fid)
{
	struct fidfd_queue *set;

	if (attr && attr->flags)
		return -FI_EINVAL;

	set = fidfd_object_alloc(sizeof(*set), &pollset_class, FI_CLASS_POLL,
				 to_object(domain), NULL);
	if (!set)
		return -FI_ENOMEM;

	set->obj.poll.ops = &pollset_ops;
	return fidfd_object_finish(&set->obj,
				   fidfd_queue_create(set, FIDFD_POLLSET_CREATE,
						      NULL, FIDFD_MMAP_KERNEL),
				   fid);
}
