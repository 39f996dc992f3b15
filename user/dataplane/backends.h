/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The backends map, which is also the record of who has which id. An id is free, then live, then
 * retired; only the sweep that clears its last flow entries makes it free again.
 */
#pragma once

#include <stdint.h>

#include "dataplane/plan.h"

/* Gives each backend of the plan the id that it has, or a free one. False if those run out. */
bool backends_assign(const struct hb_backend *backends, struct plan *plan);
/* These two return whether packets in flight must finish before the map is changed again. */
bool backends_publish(struct hb_backend *backends, struct plan *plan);
bool backends_retire_others(struct hb_backend *backends, const struct plan *plan);

static inline uint32_t backend_service(const struct hb_backend *backend)
{
	return backend->word >> HB_BACKEND_SERVICE_SHIFT;
}

static inline bool backend_is_retired(const struct hb_backend *backend)
{
	return backend->key.address.family && !backend_service(backend);
}

uint16_t ticks_from_ms(uint32_t ms);
