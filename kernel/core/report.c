// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The report writer. An object describes itself once, with fidfd_show() and its
 * relatives, and the result is either lines of fdinfo or a netlink message.
 * Nothing here sleeps. What does not fit into a message sets r->full, so
 * callers check only at its end.
 */
#include <linux/cred.h>
#include <linux/ctype.h>
#include <net/genetlink.h>

#include "core/addr.h"
#include "core/domain.h"
#include "core/report.h"

/* Writes PINNED_BYTES as "fidfd-pinned-bytes:". */
static void fidfd_seq_key(struct seq_file *seq, const char *name)
{
	seq_puts(seq, "fidfd-");
	for (; *name; name++)
		seq_putc(seq, *name == '_' ? '-' : tolower(*name));
	seq_puts(seq, ":\t");
}

/**
 * __fidfd_show() - report a number; use fidfd_show()
 * @r: the report
 * @attr: the netlink attribute
 * @name: its name, for fdinfo
 * @value: the number
 *
 * Context: Any context.
 */
void __fidfd_show(struct fidfd_report *r, int attr, const char *name, u64 value)
{
	if (r->seq) {
		fidfd_seq_key(r->seq, name);
		seq_printf(r->seq, "%llu\n", value);
	} else if (nla_put_u64_64bit(r->skb, attr, value, FIDFD_A_PAD)) {
		r->full = true;
	}
}

/**
 * __fidfd_show_addr() - report an address; use fidfd_show_addr()
 * @r: the report
 * @attr: the netlink attribute
 * @name: its name, for fdinfo
 * @addr: the address; left out if it has no port
 *
 * Context: Any context.
 */
void __fidfd_show_addr(struct fidfd_report *r, int attr, const char *name,
		       const struct fidfd_addr *addr)
{
	struct sockaddr_storage sa;

	if (!memchr_inv(addr, 0, sizeof(*addr)))
		return;
	if (r->seq) {
		fidfd_addr_to_sockaddr(addr, &sa);
		fidfd_seq_key(r->seq, name);
		seq_printf(r->seq, "%pISpc\n", &sa);
	} else if (nla_put(r->skb, attr, sizeof(*addr), addr)) {
		r->full = true;
	}
}

/**
 * fidfd_show_path() - report a path, in a nest
 * @r: the report
 * @path: where it leads
 * @state: and how it is
 *
 * Context: Any context.
 */
void fidfd_show_path(struct fidfd_report *r,
		     const struct fidfd_path_report *path,
		     enum fidfd_nl_state state)
{
	struct nlattr *nest = fidfd_nest_begin(r, FIDFD_A_PATH);

	if (!nest)
		return;
	if (path->device != FIDFD_DEVICE_NONE)
		fidfd_show(r, DEVICE, path->device);
	fidfd_show_addr(r, LOCAL, &path->local);
	fidfd_show_addr(r, PEER, &path->peer);
	fidfd_show(r, STATE, state);
	fidfd_nest_end(r, nest);
}

/**
 * fidfd_show_name() - report a string
 * @r: a report for netlink
 * @attr: the netlink attribute
 * @name: the string; left out if it is empty
 *
 * Context: Any context.
 */
void fidfd_show_name(struct fidfd_report *r, int attr, const char *name)
{
	if (*name && nla_put_string(r->skb, attr, name))
		r->full = true;
}

/**
 * fidfd_show_age() - report how long ago something began, in milliseconds
 * @r: the report
 * @since: when, in jiffies
 *
 * Context: Any context.
 */
void fidfd_show_age(struct fidfd_report *r, unsigned long since)
{
	fidfd_show(r, AGE_MS, jiffies64_to_msecs(jiffies - since));
}

/**
 * fidfd_show_thread() - report a thread's id, in the reader's pid namespace
 * @r: a report for netlink
 * @task: the thread
 *
 * Context: Any context.
 */
void fidfd_show_thread(struct fidfd_report *r, struct task_struct *task)
{
	fidfd_show(r, TID, task_pid_nr_ns(task, r->pid_ns));
}

