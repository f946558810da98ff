/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Connection data, also where it exceeds the private data (cm_data.c). */
#ifndef FIDFD_EP_CM_DATA_H
#define FIDFD_EP_CM_DATA_H

#include <linux/rbtree.h>
#include <linux/wait.h>

#include "xprt/xprt.h"

/**
 * struct fidfd_cm_data - what a program gives to a connect, accept or reject
 * @len: bytes in @bytes
 * @bytes: the data
 */
struct fidfd_cm_data {
	u32 len;
	u8 bytes[FIDFD_MAX_LONG_CM_DATA];
};

/**
 * struct fidfd_cm_store - the long data that passes through one listener
 * @lock: guards the rest
 * @tree: its entries, by id
 * @by_age: the same, oldest first
 * @count: their number
 * @unfetched: rejections whose last part nobody has asked for
 * @wait: woken when that falls
 */
struct fidfd_cm_store {
	spinlock_t lock; /* see above */
	struct rb_root tree;
	struct list_head by_age;
	u32 count;
	u32 unfetched;
	wait_queue_head_t wait;
};

int fidfd_cm_data_import(struct fidfd_cm_data *data,
			 const struct fidfd_cm *cmd);

u64 fidfd_cm_new_id(void);
bool fidfd_cm_part_write(struct fidfd_private_data *pdata, u64 id,
			 const struct fidfd_cm_data *data);

void fidfd_cm_store_init(struct fidfd_cm_store *store);
void fidfd_cm_store_drain(struct fidfd_cm_store *store);
void fidfd_cm_store_destroy(struct fidfd_cm_store *store);
enum fidfd_reject_reason fidfd_cm_store_serve(struct fidfd_cm_store *store,
					      struct fidfd_path *request);
int fidfd_cm_store_join(struct fidfd_cm_store *store,
			const struct fidfd_private_data *last, u8 *to);
void fidfd_cm_store_reject(struct fidfd_cm_store *store,
			   struct fidfd_path *request,
			   const struct fidfd_cm_data *data);

/* The most data that the answer to a request may have. */
static inline u32 fidfd_request_max_data(const struct fidfd_path *request)
{
	if (fidfd_path_is_verbs(request))
		return FIDFD_MAX_VERBS_CM_DATA;
	if (le16_to_cpu(request->pdata.features) & FIDFD_WIRE_LONG_DATA)
		return FIDFD_MAX_LONG_CM_DATA;
	return FIDFD_MAX_CM_DATA;
}

/* The part in private data that is long enough for its id. */
static inline struct fidfd_wire_part *
fidfd_cm_part(const struct fidfd_private_data *pdata)
{
	return (struct fidfd_wire_part *)pdata->data;
}

static inline u32 fidfd_cm_part_offset(u64 id)
{
	return (id & (FIDFD_MAX_PARTS - 1)) * FIDFD_PART_SIZE;
}

#endif
