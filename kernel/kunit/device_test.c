// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the module does for adapters, and no software device makes it do. */
#include "xprt/rdma/dma.h"
#include "xprt/rdma/errors.h"
#include "xprt/rdma/pd.h"
#include "xprt/rdma/register.h"

#include "tests.h"

#define DMA_ADDRESS 0x12345678
#define IN_PAGE (DMA_ADDRESS % SZ_4K)

static const struct cpumask *in_reverse(struct ib_device *ibdev, int vector)
{
	return cpumask_of(nr_cpu_ids - 1 - vector);
}

static struct fidfd_pd *pd_with_vectors(struct kunit *test, u32 vectors)
{
	struct fidfd_pd *pd = test_alloc(test, sizeof(*pd));

	pd->ibdev = test_alloc(test, sizeof(*pd->ibdev));
	pd->ibdev->num_comp_vectors = vectors;
	pd->xprt = test_alloc(test, sizeof(*pd->xprt));
	pd->xprt->progress = test_alloc(test, sizeof(*pd->xprt->progress));
	return pd;
}

static void
the_vector_is_the_one_whose_interrupt_has_the_cpu(struct kunit *test)
{
	struct fidfd_pd *pd = pd_with_vectors(test, nr_cpu_ids);
	int cpu;

	for_each_online_cpu(cpu) {
		pd->xprt->progress->cpu = cpu;
		pd->ibdev->ops.get_vector_affinity = NULL;
		KUNIT_EXPECT_EQ(test, cpu, fidfd_pd_vector(pd));
		pd->ibdev->ops.get_vector_affinity = in_reverse;
		KUNIT_EXPECT_EQ(test, nr_cpu_ids - 1 - cpu,
				fidfd_pd_vector(pd));
	}
}

static void a_domain_with_no_online_cpu_gets_a_vector(struct kunit *test)
{
	struct fidfd_pd *pd = pd_with_vectors(test, 1);

	pd->xprt->progress->cpu = -1;
	pd->xprt->cpu = WORK_CPU_UNBOUND;
	KUNIT_EXPECT_EQ(test, 0, fidfd_pd_vector(pd));
}

static u64 iova_on(struct kunit *test, enum rdma_driver_id driver, u8 node_type,
		   unsigned int flags)
{
	struct fidfd_chunk chunk = { .flags = flags };
	struct ib_mr mr = { .iova = DMA_ADDRESS, .page_size = SZ_4K };

	mr.device = test_alloc(test, sizeof(*mr.device));
	mr.device->ops.driver_id = driver;
	mr.device->node_type = node_type;
	fidfd_dma_hide_iova(&mr, &chunk);
	return mr.iova;
}

static void only_an_iova_that_the_peer_sees_is_changed(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, DMA_ADDRESS,
			iova_on(test, RDMA_DRIVER_HFI1, RDMA_NODE_IB_CA, 0));
	KUNIT_EXPECT_EQ(test, IN_PAGE,
			iova_on(test, RDMA_DRIVER_HFI1, RDMA_NODE_IB_CA,
				FIDFD_PIN_EXPOSED));
	KUNIT_EXPECT_EQ(test, IN_PAGE,
			iova_on(test, RDMA_DRIVER_IRDMA, RDMA_NODE_RNIC, 0));
}

/* For a chunk of 1 MiB that begins at 1.5 MiB, in two parts. */
static u32 page_size_on(struct kunit *test, enum rdma_driver_id driver,
			u64 first, u32 first_len, u64 second)
{
	struct ib_device *ibdev = test_alloc(test, sizeof(*ibdev));
	struct scatterlist sg[2] = {};
	struct fidfd_chunk chunk = { .addr = 3 * SZ_512K,
				     .sg = sg,
				     .nents = 2 };

	ibdev->ops.driver_id = driver;
	ibdev->attrs.page_size_cap = SZ_4K | SZ_2M;
	sg_dma_address(&sg[0]) = first;
	sg_dma_len(&sg[0]) = first_len;
	sg_dma_address(&sg[1]) = second;
	sg_dma_len(&sg[1]) = SZ_1M - first_len;
	return fidfd_mr_page_size(ibdev, &chunk, SZ_4K);
}

