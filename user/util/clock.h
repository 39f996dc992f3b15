/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Clocks, in milliseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t clock_read_ms(clockid_t id)
{
	struct timespec now;

	clock_gettime(id, &now);
	return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

/* For intervals. */
static inline int64_t clock_ms(void)
{
	return clock_read_ms(CLOCK_MONOTONIC);
}

/* For what is shown. */
static inline int64_t clock_wall_ms(void)
{
	return clock_read_ms(CLOCK_REALTIME);
}

/*
 * For times that are stored, and that timeouts run from. It begins at the wall clock's time, and
 * does not follow its steps.
 */
int64_t clock_steady_ms(void);
/* What the wall clock would now call that steady time. */
int64_t clock_to_wall_ms(int64_t steady_ms);

/* The first whole second of CLOCK_MONOTONIC from that steady time on, and at least 1. */
uint32_t clock_to_kernel_second(int64_t steady_ms);

/* What ties the steady clock to the kernel's, so that a later process can go on with it. */
struct clock_origin {
	char boot[sizeof("01234567-89ab-cdef-0123-456789abcdef")];
	int64_t offset_ms;
};

struct clock_origin clock_steady_origin(void);
/* Before any thread starts. An origin from another boot is ignored. */
void clock_steady_resume(const char *boot, int64_t offset_ms);

static inline void clock_sleep_ms(int64_t ms)
{
	nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000 }, NULL);
}
