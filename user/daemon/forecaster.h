/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finishes the forecasts of dry runs on a thread of its own, so that passes need not wait. */
#pragma once

#include <event2/event.h>

#include "reconcile/forecast.h"

struct forecaster;

/* `done` is called on the event loop. The result stays the forecaster's. */
struct forecaster *forecaster_open(struct event_base *base,
				   void (*done)(void *context, json_t *result), void *context,
				   struct error *err);
/* Lets a running one end. */
void forecaster_close(struct forecaster *forecaster);
/* One at a time. */
void forecaster_start(struct forecaster *forecaster, struct forecast *forecast);
bool forecaster_is_busy(const struct forecaster *forecaster);