static void only_huge_pages_are_registered_as_such(struct kunit *test)
{
	const u64 at = SZ_1G + 3 * SZ_512K;

	KUNIT_EXPECT_EQ(test, SZ_2M,
			page_size_on(test, RDMA_DRIVER_MLX5, at, SZ_512K,
				     SZ_8M));
	KUNIT_EXPECT_EQ(test, SZ_4K,
			page_size_on(test, RDMA_DRIVER_RXE, at, SZ_512K,
				     SZ_8M));
	KUNIT_EXPECT_EQ(test, SZ_4K,
			page_size_on(test, RDMA_DRIVER_MLX5, at, SZ_512K,
				     SZ_1M));
	KUNIT_EXPECT_EQ(test, SZ_4K,
			page_size_on(test, RDMA_DRIVER_IRDMA, at, SZ_256K,
				     SZ_8M - SZ_256K));
}

/* The window's size once a link has had all that it allowed, for a while. */
static u32 window_on(struct kunit *test, u64 rtt_ns, u64 chunk_ns)
{
	struct fidfd_window_mark marks[32];
	u64 ends[ARRAY_SIZE(marks)], now = 0, free = 0;
	struct fidfd_window window = {};
	u32 posted = 0, done, i;

	for (done = 0; done < 200; done++) {
		while (fidfd_window_is_open(&window)) {
			i = posted++ % ARRAY_SIZE(marks);
			marks[i] = fidfd_window_post(&window, SZ_2M, now);
			free = max(free, now) + chunk_ns;
			ends[i] = free + rtt_ns;
		}
		i = done % ARRAY_SIZE(marks);
		now = ends[i];
		fidfd_window_complete(&window, SZ_2M, marks[i], now);
	}
	return window.size;
}

static void the_window_follows_what_the_link_holds(struct kunit *test)
{
	KUNIT_EXPECT_LT(test, window_on(test, 1000, 40000), SZ_4M + SZ_1M);
	/* It holds four chunks, and a fifth is on its way in. */
	KUNIT_EXPECT_GE(test, window_on(test, 160000, 40000), 5 * SZ_2M);
	KUNIT_EXPECT_LE(test, window_on(test, 160000, 40000), 11 * SZ_2M);
	KUNIT_EXPECT_EQ(test, window_on(test, 10000000, 40000), SZ_32M);
}

static bool fails_qp(struct fidfd_hw_errors *errors, enum ib_event_type type)
{
	return fidfd_hw_note_async(errors, &(struct ib_event){ .event = type });
}

static void an_error_of_the_cq_explains_those_of_its_qp(struct kunit *test)
{
	struct fidfd_hw_errors errors = {};

	KUNIT_EXPECT_FALSE(test, fails_qp(&errors, IB_EVENT_COMM_EST));
	KUNIT_EXPECT_EQ(test, FIDFD_HW_NONE, errors.async.source);
	KUNIT_EXPECT_TRUE(test, fails_qp(&errors, IB_EVENT_QP_FATAL));
	KUNIT_EXPECT_TRUE(test, fails_qp(&errors, IB_EVENT_CQ_ERR));
	KUNIT_EXPECT_TRUE(test, fails_qp(&errors, IB_EVENT_QP_FATAL));
	KUNIT_EXPECT_EQ(test, IB_EVENT_CQ_ERR, errors.async.code);
}

static void the_first_completion_that_is_no_flush_is_kept(struct kunit *test)
{
	struct ib_wc wc = { .status = IB_WC_WR_FLUSH_ERR, .vendor_err = 0xf9 };
	struct fidfd_hw_errors errors = {};

	fidfd_hw_note_wc(&errors, &wc);
	wc = (struct ib_wc){ .status = IB_WC_LOC_PROT_ERR, .vendor_err = 0x51 };
	fidfd_hw_note_wc(&errors, &wc);
	wc = (struct ib_wc){ .status = IB_WC_GENERAL_ERR };
	fidfd_hw_note_wc(&errors, &wc);
	KUNIT_EXPECT_EQ(test, IB_WC_LOC_PROT_ERR, errors.completion.code);
	KUNIT_EXPECT_EQ(test, 0x51, errors.completion.detail);
}

static struct kunit_case device_cases[] = {
	KUNIT_CASE(the_vector_is_the_one_whose_interrupt_has_the_cpu),
	KUNIT_CASE(a_domain_with_no_online_cpu_gets_a_vector),
	KUNIT_CASE(only_an_iova_that_the_peer_sees_is_changed),
	KUNIT_CASE(only_huge_pages_are_registered_as_such),
	KUNIT_CASE(the_window_follows_what_the_link_holds),
	KUNIT_CASE(an_error_of_the_cq_explains_those_of_its_qp),
	KUNIT_CASE(the_first_completion_that_is_no_flush_is_kept),
	{}
};

static struct kunit_suite device_suite = {
	.name = "fidfd_device",
	.test_cases = device_cases,
};

kunit_test_suite(device_suite);
