/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Tracepoints. Objects go by the ids that fdinfo and "fidfd show" give. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM fidfd

#if !defined(FIDFD_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define FIDFD_TRACE_H

#include <linux/fidfd_netlink.h>
#include <linux/tracepoint.h>

/* clang-format off */

TRACE_DEFINE_ENUM(FIDFD_OP_SEND);
TRACE_DEFINE_ENUM(FIDFD_OP_RECV);
TRACE_DEFINE_ENUM(FIDFD_OP_WRITE);
TRACE_DEFINE_ENUM(FIDFD_OP_READ);
TRACE_DEFINE_ENUM(FIDFD_OP_ATOMIC);
TRACE_DEFINE_ENUM(FIDFD_OP_FETCH_ATOMIC);
TRACE_DEFINE_ENUM(FIDFD_NL_CONNECTED);
TRACE_DEFINE_ENUM(FIDFD_NL_CONNECT_FAILED);
TRACE_DEFINE_ENUM(FIDFD_NL_DISCONNECTED);
TRACE_DEFINE_ENUM(FIDFD_NL_PATH_DOWN);
TRACE_DEFINE_ENUM(FIDFD_NL_FAILOVER);
TRACE_DEFINE_ENUM(FIDFD_HW_COMPLETION);
TRACE_DEFINE_ENUM(FIDFD_HW_ASYNC);
TRACE_DEFINE_ENUM(FIDFD_HW_CM);
TRACE_DEFINE_ENUM(FIDFD_HW_REJECT);

/* The kernel has read a posted operation, which it may still refuse. */
TRACE_EVENT(fidfd_post,
	TP_PROTO(u32 ep, const struct fidfd_op *op),
	TP_ARGS(ep, op),
	TP_STRUCT__entry(
		__field(u32, ep)
		__field(u32, flags)
		__field(u64, context)
		__field(u64, len)
		__field(u64, tag)
		__field(s64, peer)
		__field(u8, opcode)
	),
	TP_fast_assign(
		__entry->ep = ep;
		__entry->flags = op->flags;
		__entry->context = op->context;
		__entry->len = op->buf.len;
		__entry->tag = op->tag;
		__entry->peer = op->peer;
		__entry->opcode = op->opcode;
	),
	TP_printk("ep=%u op=%s context=0x%llx len=%llu tag=0x%llx peer=%lld flags=0x%x",
		  __entry->ep,
		  __print_symbolic(__entry->opcode,
				   { FIDFD_OP_SEND, "send" },
				   { FIDFD_OP_RECV, "recv" },
				   { FIDFD_OP_WRITE, "write" },
				   { FIDFD_OP_READ, "read" },
				   { FIDFD_OP_ATOMIC, "atomic" },
				   { FIDFD_OP_FETCH_ATOMIC, "fetch-atomic" }),
		  __entry->context, __entry->len, __entry->tag, __entry->peer,
		  __entry->flags)
);

DECLARE_EVENT_CLASS(fidfd_message,
	TP_PROTO(u32 ep, u64 context, u64 tag, u64 size, const u8 *ip,
		 __be16 port),
	TP_ARGS(ep, context, tag, size, ip, port),
	TP_STRUCT__entry(
		__field(u32, ep)
		__field(u64, size)
		__field(u64, context)
		__field(u64, tag)
		__array(u8, ip, 16)
		__field(u16, port)
	),
	TP_fast_assign(
		__entry->ep = ep;
		__entry->size = size;
		__entry->context = context;
		__entry->tag = tag;
		memcpy(__entry->ip, ip, sizeof(__entry->ip));
		__entry->port = be16_to_cpu(port);
	),
	TP_printk("ep=%u context=0x%llx size=%llu tag=0x%llx source=[%pI6c]:%u",
		  __entry->ep, __entry->context, __entry->size, __entry->tag,
		  __entry->ip, __entry->port)
);

/* A message has matched a receive. */
DEFINE_EVENT(fidfd_message, fidfd_match,
	TP_PROTO(u32 ep, u64 context, u64 tag, u64 size, const u8 *ip,
		 __be16 port),
	TP_ARGS(ep, context, tag, size, ip, port)
);

