// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Triggers, and the deferred work that is built on them.
 *
 * A change to a counter only moves triggers to its list of due ones. If firing
 * one changes another counter, that counter's due triggers are left to a work
 * item. So a chain of triggers uses constant stack, and shares the CPU.
 */
#include <linux/slab.h>

#include "compat.h"
#include "core/domain.h"
#include "queues/cntr.h"
#include "queues/trigger.h"

/* Triggers fired before the rest go to the back of the worker's queue. */
#define FIDFD_TRIGGER_BUDGET 64

/**
 * struct fidfd_update - a deferred FIDFD_CNTR_UPDATE
 * @trigger: its trigger
 * @source: the counter that it waits for, with a use
 * @target: the counter that it changes, with a use
 * @op: enum fidfd_cntr_op
 * @operand: for @op
 */
struct fidfd_update {
	struct fidfd_trigger trigger;
	struct fidfd_obj *source;
	struct fidfd_obj *target;
	u32 op;
	u64 operand;
};

static const struct fidfd_trigger_ops fidfd_update_ops;

static struct fidfd_trigger *to_trigger(const struct rb_node *node)
{
	return rb_entry_safe(node, struct fidfd_trigger, node);
}

static bool fidfd_trigger_less(struct rb_node *left,
			       const struct rb_node *right)
{
	const struct fidfd_trigger *a = to_trigger(left),
				   *b = to_trigger(right);

	if (a->threshold != b->threshold)
		return a->threshold < b->threshold;
	return a->seq < b->seq;
}

static int fidfd_context_cmp(const void *key, const struct rb_node *node)
{
	u64 context = rb_entry(node, struct fidfd_trigger, by_context)->context;
	const u64 *wanted = key;

	return (*wanted > context) - (*wanted < context);
}

static bool fidfd_context_less(struct rb_node *left,
			       const struct rb_node *right)
{
	struct fidfd_trigger *trigger =
		rb_entry(left, struct fidfd_trigger, by_context);

	return fidfd_context_cmp(&trigger->context, right) < 0;
}

/*
 * Takes an armed trigger out of the counter's trees, and appends it to @list.
 */
static void fidfd_trigger_move(struct fidfd_cntr *cntr,
			       struct fidfd_trigger *trigger,
			       struct list_head *list)
{
	rb_erase_cached(&trigger->node, &cntr->armed[trigger->deferred]);
	RB_CLEAR_NODE(&trigger->node);
	if (trigger->deferred)
		rb_erase(&trigger->by_context, &cntr->by_context);
	list_add_tail(&trigger->due, list);
}

/* After this the trigger cannot be disarmed. */
static void fidfd_trigger_detach(struct fidfd_cntr *cntr,
				 struct fidfd_trigger *trigger)
{
	WRITE_ONCE(trigger->cntr, NULL);
	cntr->triggers--;
}

/* The first armed trigger of one kind, if its threshold has been reached. */
static struct rb_node *fidfd_triggers_first(struct fidfd_cntr *cntr,
					    bool deferred)
{
	struct rb_node *node = rb_first_cached(&cntr->armed[deferred]);
	u64 level = cntr->now.value;

	if (deferred && check_add_overflow(level, cntr->now.errors, &level))
		level = U64_MAX;
	return node && to_trigger(node)->threshold <= level ? node : NULL;
}

/**
 * fidfd_triggers_collect() - make due the triggers whose threshold is reached
 * @cntr: the counter
 *
 * Called at every change, since the value may fall again before they are fired.
 *
 * Context: The counter's lock is held.
 * Return: true if triggers are due and no thread is firing them.
 */
bool fidfd_triggers_collect(struct fidfd_cntr *cntr)
{
	lockdep_assert_held(&cntr->queue.lock);
	for (;;) {
		struct rb_node *node = fidfd_triggers_first(cntr, false);
		struct rb_node *other = fidfd_triggers_first(cntr, true);

		if (!node || (other && fidfd_trigger_less(other, node)))
			node = other;
		if (!node)
			return !cntr->firing && !list_empty(&cntr->due);
		fidfd_trigger_move(cntr, to_trigger(node), &cntr->due);
	}
}

/**
 * fidfd_triggers_schedule() - have a worker fire a counter's due triggers
 * @cntr: the counter. The caller has a reference, so the one that may be
 *	dropped here is never the last.
 *
 * Context: Any context.
 */
void fidfd_triggers_schedule(struct fidfd_cntr *cntr)
{
	struct fidfd_obj *obj = &cntr->queue.obj;

	fidfd_obj_get(obj);
	if (!fidfd_job_queue(&cntr->job))
		refcount_dec(&obj->refs);
}

