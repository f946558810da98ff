// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Event queues. The module holds the events; this file reads and writes them by
 * ioctl, and converts them. A shared page says whether any is pending, so an
 * empty read needs no system call. The wait objects are in queue.c.
 */
#include "endpoint.h"
#include "queue.h"

union event_buffer {
	struct fidfd_event event;
	uint8_t bytes[sizeof(struct fidfd_event) + FIDFD_MAX_EVENT_DATA];
};

struct fidfd_eq {
	struct fidfd_queue queue;
	const struct fidfd_eq_page *page;
	/*
	 * Makes peeking at an event and removing it one step; guards err_data.
	 */
	pthread_mutex_t lock;
	union {
		uint8_t bytes[FIDFD_MAX_LONG_CM_DATA];
		struct fi_fidfd_hw_error hw;
	} err_data;
};

static struct fidfd_eq *to_eq(void *fid)
{
	return fid;
}

static bool eq_is_idle(const struct fidfd_eq *eq)
{
	return !load_acquire(&eq->page->pending) &&
	       !(load_relaxed(&eq->page->flags) & FIDFD_RING_DEAD);
}

/* Returns 0, or the kernel's own errno. */
static int eq_io(struct fidfd_object *eq, unsigned long request,
		 struct fidfd_event *event, size_t data_len, uint32_t flags)
{
	int ret = FIDFD_CALL(eq->fd, request, fidfd_eq_io, .flags = flags,
			     .event = (uintptr_t)event,
			     .len = sizeof(*event) + data_len);

	return MIN(ret, 0);
}

static int eq_fetch(struct fidfd_eq *eq, union event_buffer *buffer,
		    uint32_t flags)
{
	return eq_io(&eq->queue.obj, FIDFD_EQ_READ, &buffer->event,
		     FIDFD_MAX_EVENT_DATA, flags);
}

/* The smallest buffer that takes @event. Connection data is cut to fit. */
static size_t least_size(const struct fidfd_event *event)
{
	switch (event->type) {
	case FIDFD_EVENT_USER:
		return event->len;
	case FIDFD_EVENT_AV_COMPLETE:
	case FIDFD_EVENT_MR_COMPLETE:
		return sizeof(struct fi_eq_entry);
	default:
		return sizeof(struct fi_eq_cm_entry);
	}
}

/* Returns the length of the cause of a shutdown, which is 0 unless it fits whole. */
static size_t copy_cause(const struct fidfd_event *event, void *buf, size_t len)
{
	struct fi_fidfd_shutdown cause = { .error = fidfd_errno(event->value) };

	if (len < sizeof(cause) || !event->value ||
	    (event->value == ECONNRESET && !event->hw.source))
		return 0;
	fidfd_hw_export(event->hw, &cause.hw);
	memcpy(buf, &cause, sizeof(cause));
	return sizeof(cause);
}

static ssize_t copy_cm_entry(const struct fidfd_event *event, void *buf,
			     size_t len)
{
	struct fi_eq_cm_entry entry = { .fid = fidfd_pointer(event->source) };
	size_t data_len = MIN(event->len, len - sizeof(entry));

	if (event->type == FIDFD_EVENT_CONNREQ ||
	    event->type == FIDFD_EVENT_VERBS_CONNREQ) {
		int ret = fidfd_pep_describe_request(event, &entry.info);

		if (ret)
			return ret;
	}
	memcpy(buf, &entry, sizeof(entry));
	memcpy(buf + sizeof(entry), event->data, data_len);
	if (event->type == FIDFD_EVENT_SHUTDOWN)
		data_len = copy_cause(event, buf + sizeof(entry),
				      len - sizeof(entry));
	return sizeof(entry) + data_len;
}

static ssize_t copy_entry(const struct fidfd_event *event, void *buf)
{
	struct fi_eq_entry entry = {
		.fid = fidfd_pointer(event->source),
		.context = fidfd_pointer(event->context),
		.data = event->value,
	};

	memcpy(buf, &entry, sizeof(entry));
	return sizeof(entry);
}

