/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Every bound on what a process or a peer can make the module hold. */
#ifndef FIDFD_LIMITS_H
#define FIDFD_LIMITS_H

#include "compat.h"

/* clang-format off */

/* For each user; the first four are defaults of module parameters */
#define FIDFD_MAX_OBJECTS	SZ_1M
#define FIDFD_MAX_CHANNELS	65536
#define FIDFD_MAX_LINGERING	4096
#define FIDFD_MAX_WORKERS	8192
#define FIDFD_MAX_SUBSCRIBERS	16

/* Queues */
#define FIDFD_MAX_CQ_SIZE	SZ_1M
#define FIDFD_MAX_EQ_SIZE	SZ_1M
#define FIDFD_DEF_EQ_SIZE	1024
#define FIDFD_MAX_SET_MEMBERS	65536
#define FIDFD_MAX_MEMBER_SETS	64
#define FIDFD_MAX_TRIGGERS	65536

/* For each domain */
#define FIDFD_MAX_EP_WORKERS	4
#define FIDFD_MAX_FAULT_WORKERS	8
#define FIDFD_MAX_REGIONS	SZ_1M
#define FIDFD_MAX_DOMAIN_KEYS	65536
#define FIDFD_MAX_AV_SIZE	SZ_16M
#define FIDFD_MAX_CACHE_ENTRIES	65536
#define FIDFD_MAX_PIN_MISSES	4096

/* For each operation */
#define FIDFD_MAX_MSG_SIZE	SZ_1T
#define FIDFD_MAX_VERBS_SIZE	SZ_1G
#define FIDFD_MAX_INJECT	SZ_4K
#define FIDFD_MAX_ATOMIC	SZ_2K
#define FIDFD_MAX_DATAGRAM	SZ_4K
#define FIDFD_MAX_BATCH		1024
#define FIDFD_MAX_CHUNK		SZ_2M

/* For each endpoint */
#define FIDFD_MAX_DEPTH		65536
#define FIDFD_MAX_CONTEXTS	512
#define FIDFD_MAX_CM_ENTRIES	4096
#define FIDFD_MAX_BACKLOG	4096
#define FIDFD_DEF_BACKLOG	1024
#define FIDFD_DEF_EP_CHANNELS	1024
#define FIDFD_MAX_HALF_OPEN	128
#define FIDFD_MAX_INJECTED	SZ_32G
#define FIDFD_DEF_INJECTED	SZ_16M
#define FIDFD_MAX_HELD_BYTES	SZ_32G
#define FIDFD_DEF_HELD_BYTES	SZ_64M
#define FIDFD_MAX_HELD		SZ_64M
#define FIDFD_DEF_HELD		SZ_1M
#define FIDFD_MAX_UNPAID	1024
#define FIDFD_MAX_KEYS		256
#define FIDFD_MAX_BOUNCES	256
#define FIDFD_DEF_EP_BUFFERS	2048
#define FIDFD_MAX_PAST_PEERS	1024
#define FIDFD_MAX_GAPS		4096
#define FIDFD_MAX_HELD_DATAGRAMS 1024
#define FIDFD_MAX_SENDERS	65536

/* clang-format on */

#endif
