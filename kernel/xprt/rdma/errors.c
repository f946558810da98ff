// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Hardware errors: what a device or rdma_cm says about a failure. A flush, a
 * disconnect and a refusal say nothing, and are left out. Reports come from
 * several contexts in any order, so each is only recorded, and the best is
 * chosen once the QP is gone.
 */
#include <rdma/ib_cm.h>

#include "core/addr.h"
#include "diag/trace.h"
#include "xprt/rdma/device.h"
#include "xprt/rdma/errors.h"
#include "xprt/rdma/quarantine.h"
#include "xprt/xprt.h"

static struct fidfd_hw_error fidfd_hw(enum fidfd_hw_source source, u32 code,
				      u32 detail)
{
	return (struct fidfd_hw_error){ .source = source,
					.code = min_t(u32, code, U8_MAX),
					.detail = detail };
}

/**
 * fidfd_hw_note_wc() - record a failed completion, unless it is a flush
 * @errors: its QP's
 * @wc: the completion
 *
 * Context: Needs the progress lock.
 */
void fidfd_hw_note_wc(struct fidfd_hw_errors *errors, const struct ib_wc *wc)
{
	if (wc->status != IB_WC_WR_FLUSH_ERR && !errors->completion.source)
		errors->completion = fidfd_hw(FIDFD_HW_COMPLETION, wc->status,
					      wc->vendor_err);
}

/**
 * fidfd_hw_note_async() - record an event of a QP or of its CQ, if it is an error
 * @errors: the QP's
 * @event: the event
 *
 * Context: Any context.
 * Return: true if the QP has failed.
 */
bool fidfd_hw_note_async(struct fidfd_hw_errors *errors,
			 const struct ib_event *event)
{
	switch (event->event) {
	case IB_EVENT_CQ_ERR:
		break;
	case IB_EVENT_QP_FATAL:
	case IB_EVENT_QP_REQ_ERR:
	case IB_EVENT_QP_ACCESS_ERR:
		if (READ_ONCE(errors->async.source))
			return true;
		break;
	default:
		return false;
	}
	WRITE_ONCE(errors->async.code, event->event);
	WRITE_ONCE(errors->async.source, FIDFD_HW_ASYNC);
	return true;
}

/*
 * True if nobody listens, the listener has refused, or the peer has given up its
 * own request. iWARP knows no other reasons, and gives these as an errno.
 */
static bool fidfd_reject_is_orderly(int reason)
{
	return reason <= 0 || reason == IB_CM_REJ_INVALID_SERVICE_ID ||
	       reason == IB_CM_REJ_CONSUMER_DEFINED ||
	       reason == IB_CM_REJ_TIMEOUT;
}

/**
 * fidfd_hw_note_cm() - record an event of rdma_cm, if it is an error
 * @errors: those of the path or lookup
 * @id: its cm id
 * @event: the event
 *
 * Context: The cm's handler.
 */
void fidfd_hw_note_cm(struct fidfd_hw_errors *errors,
		      const struct rdma_cm_id *id,
		      const struct rdma_cm_event *event)
{
	if (errors->cm.source)
		return;
	errors->port = id->port_num;
	switch (event->event) {
	case RDMA_CM_EVENT_REJECTED:
		if (!fidfd_reject_is_orderly(event->status))
			errors->cm = fidfd_hw(FIDFD_HW_REJECT, event->status,
					      event->status);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_UNREACHABLE:
		/* A positive status is the refusal of a datagram lookup. */
		if (event->status <= 0)
			errors->cm = fidfd_hw(FIDFD_HW_CM, event->event,
					      -event->status);
		break;
	default:
		break;
	}
}

static int fidfd_wc_errno(enum ib_wc_status status)
{
	switch (status) {
	case IB_WC_RETRY_EXC_ERR:
	case IB_WC_RESP_TIMEOUT_ERR:
		return -ETIMEDOUT;
	case IB_WC_LOC_LEN_ERR:
	case IB_WC_REM_INV_REQ_ERR:
	case IB_WC_RNR_RETRY_EXC_ERR:
		return -EPROTO;
	/* Besides a flush, these two are how siw reports a broken socket. */
	case IB_WC_WR_FLUSH_ERR:
	case IB_WC_LOC_QP_OP_ERR:
	case IB_WC_GENERAL_ERR:
		return -ECONNRESET;
	default:
		return -EIO;
	}
}

/**
 * fidfd_path_wc_failed() - give a path the error of a failed completion
 * @path: the path, which the caller fails once its CQ is empty
 * @wc: the completion
 *
 * Context: Needs the progress lock.
 */
void fidfd_path_wc_failed(struct fidfd_path *path, const struct ib_wc *wc)
{
	fidfd_hw_note_wc(&path->hw, wc);
	/* A flush (-ECONNRESET) follows from another error; prefer that. */
	if (!path->error || path->error == -ECONNRESET)
		path->error = fidfd_wc_errno(wc->status);
}

/**
 * fidfd_path_async_event() - the event handler of a path's QP
 * @event: the event
 * @context: unused; the context of the QP must be the struct fidfd_path
 *
 * It only records the event. A QP that fails flushes its receives, which fails
 * the path.
 *
 * Context: Any context.
 */