/**
 * fidfd_trigger_run() - fire a counter's due triggers in this thread
 * @cntr: the counter
 *
 * Returns at once if another thread is firing. What exceeds the budget is left
 * to a worker.
 *
 * Context: May sleep. No lock of ours may be held.
 */
void fidfd_trigger_run(struct fidfd_cntr *cntr)
{
	int budget = FIDFD_TRIGGER_BUDGET;
	struct fidfd_trigger *trigger;

	/* A trigger that we fire may hold the last use. */
	fidfd_obj_get(&cntr->queue.obj);
	spin_lock(&cntr->queue.lock);
	while (!cntr->firing && !list_empty(&cntr->due)) {
		if (!budget--) {
			fidfd_triggers_schedule(cntr);
			break;
		}
		trigger = list_first_entry(&cntr->due, typeof(*trigger), due);
		list_del(&trigger->due);
		fidfd_trigger_detach(cntr, trigger);
		cntr->firing = true;
		spin_unlock(&cntr->queue.lock);

		trigger->ops->fire(trigger);
		cond_resched();

		spin_lock(&cntr->queue.lock);
		cntr->firing = false;
	}
	spin_unlock(&cntr->queue.lock);
	fidfd_obj_put(&cntr->queue.obj);
}

static void fidfd_triggers_job(struct fidfd_job *job)
{
	struct fidfd_cntr *cntr = container_of(job, struct fidfd_cntr, job);

	fidfd_trigger_run(cntr);
	fidfd_obj_put(&cntr->queue.obj);
}

/**
 * fidfd_triggers_show() - report the count and the lowest threshold
 * @cntr: the counter
 * @r: the report
 *
 * Context: The counter's lock is held.
 */
void fidfd_triggers_show(struct fidfd_cntr *cntr, struct fidfd_report *r)
{
	struct rb_node *node = rb_first_cached(&cntr->armed[false]);
	struct rb_node *other = rb_first_cached(&cntr->armed[true]);

	lockdep_assert_held(&cntr->queue.lock);
	if (!node || (other && fidfd_trigger_less(other, node)))
		node = other;
	fidfd_show(r, TRIGGERS, cntr->triggers);
	if (node)
		fidfd_show(r, NEXT_TRIGGER, to_trigger(node)->threshold);
}

/**
 * fidfd_triggers_init() - set up the trigger state of a new, zeroed counter
 * @cntr: the counter
 *
 * Context: Any context.
 */
void fidfd_triggers_init(struct fidfd_cntr *cntr)
{
	INIT_LIST_HEAD(&cntr->due);
	fidfd_job_init(&cntr->job, cntr->queue.obj.domain->workers->first,
		       fidfd_triggers_job);
}

static int fidfd_trigger_admit(const struct fidfd_trigger *trigger,
			       const struct fidfd_cntr *cntr)
{
	if (cntr->released && trigger->ops == &fidfd_update_ops)
		return -EBADF;
	if (cntr->triggers >= FIDFD_MAX_TRIGGERS)
		return -ENOSPC;
	return cntr->queue.status;
}

/**
 * fidfd_trigger_arm() - make a trigger wait for a counter
 * @trigger: with the caller's fields set
 * @cntr: the counter. The caller holds a use of it until the trigger has fired,
 *	been dropped or been disarmed.
 *
 * Never calls back: if the threshold is reached already, a worker fires it.
 *
 * Context: Process context. Takes only spinlocks.
 * Return: 0, -ENOSPC at the limit, -ENODEV after a hang-up, or -EBADF for a
 * counter update if the fd of @cntr is closed.
 */
int fidfd_trigger_arm(struct fidfd_trigger *trigger, struct fidfd_cntr *cntr)
{
	int err;

	spin_lock(&cntr->queue.lock);
	err = fidfd_trigger_admit(trigger, cntr);
	if (!err) {
		WRITE_ONCE(trigger->cntr, cntr);
		trigger->seq = cntr->next_seq++;
		rb_add_cached(&trigger->node, &cntr->armed[trigger->deferred],
			      fidfd_trigger_less);
		if (trigger->deferred)
			rb_add(&trigger->by_context, &cntr->by_context,
			       fidfd_context_less);
		cntr->triggers++;
		if (fidfd_triggers_collect(cntr))
			fidfd_triggers_schedule(cntr);
	}
	spin_unlock(&cntr->queue.lock);
	return err;
}

