/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The kernel threads that work for a domain's owner (core/worker.c). */
#ifndef FIDFD_CORE_WORKER_H
#define FIDFD_CORE_WORKER_H

#include "core/user.h"
#include "core/watch.h"

/**
 * struct fidfd_job - something for a worker to do
 * @node: in @worker's queue, under that worker's lock
 * @worker: who runs it
 * @run: may sleep, and may free the job or queue it again
 */
struct fidfd_job {
	struct list_head node;
	struct fidfd_worker *worker;
	void (*run)(struct fidfd_job *job);
};

/**
 * struct fidfd_workers - a domain's workers
 * @refs: the domain, and each fault worker that is busy
 * @user: who is charged for them; holds a reference
 * @watch: lists them, and keeps them in the owner's cgroups and on its CPUs
 * @first: the first progress worker, which stands in for any that is refused
 * @closer: makes progress for closed endpoints
 * @turn: spreads jobs over the progress workers
 * @free_work: stops the threads, and frees this
 */
struct fidfd_workers {
	refcount_t refs;
	struct fidfd_user *user;
	struct fidfd_watch watch;
	struct fidfd_worker *first;
	struct fidfd_worker *closer;
	atomic_t turn;
	struct work_struct free_work;
};

struct fidfd_workers *fidfd_workers_create(kuid_t uid,
					   const struct cpumask *cpus);
void fidfd_workers_put(struct fidfd_workers *workers);
u64 fidfd_workers_ns(const struct fidfd_workers *workers);
void fidfd_workers_go_real_time(struct fidfd_workers *workers);
void fidfd_workers_await(void);

struct fidfd_worker *fidfd_worker_for_faults(struct fidfd_workers *workers,
					     bool first);
struct fidfd_worker *fidfd_worker_for_progress(struct fidfd_workers *workers,
					       int cpu);

static inline void fidfd_job_init(struct fidfd_job *job,
				  struct fidfd_worker *worker,
				  void (*run)(struct fidfd_job *job))
{
	INIT_LIST_HEAD(&job->node);
	job->worker = worker;
	job->run = run;
}

bool fidfd_job_queue(struct fidfd_job *job);
void fidfd_job_set_cpu(struct fidfd_job *job, int cpu);
void fidfd_job_close(struct fidfd_job *job);

#endif