void fidfd_path_async_event(struct ib_event *event, void *context)
{
	struct fidfd_path *path;

	rcu_read_lock();
	path = fidfd_event_context(event);
	if (path)
		fidfd_hw_note_async(&path->hw, event);
	rcu_read_unlock();
}

/**
 * fidfd_hw_explain() - choose the hardware error that best explains a failure
 * @xprt: an open transport context that has a device
 * @errors: what was recorded; no handler writes it any more
 * @err: the negative errno of the failure
 *
 * Context: Any context.
 * Return: the error, or all zero.
 */
struct fidfd_hw_error fidfd_hw_explain(const struct fidfd_xprt *xprt,
				       const struct fidfd_hw_errors *errors,
				       int err)
{
	struct fidfd_hw_error outage =
		fidfd_device_outage(xprt->attachment, errors->port);

	switch (err) {
	case -ECONNRESET:
	case -ETIMEDOUT:
	case -EHOSTUNREACH:
	case -ENETDOWN:
		/* To a QP, an outage at our end looks like a lost peer. */
		if (outage.source)
			return outage;
		break;
	case -ECONNREFUSED:
	case -EPROTO:
	case -EIO:
		break;
	default:
		/* We have ended it ourselves, for another reason. */
		return (struct fidfd_hw_error){};
	}
	if (errors->completion.source)
		return errors->completion;
	return errors->async.source ? errors->async : errors->cm;
}

/**
 * fidfd_path_explain() - find the hardware error behind a path's failure
 * @path: a path of any transport, in its ->down()
 *
 * If @path->error only says that the QP was flushed, and an event has told of a
 * fault, it becomes -EIO.
 *
 * Context: Needs the progress lock.
 * Return: the error, or all zero.
 */
struct fidfd_hw_error fidfd_path_explain(struct fidfd_path *path)
{
	struct fidfd_hw_error hw = {};

	if (path->xprt->attachment)
		hw = fidfd_hw_explain(path->xprt, &path->hw, path->error);
	if (path->error == -ECONNRESET && hw.source == FIDFD_HW_ASYNC &&
	    (hw.code == IB_EVENT_QP_ACCESS_ERR ||
	     hw.code == IB_EVENT_DEVICE_FATAL))
		path->error = -EIO;
	return hw;
}

/**
 * fidfd_path_port_is_down() - check for an event that keeps a path from working
 * @path: a path of any transport
 *
 * Context: Needs the progress lock.
 * Return: true if its port is down, or its device has failed.
 */
bool fidfd_path_port_is_down(const struct fidfd_path *path)
{
	const struct fidfd_attachment *att = path->xprt->attachment;

	return att && fidfd_device_outage(att, READ_ONCE(path->hw.port)).source;
}

/**
 * fidfd_hw_is_fatal() - check whether an error is the failure of a whole device
 * @hw: the error
 *
 * Context: Any context.
 * Return: true if so. It may have acknowledged bytes that it never wrote.
 */
bool fidfd_hw_is_fatal(struct fidfd_hw_error hw)
{
	return hw.source == FIDFD_HW_ASYNC && hw.code == IB_EVENT_DEVICE_FATAL;
}

/**
 * fidfd_hw_is_bad_key() - check whether a device has refused a READ or a WRITE
 * @hw: the error, as either side has seen it
 *
 * Context: Any context.
 * Return: true if so.
 */
bool fidfd_hw_is_bad_key(struct fidfd_hw_error hw)
{
	if (hw.source == FIDFD_HW_COMPLETION)
		return hw.code == IB_WC_REM_ACCESS_ERR;
	return hw.source == FIDFD_HW_ASYNC && hw.code == IB_EVENT_QP_ACCESS_ERR;
}

/**
 * fidfd_hw_report() - trace an endpoint's hardware error, and log it
 * @xprt: the open transport context that has met it
 * @ep: the endpoint
 * @peer: the other end, or NULL for an error of a datagram queue
 * @hw: an error that is not zero
 *
 * Peers and users can cause these at will, so the log is rate limited.
 *
 * Context: Needs the progress lock.
 */
void fidfd_hw_report(const struct fidfd_xprt *xprt, const struct fidfd_obj *ep,
		     const struct fidfd_addr *peer, struct fidfd_hw_error hw)
{
	struct ib_device *ibdev = fidfd_attachment_ibdev(xprt->attachment);
	pid_t pid = pid_nr(fidfd_owner_pid(ep));
	struct sockaddr_storage sa;
	char text[FIDFD_HW_TEXT];

	trace_fidfd_hw_error(ibdev->index, ep->id, peer, &hw);
	fidfd_hw_describe(hw, text);
	if (!peer) {
		fidfd_device_log(xprt->attachment, "endpoint %u of pid %d: %s",
				 ep->id, pid, text);
		return;
	}
	fidfd_addr_to_sockaddr(peer, &sa);
	fidfd_device_log(xprt->attachment,
			 "endpoint %u of pid %d, peer %pISpc: %s", ep->id, pid,
			 &sa, text);
}
