// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * For test guests only: makes a software RDMA device take as long over its
 * control operations as an adapter's firmware does, whoever calls them.
 *
 * Commands are numbered from 1. Each waits for delay_ms, or until "released"
 * reaches its number. The module cannot be unloaded, since a thread may be in
 * one of its functions at any time.
 */
#include <linux/module.h>
#include <linux/wait.h>
#include <rdma/ib_verbs.h>

static DECLARE_WAIT_QUEUE_HEAD(slow_wait);
static DEFINE_SPINLOCK(slow_lock); /* guards the two counts */
static typeof_member(struct ib_device, ops) real;

static unsigned int delay_ms = 5;
module_param(delay_ms, uint, 0644);
MODULE_PARM_DESC(delay_ms, "How long each command takes");

static unsigned int started;
module_param(started, uint, 0444);
MODULE_PARM_DESC(started, "Commands so far");

static unsigned int expired;
module_param(expired, uint, 0444);
MODULE_PARM_DESC(expired, "Commands that have waited for all of delay_ms");

static int slow_release(const char *text, const struct kernel_param *kp)
{
	int err = param_set_uint(text, kp);

	wake_up_all(&slow_wait);
	return err;
}

static const struct kernel_param_ops slow_release_ops = {
	.set = slow_release,
	.get = param_get_uint,
};

static unsigned int released;
module_param_cb(released, &slow_release_ops, &released, 0644);
MODULE_PARM_DESC(released, "Commands up to this number wait no longer");

static unsigned int slow_count(unsigned int *count)
{
	unsigned int value;

	spin_lock(&slow_lock);
	value = ++*count;
	spin_unlock(&slow_lock);
	return value;
}

static void slow_command(void)
{
	unsigned int number = slow_count(&started);
	unsigned int ms = READ_ONCE(delay_ms);

	might_sleep();
	if (ms && wait_event_hrtimeout(slow_wait, number <= READ_ONCE(released),
				       ms_to_ktime(ms)))
		slow_count(&expired);
}

static int slow_alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	slow_command();
	return real.alloc_pd(pd, udata);
}

static int slow_dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	slow_command();
	return real.dealloc_pd(pd, udata);
}

static int slow_destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	slow_command();
	return real.destroy_cq(cq, udata);
}

static int slow_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			  struct ib_udata *udata)
{
	slow_command();
	return real.modify_qp(qp, attr, mask, udata);
}

static int slow_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	slow_command();
	return real.destroy_qp(qp, udata);
}

static struct ib_mr *slow_alloc_mr(struct ib_pd *pd, enum ib_mr_type type,
				   u32 pages)
{
	slow_command();
	return real.alloc_mr(pd, type, pages);
}

static int slow_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	slow_command();
	return real.dereg_mr(mr, udata);
}

/*
 * The parameters of these depend on the kernel. All are words, and seven at most, so
 * passing on seven words does for each.
 */
#define SLOW_WORDS(op)                                                        \
	static long slow_##op(long a, long b, long c, long d, long e, long f, \
			      long g)                                         \
	{                                                                     \
		slow_command();                                               \
		return ((typeof(slow_##op) *)(void *)real.op)(a, b, c, d, e,  \
							      f, g);          \
	}

SLOW_WORDS(create_cq)
SLOW_WORDS(create_qp)
SLOW_WORDS(reg_user_mr)

/* All devices of one driver have the same operations, so one copy serves. */
static int slow_add(struct ib_device *device)
{
	typeof(real) *ops = &device->ops;

	if (!real.alloc_pd)
		real = *ops;
	if (ops->alloc_pd != real.alloc_pd)
		return -EOPNOTSUPP;
	/* A caller that finds one of our functions must find @real too. */
	smp_wmb();
	ops->alloc_pd = slow_alloc_pd;
	ops->dealloc_pd = slow_dealloc_pd;
	ops->create_cq = (void *)slow_create_cq;
	ops->destroy_cq = slow_destroy_cq;
	ops->create_qp = (void *)slow_create_qp;
	ops->modify_qp = slow_modify_qp;
	ops->destroy_qp = slow_destroy_qp;
	ops->alloc_mr = slow_alloc_mr;
	ops->reg_user_mr = (void *)slow_reg_user_mr;
	ops->dereg_mr = slow_dereg_mr;
	return 0;
}

static struct ib_client slow_client = {
	.name = "slow_firmware",
	.add = slow_add,
};

static int __init slow_init(void)
{
	return ib_register_client(&slow_client);
}
module_init(slow_init);

MODULE_DESCRIPTION("Slow firmware commands for a software RDMA device");
MODULE_LICENSE("Dual BSD/GPL");