/**
 * fidfd_trigger_disarm() - withdraw a trigger, without any callback
 * @trigger: a trigger that was armed
 *
 * Context: Process context. Takes only spinlocks.
 * Return: false if it is too late, and a callback has come or is coming.
 */
bool fidfd_trigger_disarm(struct fidfd_trigger *trigger)
{
	struct fidfd_cntr *cntr = READ_ONCE(trigger->cntr);
	bool in_time;

	if (!cntr)
		return false;
	spin_lock(&cntr->queue.lock);
	in_time = trigger->cntr;
	if (in_time) {
		if (!RB_EMPTY_NODE(&trigger->node))
			fidfd_trigger_move(cntr, trigger, &cntr->due);
		list_del(&trigger->due);
		fidfd_trigger_detach(cntr, trigger);
	}
	spin_unlock(&cntr->queue.lock);
	return in_time;
}

/**
 * struct fidfd_drop_list - triggers collected to be dropped outside the lock
 * @ops: take only triggers with these, unless NULL
 * @context: take only deferred work with this, unless NULL
 * @taken: those taken so far
 */
struct fidfd_drop_list {
	const struct fidfd_trigger_ops *ops;
	const u64 *context;
	struct list_head taken;
};

static void fidfd_drop_list_take_context(struct fidfd_drop_list *drop,
					 struct fidfd_cntr *cntr)
{
	struct fidfd_trigger *trigger;
	struct rb_node *node;

	spin_lock(&cntr->queue.lock);
	while ((node = rb_find(drop->context, &cntr->by_context,
			       fidfd_context_cmp))) {
		trigger = rb_entry(node, struct fidfd_trigger, by_context);
		fidfd_trigger_move(cntr, trigger, &drop->taken);
		fidfd_trigger_detach(cntr, trigger);
	}
	spin_unlock(&cntr->queue.lock);
}

static void fidfd_drop_list_take(struct fidfd_drop_list *drop,
				 struct fidfd_cntr *cntr, bool deferred)
{
	struct rb_node *node;

	if (drop->context) {
		fidfd_drop_list_take_context(drop, cntr);
		return;
	}
	spin_lock(&cntr->queue.lock);
	node = rb_first_cached(&cntr->armed[deferred]);
	while (node) {
		struct fidfd_trigger *trigger = to_trigger(node);

		node = rb_next(node);
		if (drop->ops && trigger->ops != drop->ops)
			continue;
		fidfd_trigger_move(cntr, trigger, &drop->taken);
		fidfd_trigger_detach(cntr, trigger);
	}
	spin_unlock(&cntr->queue.lock);
}

static void fidfd_drop_list_finish(struct fidfd_drop_list *drop)
{
	struct fidfd_trigger *trigger, *next;

	list_for_each_entry_safe(trigger, next, &drop->taken, due) {
		trigger->ops->drop(trigger);
		cond_resched();
	}
}

/**
 * fidfd_triggers_drop_all() - drop every armed trigger of a hung-up counter
 * @cntr: the counter
 *
 * Triggers that are due already still fire.
 *
 * Context: May sleep. The domain's lock may be held.
 */
void fidfd_triggers_drop_all(struct fidfd_cntr *cntr)
{
	struct fidfd_drop_list drop = {};

	INIT_LIST_HEAD(&drop.taken);
	fidfd_drop_list_take(&drop, cntr, false);
	fidfd_drop_list_take(&drop, cntr, true);
	fidfd_drop_list_finish(&drop);
}

/**
 * fidfd_updates_abandon() - drop the deferred updates that wait for a counter
 * @cntr: a counter whose fd is gone
 *
 * An update holds uses of its counters and, unlike an operation, has no
 * endpoint whose closing would end it. So it ends with the fd of the counter
 * that it waits for, and no new one is accepted.
 *
 * Context: Process context. May sleep.
 */
void fidfd_updates_abandon(struct fidfd_cntr *cntr)
{
	struct fidfd_drop_list drop = { .ops = &fidfd_update_ops };

	spin_lock(&cntr->queue.lock);
	cntr->released = true;
	spin_unlock(&cntr->queue.lock);

	INIT_LIST_HEAD(&drop.taken);
	fidfd_drop_list_take(&drop, cntr, true);
	fidfd_drop_list_finish(&drop);
}

static void fidfd_drop_list_take_domain(struct fidfd_drop_list *drop,
					struct fidfd_domain *domain)
{
	struct fidfd_obj *obj;

	mutex_lock(&domain->lock);
	list_for_each_entry(obj, &domain->objects, node) {
		if (obj->class->kind == FIDFD_KIND_CNTR)
			fidfd_drop_list_take(drop, fidfd_to_cntr(obj), true);
		cond_resched();
	}
	mutex_unlock(&domain->lock);
}

