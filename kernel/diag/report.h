/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An object describes itself once, for fdinfo and for netlink alike. */
#ifndef FIDFD_DIAG_REPORT_H
#define FIDFD_DIAG_REPORT_H

#include <linux/fidfd_netlink.h>
#include <linux/types.h>

struct fidfd_obj;
struct fidfd_viewer;
struct netlink_callback;
struct nlattr;
struct seq_file;
struct sk_buff;
struct task_struct;

/**
 * struct fidfd_report - a description under way; nothing here sleeps
 * @seq: fdinfo, or else...
 * @skb: ...netlink
 * @cb: the dump, if it is one
 * @viewer: who reads @skb
 * @cmd: of its messages
 * @start: where the open message begins
 * @head: its payload
 * @lists: the viewer wants the nests that list what waits
 * @full: something did not fit into @skb
 * @next_part: the lowest key that is still to be reported
 */
struct fidfd_report {
	struct seq_file *seq;
	struct sk_buff *skb;
	struct netlink_callback *cb;
	const struct fidfd_viewer *viewer;
	u8 cmd;
	void *start;
	void *head;
	bool lists;
	bool full;
	u64 next_part;
};

void __fidfd_show(struct fidfd_report *r, int attr, const char *name,
		  u64 value);
void __fidfd_show_addr(struct fidfd_report *r, int attr, const char *name,
		       const struct fidfd_addr *addr);

/* @name is an attribute without its FIDFD_A_. An address needs a port. */
#define fidfd_show(r, name, value) __fidfd_show(r, FIDFD_A_##name, #name, value)
#define fidfd_show_addr(r, name, addr) \
	__fidfd_show_addr(r, FIDFD_A_##name, #name, addr)

/* The rest is only for netlink. */
void fidfd_show_name(struct fidfd_report *r, int attr, const char *name);
void fidfd_show_age(struct fidfd_report *r, unsigned long since);
void fidfd_show_thread(struct fidfd_report *r, struct task_struct *task);

/* NULL if the nest is to be left out. */
struct nlattr *fidfd_nest_begin(struct fidfd_report *r, int attr);
void fidfd_nest_end(struct fidfd_report *r, struct nlattr *nest);

/*
 * For a class's ->show_parts(), which goes through them by rising key from
 * r->next_part. Ending is false if the part did not fit, and the walk must stop.
 */
void fidfd_part_begin(struct fidfd_report *r, struct fidfd_obj *obj,
		      enum fidfd_nl_kind kind);
bool fidfd_part_end(struct fidfd_report *r, u64 key);

/* Ids, by which a dump finds objects. One is visible once it is listed. */
int fidfd_id_reserve(struct fidfd_obj *obj);
void fidfd_id_list(struct fidfd_obj *obj);
void fidfd_id_release(struct fidfd_obj *obj);

/* Tells tracers and subscribers. May sleep, and takes only a leaf lock. */
void fidfd_conn_event(struct fidfd_obj *ep, enum fidfd_nl_event event,
		      const struct fidfd_addr *peer, int err);
void fidfd_error_event(struct fidfd_obj *ep, const struct fidfd_cqe *cqe);

enum fidfd_opcode fidfd_cqe_opcode(const struct fidfd_cqe *cqe);

int fidfd_monitor_init(void);
void fidfd_monitor_exit(void);

#endif
