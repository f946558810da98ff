/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The report writer (core/report.c). */
#ifndef FIDFD_CORE_REPORT_H
#define FIDFD_CORE_REPORT_H

#include <linux/fidfd_netlink.h>
#include <linux/types.h>

struct fidfd_obj;
struct genl_family;
struct netlink_callback;
struct nlattr;
struct pid_namespace;
struct seq_file;
struct sk_buff;
struct task_struct;
struct user_namespace;

/**
 * struct fidfd_report - a description that is being written
 * @seq: the output for fdinfo; NULL for netlink
 * @skb: the output for netlink
 * @cb: the dump, if it is one
 * @family: of the messages
 * @pid_ns: of the reader
 * @user_ns: of the reader
 * @cmd: of the messages
 * @start: where the open message begins
 * @head: the open message's payload
 * @lists: the viewer wants the lists of waiting threads and operations
 * @full: something did not fit into @skb
 * @next_part: the lowest key of a part that is still to be reported
 */
struct fidfd_report {
	struct seq_file *seq;
	struct sk_buff *skb;
	struct netlink_callback *cb;
	const struct genl_family *family;
	struct pid_namespace *pid_ns;
	struct user_namespace *user_ns;
	u8 cmd;
	void *start;
	void *head;
	bool lists;
	bool full;
	u64 next_part;
};

/* A path, as operators see it. Its addresses have no ports. */
struct fidfd_path_report {
	u32 device;
	struct fidfd_addr local;
	struct fidfd_addr peer;
};

void __fidfd_show(struct fidfd_report *r, int attr, const char *name,
		  u64 value);
void __fidfd_show_addr(struct fidfd_report *r, int attr, const char *name,
		       const struct fidfd_addr *addr);

/* @name is a netlink attribute without its prefix FIDFD_A_. */
#define fidfd_show(r, name, value) __fidfd_show(r, FIDFD_A_##name, #name, value)
#define fidfd_show_addr(r, name, addr) \
	__fidfd_show_addr(r, FIDFD_A_##name, #name, addr)

void fidfd_show_name(struct fidfd_report *r, int attr, const char *name);
void fidfd_show_path(struct fidfd_report *r,
		     const struct fidfd_path_report *path,
		     enum fidfd_nl_state state);
void fidfd_show_age(struct fidfd_report *r, unsigned long since);
void fidfd_show_thread(struct fidfd_report *r, struct task_struct *task);
void fidfd_show_identity(struct fidfd_report *r, const struct fidfd_obj *obj);

struct nlattr *fidfd_nest_begin(struct fidfd_report *r, int attr);
void fidfd_nest_end(struct fidfd_report *r, struct nlattr *nest);

void fidfd_message_begin(struct fidfd_report *r, enum fidfd_nl_kind kind);
bool fidfd_message_end(struct fidfd_report *r);

void fidfd_part_begin(struct fidfd_report *r, struct fidfd_obj *obj,
		      enum fidfd_nl_kind kind);
bool fidfd_part_end(struct fidfd_report *r, u64 key);

#endif
