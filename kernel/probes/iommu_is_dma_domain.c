// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A helper says whether the DMA API manages an IOMMU domain. */
#include <linux/iommu.h>

static void __maybe_unused probe(struct iommu_domain *domain)
{
	iommu_is_dma_domain(domain);
}
