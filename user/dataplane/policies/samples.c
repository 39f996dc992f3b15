// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/policies/samples.h"

#include <sys/param.h>

#define WINDOW (2 * HB_SAMPLE_SECOND)
#define LEASE (5 * HB_SAMPLE_SECOND)

static void samples_read(const struct hb_samples *ring, uint32_t now, struct samples *samples)
{
	const uint32_t taken = __atomic_load_n(&ring->taken, __ATOMIC_ACQUIRE);
	const struct hb_sample *oldest = &ring->ring[taken % HB_SAMPLES];
	int32_t window = MIN(now - ring->since, WINDOW);

	/* With many CPUs the ring holds less. */
	if (oldest->packets && now - oldest->time < (uint32_t)window)
		window = (int32_t)(now - oldest->time);
	samples->window_ms = window * 1000 / HB_SAMPLE_SECOND;
	for (const struct hb_sample *at = ring->ring; at < ring->ring + HB_SAMPLES; at++) {
		const uint32_t packets = __atomic_load_n(&at->packets, __ATOMIC_ACQUIRE);
		const struct hb_sample sample = *at;

		if (packets && packets == sample.packets && now - sample.time < (uint32_t)window)
			*array_push(samples) = sample;
	}
}

static int samples_renew(const struct program *program, struct samples *samples, struct error *err)
{
	struct hb_globals *globals = program->globals;
	uint64_t fine;
	uint32_t now;

	if (program_fine_now(program, &fine, err))
		return -1;
	now = fine >> HB_SAMPLE_TIME_SHIFT;
	if (!globals->sampling || globals->samples.until - now > LEASE)
		globals->samples.since = now;
	globals->samples.until = now + LEASE;
	__atomic_store_n(&globals->sampling, now ?: 1, __ATOMIC_RELEASE);
	samples_read(&globals->samples, now, samples);
	return 0;
}

int samples_collect(struct dataplane *dataplane, struct samples *samples, struct error *err)
{
	int result;

	*samples = (struct samples){ 0 };
	pthread_mutex_lock(&dataplane->lock);
	result = samples_renew(dataplane->program, samples, err);
	pthread_mutex_unlock(&dataplane->lock);
	return result;
}
