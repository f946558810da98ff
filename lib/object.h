/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The base of every object of the provider: see object.c. */
#ifndef FIDFD_OBJECT_H
#define FIDFD_OBJECT_H

#include <pthread.h>

#include "provider.h"

struct fidfd_object;

/* Any of these may be NULL. */
struct fidfd_class {
	int (*bind)(struct fidfd_object *obj, struct fidfd_object *other,
		    uint64_t flags);
	int (*control)(struct fidfd_object *obj, int command, void *arg);
	/*
	 * Ends the object in the module, or refuses with -FI_EBUSY. The default
	 * is FIDFD_CLOSE on the fd, if there is one.
	 */
	int (*retire)(struct fidfd_object *obj);
	/* Frees what the object holds. Also called after a failed open. */
	void (*release)(struct fidfd_object *obj);
	/* For fi_trywait(): 0 if it is safe to block, else -FI_EAGAIN. */
	int (*trywait)(struct fidfd_object *obj);
};

/*
 * The first field of each object's own struct, so a fid's address is its
 * object's.
 */
struct fidfd_object {
	union {
		struct fid fid;
		struct fid_fabric fabric;
		struct fid_domain domain;
		struct fid_wait wait;
		struct fid_poll poll;
		struct fid_eq eq;
		struct fid_cq cq;
		struct fid_cntr cntr;
		struct fid_av av;
		struct fid_mr mr;
		struct fid_ep ep;
		struct fid_pep pep;
		struct fid_stx stx;
	};
	int fd; /* -1 for handles within a domain */
	unsigned int generation; /* fidfd_fork_generation when it was opened */
	/* Atomic. One for the program, one for each object that points here. */
	unsigned int refs;
	const struct fidfd_class *class;
	struct fidfd_object *parent;
	void *map; /* from fidfd_object_map(), or NULL */
	size_t map_len;
};

struct fidfd_fabric {
	struct fidfd_object obj;
	struct fidfd_query query;
	struct fidfd_params params;
};

void *fidfd_object_alloc(size_t size, const struct fidfd_class *class,
			 size_t fclass, struct fidfd_object *parent,
			 void *context);
int fidfd_object_create(struct fidfd_object *obj, int factory_fd,
			unsigned long request, void *arg);
void *fidfd_object_map(struct fidfd_object *obj, size_t len, uint64_t offset);
int fidfd_object_finish(struct fidfd_object *obj, int error, void *fid);
struct fidfd_object *fidfd_object_get(struct fidfd_object *obj);
void fidfd_object_put(struct fidfd_object *obj);
void fidfd_object_replace(struct fidfd_object **slot, struct fidfd_object *obj);
struct fidfd_object *fidfd_object_of(const void *fid, size_t fclass);
struct fidfd_fabric *fidfd_object_fabric(struct fidfd_object *obj);

static inline struct fidfd_object *to_object(void *fid)
{
	return fid;
}

/* True in a forked child, which shares the parent's fds and rings. */
static inline bool fidfd_object_inherited(const struct fidfd_object *obj)
{
	return obj->generation != fidfd_fork_generation;
}

/*
 * A forked child skips the lock: a thread of the parent may have held it at the
 * fork, and would never release the child's copy.
 */
static inline void fidfd_object_lock(const struct fidfd_object *obj,
				     pthread_mutex_t *lock)
{
	if (!fidfd_object_inherited(obj))
		pthread_mutex_lock(lock);
}

static inline void fidfd_object_unlock(const struct fidfd_object *obj,
				       pthread_mutex_t *lock)
{
	if (!fidfd_object_inherited(obj))
		pthread_mutex_unlock(lock);
}

static inline uint32_t fidfd_object_api(struct fidfd_object *obj)
{
	return fidfd_object_fabric(obj)->obj.fabric.api_version;
}

#endif