static ssize_t copy_event(const struct fidfd_event *event, uint32_t *type,
			  void *buf, size_t len)
{
	static const uint32_t types[] = {
		[FIDFD_EVENT_CONNREQ] = FI_CONNREQ,
		[FIDFD_EVENT_CONNECTED] = FI_CONNECTED,
		[FIDFD_EVENT_SHUTDOWN] = FI_SHUTDOWN,
		[FIDFD_EVENT_AV_COMPLETE] = FI_AV_COMPLETE,
		[FIDFD_EVENT_MR_COMPLETE] = FI_MR_COMPLETE,
		[FIDFD_EVENT_VERBS_CONNREQ] = FI_CONNREQ,
	};

	if (len < least_size(event))
		return -FI_ETOOSMALL;

	if (event->type == FIDFD_EVENT_USER ||
	    event->type >= ARRAY_SIZE(types)) {
		*type = event->value;
		if (event->len)
			memcpy(buf, event->data, event->len);
		return event->len;
	}
	*type = types[event->type];
	if (*type == FI_AV_COMPLETE || *type == FI_MR_COMPLETE)
		return copy_entry(event, buf);
	return copy_cm_entry(event, buf, len);
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *buf,
		       size_t len, uint64_t flags)
{
	struct fidfd_eq *eq = to_eq(fid);
	union event_buffer buffer;
	int ret;

	if (eq_is_idle(eq))
		return -FI_EAGAIN;

	/* An event that does not fit must stay in the queue. */
	fidfd_object_lock(&eq->queue.obj, &eq->lock);
	ret = eq_fetch(eq, &buffer, FIDFD_EQ_NO_ERROR | FIDFD_EQ_PEEK);
	if (!ret && !(flags & FI_PEEK) && len >= least_size(&buffer.event))
		ret = eq_fetch(eq, &buffer, FIDFD_EQ_NO_ERROR);
	fidfd_object_unlock(&eq->queue.obj, &eq->lock);

	if (ret)
		return ret == -ENOMSG ? -FI_EAVAIL : fidfd_errno(ret);
	return copy_event(&buffer.event, type, buf, len);
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *type, void *buf,
			size_t len, int timeout, uint64_t flags)
{
	struct fidfd_deadline deadline = { .timeout_ms = timeout };
	ssize_t ret;

	pthread_testcancel();
	do {
		ret = eq_read(fid, type, buf, len, flags);
		if (ret != -FI_EAGAIN)
			return ret;
		ret = fidfd_queue_sleep(to_queue(fid), &deadline, 0, 0);
	} while (!ret);
	return ret == -ETIMEDOUT || ret == -EINTR ? -FI_EAGAIN :
						    fidfd_errno(ret);
}

static void copy_error(struct fidfd_eq *eq, const struct fidfd_event *event,
		       struct fi_eq_err_entry *entry)
{
	size_t len = MIN(event->len, sizeof(eq->err_data));
	bool hw_data = false;

	entry->fid = fidfd_pointer(event->source);
	entry->context = fidfd_pointer(event->context);
	entry->data = event->value;
	entry->err = event->error;
	entry->prov_errno = event->error;
	if (event->type == FIDFD_EVENT_CONNREQ ||
	    event->type == FIDFD_EVENT_CONNECTED)
		entry->context = entry->fid->context;

	if (event->type == FIDFD_EVENT_CONNECTED && event->hw.source) {
		entry->prov_errno =
			fidfd_hw_export(event->hw, &eq->err_data.hw);
		hw_data = event->hw.source != FIDFD_HW_REJECT;
	}
	/* The err_data of a rejection is what the peer has sent with it. */
	if (hw_data)
		len = sizeof(eq->err_data.hw);
	else
		memcpy(eq->err_data.bytes, event->data, len);
	fidfd_err_data(fidfd_object_api(&eq->queue.obj), &entry->err_data,
		       &entry->err_data_size, &eq->err_data, len);
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *entry,
			  uint64_t flags)
{
	uint32_t peek = fidfd_flag(flags, FI_PEEK, FIDFD_EQ_PEEK);
	struct fidfd_eq *eq = to_eq(fid);
	union event_buffer buffer;
	int ret;

	fidfd_object_lock(&eq->queue.obj, &eq->lock);
	ret = eq_fetch(eq, &buffer, FIDFD_EQ_ONLY_ERROR | peek);
	if (!ret)
		copy_error(eq, &buffer.event, entry);
	fidfd_object_unlock(&eq->queue.obj, &eq->lock);

	if (ret)
		return ret == -ENOMSG ? -FI_EAGAIN : fidfd_errno(ret);
	return sizeof(*entry);
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *buf,
			size_t len, uint64_t flags)
{
	union event_buffer buffer;
	int ret;

	if (len > FIDFD_MAX_EVENT_DATA)
		return -FI_EMSGSIZE;
	if (len && !buf)
		return -FI_EINVAL;

	buffer.event = (struct fidfd_event){
		.type = FIDFD_EVENT_USER,
		.value = type,
		.len = len,
	};
	if (len)
		memcpy(buffer.event.data, buf, len);
	ret = eq_io(to_object(fid), FIDFD_EQ_WRITE, &buffer.event, len, 0);
	return ret ? fidfd_errno(ret) : (ssize_t)len;
}

