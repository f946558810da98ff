// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/ctype.h>

#include "diag/internal.h"
#include "core/addr.h"

static void fidfd_seq_key(struct seq_file *seq, const char *name)
{
	seq_puts(seq, "fidfd-");
	for (; *name; name++)
		seq_putc(seq, *name == '_' ? '-' : tolower(*name));
	seq_puts(seq, ":\t");
}

void __fidfd_show(struct fidfd_report *r, int attr, const char *name, u64 value)
{
	if (r->seq) {
		fidfd_seq_key(r->seq, name);
		seq_printf(r->seq, "%llu\n", value);
	} else if (nla_put_u64_64bit(r->skb, attr, value, FIDFD_A_PAD)) {
		r->full = true;
	}
}

void __fidfd_show_addr(struct fidfd_report *r, int attr, const char *name,
		       const struct fidfd_addr *addr)
{
	struct sockaddr_storage sa;

	if (!addr->port)
		return;
	if (r->seq) {
		fidfd_addr_to_sockaddr(addr, &sa);
		fidfd_seq_key(r->seq, name);
		seq_printf(r->seq, "%pISpc\n", &sa);
	} else if (nla_put(r->skb, attr, sizeof(*addr), addr)) {
		r->full = true;
	}
}

void fidfd_show_name(struct fidfd_report *r, int attr, const char *name)
{
	if (*name && nla_put_string(r->skb, attr, name))
		r->full = true;
}

void fidfd_show_age(struct fidfd_report *r, unsigned long since)
{
	fidfd_show(r, AGE_MS, jiffies64_to_msecs(jiffies - since));
}

void fidfd_show_thread(struct fidfd_report *r, struct task_struct *task)
{
	fidfd_show(r, TID, task_pid_nr_ns(task, r->viewer->pid_ns));
}

struct nlattr *fidfd_nest_begin(struct fidfd_report *r, int attr)
{
	struct nlattr *nest;

	if (r->seq)
		return NULL;
	nest = nla_nest_start(r->skb, attr);
	r->full |= !nest;
	return nest;
}

void fidfd_nest_end(struct fidfd_report *r, struct nlattr *nest)
{
	nla_nest_end(r->skb, nest);
}

void fidfd_message_begin(struct fidfd_report *r, enum fidfd_nl_kind kind)
{
	struct netlink_callback *cb = r->cb;

	r->start = skb_tail_pointer(r->skb);
	if (cb)
		r->head = genlmsg_put(r->skb, NETLINK_CB(cb->skb).portid,
				      cb->nlh->nlmsg_seq, &fidfd_family,
				      NLM_F_MULTI, r->cmd);
	else
		r->head = genlmsg_put(r->skb, 0, 0, &fidfd_family, 0, r->cmd);
	r->full |= !r->head;
	fidfd_show(r, KIND, kind);
}

bool fidfd_message_end(struct fidfd_report *r)
{
	if (r->full)
		nlmsg_trim(r->skb, r->start);
	else
		genlmsg_end(r->skb, r->head);
	return !r->full;
}

void fidfd_part_begin(struct fidfd_report *r, struct fidfd_obj *obj,
		      enum fidfd_nl_kind kind)
{
	fidfd_message_begin(r, kind);
	fidfd_show_identity(r, obj);
}

bool fidfd_part_end(struct fidfd_report *r, u64 key)
{
	if (!fidfd_message_end(r))
		return false;
	r->next_part = key + 1;
	return true;
}
