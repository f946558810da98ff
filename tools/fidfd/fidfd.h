/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The fidfd command: see fidfd(8). A function that cannot go on exits. */
#ifndef FIDFD_COMMAND_H
#define FIDFD_COMMAND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <libmnl/libmnl.h>
#include <linux/fidfd_netlink.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(fmt, first) __attribute__((format(printf, fmt, first)))

#define EXIT_USAGE 2

struct options {
	bool json;
	bool prometheus;
	bool listen;
	unsigned long pid; /* or 0 */
	const char *device;
	unsigned long count; /* or 0 for no end */
	double interval;
	unsigned long port;
	const char *rsh;
	const char *operand; /* the first, or NULL */
	char *const *operands; /* all, and then NULL */
};

extern struct options options;

/* main.c */
_Noreturn void die(int status, const char *fmt, ...) PRINTF(2, 3);
void *grow(void *array, size_t count, size_t size);
char *format(const char *fmt, ...) PRINTF(1, 2); /* for the caller to free */
void flush_output(void);

/* The commands, which return the exit status */
int cmd_show(void);
int cmd_why(void);
int cmd_stat(void);
int cmd_top(void);
int cmd_monitor(void);
int cmd_doctor(void);
int cmd_check(void);
int cmd_agent(void);
int cmd_run(void);
int cmd_env(void);

/* record.c: the attributes of one message, or of one nest */

struct record {
	const void *attrs;
	size_t len;
};

struct records {
	struct record *at;
	size_t count;
};

static inline struct record *end_of(struct records list)
{
	return list.at + list.count;
}

struct record attr_nest(const struct nlattr *attr); /* empty for NULL */
const struct nlattr *find(struct record rec, int type);
uint64_t number(struct record rec, int type); /* 0 if it is absent */
const char *name_in(struct record rec, int type); /* "" if it is absent */
struct records nests(struct record rec, int type); /* free .at alone */
uint64_t device_of(struct record rec); /* FIDFD_DEVICE_NONE if it has none */

/* An attribute for people, or "-". The caller frees it. */
char *describe(struct record rec, int type);
char *describe_bytes(uint64_t bytes);
const char *attr_name(int type);
void print_json(struct record rec);

/* netlink.c */

bool module_loaded(void);
struct records dump(enum fidfd_nl_cmd cmd, bool lists); /* under the filters */
struct records own_objects(void); /* of this process, whatever the filters */
struct records ignored_devices(void);
void records_free(struct records *list);
void subscribe(bool (*handle)(struct record event)); /* until that is false */
const char *device_name(uint64_t index); /* "local" for FIDFD_DEVICE_NONE */

/* text.c: names may hold any byte */

char *printable(const char *text);
char *shell_quoted(const char *text);
void print_json_string(const char *text);
void print_label_value(const char *text);

/* A table has the columns that its first row, the heading, has. */
struct table {
	char **cells;
	size_t count;
	size_t columns;
};

void table_heading(struct table *table, const char *words);
void table_cell(struct table *table, char *text); /* takes @text over */
void table_print(struct table *table, const char *indent); /* and frees it */

#endif
