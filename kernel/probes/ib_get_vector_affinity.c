// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A driver may say which CPUs a completion vector interrupts. */
#include <rdma/ib_verbs.h>

static void __maybe_unused probe(struct ib_device *ibdev)
{
	ib_get_vector_affinity(ibdev, 0);
}