/* A message has matched no receive, and is unexpected. It has no context. */
DEFINE_EVENT(fidfd_message, fidfd_unexpected,
	TP_PROTO(u32 ep, u64 context, u64 tag, u64 size, const u8 *ip,
		 __be16 port),
	TP_ARGS(ep, context, tag, size, ip, port)
);

/*
 * An operation has completed. An inject that is sent at once has no such event.
 */
TRACE_EVENT(fidfd_complete,
	TP_PROTO(u32 ep, const struct fidfd_cqe *cqe),
	TP_ARGS(ep, cqe),
	TP_STRUCT__entry(
		__field(u32, ep)
		__field(u32, flags)
		__field(u64, context)
		__field(u64, len)
		__field(u16, error)
	),
	TP_fast_assign(
		__entry->ep = ep;
		__entry->flags = cqe->flags;
		__entry->context = cqe->context;
		__entry->len = fidfd_cqe_len(cqe);
		__entry->error = cqe->error;
	),
	TP_printk("ep=%u context=0x%llx len=%llu flags=0x%x error=%u",
		  __entry->ep, __entry->context, __entry->len, __entry->flags,
		  __entry->error)
);

/* A queue wakes a thread. With no events, the thread is to run task work. */
TRACE_EVENT(fidfd_wake,
	TP_PROTO(u32 queue, __poll_t events),
	TP_ARGS(queue, events),
	TP_STRUCT__entry(
		__field(u32, queue)
		__field(u32, events)
	),
	TP_fast_assign(
		__entry->queue = queue;
		__entry->events = (__force u32)events;
	),
	TP_printk("queue=%u events=0x%x", __entry->queue, __entry->events)
);

TRACE_EVENT(fidfd_connection,
	TP_PROTO(u32 ep, u32 event, const struct fidfd_addr *peer, int err),
	TP_ARGS(ep, event, peer, err),
	TP_STRUCT__entry(
		__field(u32, ep)
		__field(u32, event)
		__array(u8, ip, 16)
		__field(u16, port)
		__field(u16, error)
	),
	TP_fast_assign(
		__entry->ep = ep;
		__entry->event = event;
		memcpy(__entry->ip, peer->ip, sizeof(__entry->ip));
		__entry->port = be16_to_cpu(peer->port);
		__entry->error = -err;
	),
	TP_printk("ep=%u %s peer=[%pI6c]:%u error=%u", __entry->ep,
		  __print_symbolic(__entry->event,
				   { FIDFD_NL_CONNECTED, "connected" },
				   { FIDFD_NL_CONNECT_FAILED, "connect-failed" },
				   { FIDFD_NL_DISCONNECTED, "disconnected" },
				   { FIDFD_NL_PATH_DOWN, "path-down" },
				   { FIDFD_NL_FAILOVER, "failover" }),
		  __entry->ip, __entry->port, __entry->error)
);

/* The endpoint is 0 for a device's own event, and the peer may be all zero. */
TRACE_EVENT(fidfd_hw_error,
	TP_PROTO(u32 device, u32 ep, const struct fidfd_addr *peer,
		 const struct fidfd_hw_error *hw),
	TP_ARGS(device, ep, peer, hw),
	TP_STRUCT__entry(
		__field(u32, device)
		__field(u32, ep)
		__field(u32, detail)
		__array(u8, ip, 16)
		__field(u16, port)
		__field(u8, source)
		__field(u8, code)
	),
	TP_fast_assign(
		__entry->device = device;
		__entry->ep = ep;
		__entry->detail = hw->detail;
		memset(__entry->ip, 0, sizeof(__entry->ip));
		if (peer)
			memcpy(__entry->ip, peer->ip, sizeof(__entry->ip));
		__entry->port = peer ? be16_to_cpu(peer->port) : 0;
		__entry->source = hw->source;
		__entry->code = hw->code;
	),
	TP_printk("device=%u ep=%u peer=[%pI6c]:%u source=%s code=%u detail=0x%x",
		  __entry->device, __entry->ep, __entry->ip, __entry->port,
		  __print_symbolic(__entry->source,
				   { FIDFD_HW_COMPLETION, "completion" },
				   { FIDFD_HW_ASYNC, "async" },
				   { FIDFD_HW_CM, "cm" },
				   { FIDFD_HW_REJECT, "reject" }),
		  __entry->code, __entry->detail)
);

/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH diag
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
