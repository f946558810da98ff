/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The controls of selftests/firmware/slow_firmware.c. */
#ifndef FIDFD_TEST_FIRMWARE_H
#define FIDFD_TEST_FIRMWARE_H

#include "common.h"

#define FIRMWARE "/sys/module/slow_firmware/parameters/"

static inline long long firmware_started(void)
{
	return file_number(FIRMWARE "started", "");
}

static inline long long firmware_expired(void)
{
	return file_number(FIRMWARE "expired", "");
}

static inline void firmware_release(long long command)
{
	file_write(FIRMWARE "released", "%lld", command);
}

static inline void firmware_slow(int ms)
{
	CHECK_EQ(0, shell("slow-firmware %d", ms));
}

static inline void firmware_fast(void)
{
	file_write(FIRMWARE "delay_ms", "0");
	firmware_release(firmware_started());
}

#endif