/**
 * fidfd_eq_report() - queue the event for an insertion or a registration
 * @eq: the EQ
 * @type: FIDFD_EVENT_AV_COMPLETE or FIDFD_EVENT_MR_COMPLETE
 * @source: the address vector or the region
 * @context: that of the program's call
 * @value: the entry's data field
 * @error: 0, or a positive errno
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_eq_report(struct fidfd_object *eq, enum fidfd_event_type type,
		    struct fidfd_object *source, void *context, uint64_t value,
		    int error)
{
	struct fidfd_event event = {
		.type = type,
		.error = error,
		.source = (uintptr_t)source,
		.context = (uintptr_t)context,
		.value = value,
	};

	return fidfd_errno(eq_io(eq, FIDFD_EQ_WRITE, &event, 0, 0));
}

static const char *eq_strerror(struct fid_eq *fid, int prov_errno,
			       const void *err_data, char *buf, size_t len)
{
	return fidfd_strerror(prov_errno, err_data, buf, len);
}

static int eq_trywait(struct fidfd_object *obj)
{
	return eq_is_idle(to_eq(obj)) ? 0 : -FI_EAGAIN;
}

static void eq_release(struct fidfd_object *obj)
{
	fidfd_queue_release(obj);
	pthread_mutex_destroy(&to_eq(obj)->lock);
}

static const struct fidfd_class eq_class = {
	.control = fidfd_queue_control,
	.release = eq_release,
	.trywait = eq_trywait,
};

static struct fi_ops_eq eq_ops = {
	.size = sizeof(struct fi_ops_eq),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

static int eq_init(struct fidfd_eq *eq, const struct fi_eq_attr *attr)
{
	struct fidfd_queue *queue = &eq->queue;
	/* The module has one bound for both kinds of queue. */
	size_t most = fidfd_object_fabric(&queue->obj)->query.out_max_cq_size;
	struct fidfd_eq_create cmd = {
		.size = sizeof(cmd),
		.flags =
			FIDFD_EQ_WRITABLE, /* few providers insist on FI_WRITE */
		.entries = MIN(attr->size, most),
	};
	int ret = fidfd_queue_create(queue, FIDFD_EQ_CREATE, &cmd,
				     FIDFD_MMAP_KERNEL);

	eq->page = queue->obj.map;
	return ret ?: fidfd_queue_start(queue, attr->wait_obj, attr->wait_set);
}

/**
 * fidfd_eq_open() - fi_eq_open()
 * @fabric: the fabric
 * @attr: its attributes, or NULL
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes the wait set's lock, with FI_WAIT_SET.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr,
		  struct fid_eq **fid, void *context)
{
	struct fi_eq_attr defaults = { .wait_obj = FI_WAIT_UNSPEC };
	struct fidfd_eq *eq;

	attr = attr ?: &defaults;
	if (attr->flags & ~(FI_WRITE | FI_AFFINITY) ||
	    fidfd_queue_check(attr->wait_obj, attr->wait_set))
		return -FI_EINVAL;

	eq = fidfd_object_alloc(sizeof(*eq), &eq_class, FI_CLASS_EQ,
				to_object(fabric), context);
	if (!eq)
		return -FI_ENOMEM;

	eq->queue.obj.eq.ops = &eq_ops;
	pthread_mutex_init(&eq->lock, NULL);
	return fidfd_object_finish(&eq->queue.obj, eq_init(eq, attr), fid);
}
