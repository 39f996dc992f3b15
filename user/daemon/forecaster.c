// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/forecaster.h"

#include <stdlib.h>

#include "daemon/worker.h"

struct forecaster {
	struct worker *worker;
	void (*done)(void *context, json_t *result);
	void *context;
	struct forecast *forecast;
	json_t *result;
};

static void forecast_job(void *context)
{
	struct forecaster *forecaster = context;

	forecaster->result = forecast_finish(forecaster->forecast);
}

static void forecast_done(void *context)
{
	const struct forecaster *forecaster = context;
	json_t *result = forecaster->result;

	forecaster->done(forecaster->context, result);
	json_decref(result);
}

struct forecaster *forecaster_open(struct event_base *base,
				   void (*done)(void *context, json_t *result), void *context,
				   struct error *err)
{
	struct forecaster forecaster = { worker_open(base, err), done, .context = context };

	return forecaster.worker ? mem_copy(&forecaster, 1, sizeof(forecaster)) : NULL;
}

void forecaster_close(struct forecaster *forecaster)
{
	if (forecaster)
		worker_close(forecaster->worker);
	free(forecaster);
}

void forecaster_start(struct forecaster *forecaster, struct forecast *forecast)
{
	forecaster->forecast = forecast;
	worker_start(forecaster->worker, forecast_job, forecast_done, forecaster);
}

bool forecaster_is_busy(const struct forecaster *forecaster)
{
	return worker_is_busy(forecaster->worker);
}