/**
 * fidfd_show_identity() - report an object's id, owner and device
 * @r: a report for netlink
 * @obj: the object
 *
 * Context: Process context. May take the task lock of the owner.
 */
void fidfd_show_identity(struct fidfd_report *r, const struct fidfd_obj *obj)
{
	u32 device = obj->domain ? fidfd_domain_device(obj->domain) :
				   FIDFD_DEVICE_NONE;
	struct pid *pid = fidfd_owner_pid(obj);
	char comm[TASK_COMM_LEN] = "";
	struct task_struct *task;

	rcu_read_lock();
	task = pid_task(pid, PIDTYPE_TGID);
	if (task)
		get_task_comm(comm, task);
	rcu_read_unlock();

	fidfd_show(r, ID, obj->id);
	fidfd_show(r, PID, pid_nr_ns(pid, r->pid_ns));
	fidfd_show(r, UID, from_kuid_munged(r->user_ns, fidfd_owner_uid(obj)));
	fidfd_show_name(r, FIDFD_A_COMMAND, comm);
	if (device != FIDFD_DEVICE_NONE)
		fidfd_show(r, DEVICE, device);
}

/**
 * fidfd_nest_begin() - open a nested attribute
 * @r: the report
 * @attr: the netlink attribute
 *
 * Context: Any context.
 * Return: the nest; or NULL, for fdinfo or if the message is full, and then the
 * caller leaves out the contents and fidfd_nest_end().
 */
struct nlattr *fidfd_nest_begin(struct fidfd_report *r, int attr)
{
	struct nlattr *nest;

	if (r->seq)
		return NULL;
	nest = nla_nest_start(r->skb, attr);
	r->full |= !nest;
	return nest;
}

/**
 * fidfd_nest_end() - close a nested attribute
 * @r: the report
 * @nest: from fidfd_nest_begin()
 *
 * Context: Any context.
 */
void fidfd_nest_end(struct fidfd_report *r, struct nlattr *nest)
{
	nla_nest_end(r->skb, nest);
}

/**
 * fidfd_message_begin() - open a netlink message
 * @r: the report
 * @kind: what it describes
 *
 * Context: Any context.
 */
void fidfd_message_begin(struct fidfd_report *r, enum fidfd_nl_kind kind)
{
	struct netlink_callback *cb = r->cb;

	r->start = skb_tail_pointer(r->skb);
	if (cb)
		r->head = genlmsg_put(r->skb, NETLINK_CB(cb->skb).portid,
				      cb->nlh->nlmsg_seq, r->family,
				      NLM_F_MULTI, r->cmd);
	else
		r->head = genlmsg_put(r->skb, 0, 0, r->family, 0, r->cmd);
	r->full |= !r->head;
	fidfd_show(r, KIND, kind);
}

/**
 * fidfd_message_end() - close the open netlink message
 * @r: the report
 *
 * Context: Any context.
 * Return: false if the message did not fit, and has been removed.
 */
bool fidfd_message_end(struct fidfd_report *r)
{
	if (r->full)
		nlmsg_trim(r->skb, r->start);
	else
		genlmsg_end(r->skb, r->head);
	return !r->full;
}

/**
 * fidfd_part_begin() - open the message for one part of an object
 * @r: the report
 * @obj: the object
 * @kind: the kind of part
 *
 * For a class's ->show_parts(), which goes through the parts by rising key,
 * starting at r->next_part.
 *
 * Context: As for fidfd_show_identity().
 */
void fidfd_part_begin(struct fidfd_report *r, struct fidfd_obj *obj,
		      enum fidfd_nl_kind kind)
{
	fidfd_message_begin(r, kind);
	fidfd_show_identity(r, obj);
}

/**
 * fidfd_part_end() - close the message for a part
 * @r: the report
 * @key: the part's key; a later call of the dump resumes after it
 *
 * Context: Any context.
 * Return: false if the part did not fit, and the walk must stop.
 */
bool fidfd_part_end(struct fidfd_report *r, u64 key)
{
	if (!fidfd_message_end(r))
		return false;
	r->next_part = key + 1;
	return true;
}
