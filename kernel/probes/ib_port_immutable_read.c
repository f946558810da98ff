// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A port's fixed attributes are read through a helper. */
#include <rdma/ib_verbs.h>

static void __maybe_unused probe(struct ib_device *ibdev)
{
	ib_port_immutable_read(ibdev, 1);
}
