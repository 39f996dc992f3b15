// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STEP_MIN_MS 100

static struct clock_origin origin;
static pthread_once_t origin_once = PTHREAD_ONCE_INIT;

static void origin_init(void)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

	origin.offset_ms = clock_wall_ms() - clock_ms();
	if (!file)
		return;
	if (!fgets(origin.boot, sizeof(origin.boot), file))
		*origin.boot = '\0';
	fclose(file);
}

struct clock_origin clock_steady_origin(void)
{
	pthread_once(&origin_once, origin_init);
	return origin;
}

void clock_steady_resume(const char *boot, int64_t offset_ms)
{
	if (*boot && !strcmp(boot, clock_steady_origin().boot))
		origin.offset_ms = offset_ms;
}

int64_t clock_steady_ms(void)
{
	return clock_steady_origin().offset_ms + clock_ms();
}

/* Two readings differ a little even without a step, which would make shown times flicker. */
int64_t clock_to_wall_ms(int64_t steady_ms)
{
	int64_t step_ms = -clock_steady_ms() + clock_wall_ms();

	return steady_ms + (llabs(step_ms) < STEP_MIN_MS ? 0 : step_ms);
}

uint32_t clock_to_kernel_second(int64_t steady_ms)
{
	const int64_t ms = steady_ms - clock_steady_origin().offset_ms;

	return ms > 0 ? (ms + 999) / 1000 : 1;
}