/**
 * fidfd_work_cancel() - handle FIDFD_WORK_CANCEL
 * @domain: the domain
 * @arg: a struct fidfd_work_cancel
 *
 * Drops armed deferred work, of one counter or of all in the domain.
 *
 * Context: May sleep. No lock of ours may be held.
 * Return: 0, -ENOENT if no work has the given context, or another negative
 * errno.
 */
long fidfd_work_cancel(struct fidfd_obj *domain, void *arg)
{
	const struct fidfd_work_cancel *cmd = arg;
	struct fidfd_drop_list drop = {};
	struct fidfd_obj *obj;

	if ((cmd->flags & ~FIDFD_WORK_ALL) || cmd->reserved)
		return -EOPNOTSUPP;
	if (!(cmd->flags & FIDFD_WORK_ALL))
		drop.context = &cmd->context;
	INIT_LIST_HEAD(&drop.taken);

	if (cmd->trigger_fd == -1) {
		fidfd_drop_list_take_domain(&drop, to_domain(domain));
	} else {
		obj = fidfd_obj_from_fd(cmd->trigger_fd, BIT(FIDFD_KIND_CNTR),
					domain);
		if (IS_ERR(obj))
			return PTR_ERR(obj);
		fidfd_drop_list_take(&drop, fidfd_to_cntr(obj), true);
		fidfd_obj_unuse(obj);
	}
	if (drop.context && list_empty(&drop.taken))
		return -ENOENT;
	fidfd_drop_list_finish(&drop);
	return 0;
}

static void fidfd_update_drop(struct fidfd_trigger *trigger)
{
	struct fidfd_update *update =
		container_of(trigger, struct fidfd_update, trigger);

	fidfd_obj_unuse_async(update->source);
	fidfd_obj_unuse_async(update->target);
	kfree(update);
}

/*
 * Drops the uses first, so that whoever sees the result can close the counters.
 */
static void fidfd_update_fire(struct fidfd_trigger *trigger)
{
	struct fidfd_update *update =
		container_of(trigger, struct fidfd_update, trigger);
	struct fidfd_cntr *target = fidfd_to_cntr(update->target);
	u64 operand = update->operand;
	u32 op = update->op;

	fidfd_obj_get(&target->queue.obj);
	fidfd_update_drop(trigger);
	if (fidfd_cntr_apply(target, op, operand))
		fidfd_triggers_schedule(target);
	fidfd_obj_put(&target->queue.obj);
}

static const struct fidfd_trigger_ops fidfd_update_ops = {
	.fire = fidfd_update_fire,
	.drop = fidfd_update_drop,
};

/* The update takes its own uses of both counters. */
static int fidfd_update_arm(struct fidfd_obj *source, struct fidfd_obj *target,
			    const struct fidfd_cntr_update *cmd)
{
	struct fidfd_update *update;
	int err;

	update = kzalloc(sizeof(*update), GFP_KERNEL_ACCOUNT);
	if (!update)
		return -ENOMEM;
	if (!fidfd_obj_use(target)) {
		kfree(update);
		return -EBADFD;
	}
	fidfd_obj_use_again(source);
	update->source = source;
	update->target = target;
	update->op = cmd->op;
	update->operand = cmd->value;
	update->trigger.ops = &fidfd_update_ops;
	update->trigger.threshold = cmd->threshold;
	update->trigger.context = cmd->context;
	update->trigger.deferred = true;

	err = fidfd_trigger_arm(&update->trigger, fidfd_to_cntr(source));
	if (err)
		fidfd_update_drop(&update->trigger);
	return err;
}

/**
 * fidfd_update_defer() - handle a FIDFD_CNTR_UPDATE that waits for a counter
 * @target: the counter to change
 * @cmd: the change, and the counter and threshold to wait for
 *
 * Context: May sleep. No lock of ours may be held.
 * Return: 0 or a negative errno.
 */
long fidfd_update_defer(struct fidfd_cntr *target,
			const struct fidfd_cntr_update *cmd)
{
	struct fidfd_obj *source;
	int err;

	source = fidfd_obj_from_fd(cmd->trigger_fd, BIT(FIDFD_KIND_CNTR),
				   &target->queue.obj);
	if (IS_ERR(source))
		return PTR_ERR(source);
	err = fidfd_update_arm(source, &target->queue.obj, cmd);
	if (!err)
		fidfd_trigger_run(fidfd_to_cntr(source));
	fidfd_obj_unuse(source);
	return err;
}
