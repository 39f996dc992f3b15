/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The backends' maps, which are also the record of who has which id. An id is free, then live, then
 * retired; only the sweep that clears its last flow entries makes it free again.
 */
#pragma once

#include "dataplane/plan.h"
#include "dataplane/program.h"
#include "util/succession.h"

/* Gives each backend of the plan the id that it has, or a free one. False if those run out. */
bool backends_assign(const struct program *program, const struct successions *successions,
		     struct plan *plan);
/* These three return whether packets in flight must finish before the maps are changed again. */
bool backends_publish(const struct program *program, struct plan *plan);
bool backends_publish_service(const struct program *program, struct plan_service *service);
bool backends_retire_others(const struct program *program, const struct plan *plan);
/* Once no packet tracks what the plan does not: has the sweep clear such entries. */
void backends_end_tracking(const struct program *program, const struct plan *plan);
/* Whether the plan tracks anything again, so that such entries must be cleared first. */
bool backends_resume_tracking(const struct program *program, const struct plan *plan);

/* 0 unless it is live. */
static inline uint32_t backend_service(const struct program *program, uint32_t id)
{
	return program->globals->backends[id].word >> HB_BACKEND_SERVICE_SHIFT;
}

/* It is live, or its flows have passed to heirs. */
static inline bool backend_has_flows(const struct program *program, uint32_t id)
{
	return backend_service(program, id) || program->globals->backend_info[id].former;
}

static inline bool backend_is_free(const struct program *program, uint32_t id)
{
	return !program->globals->backend_info[id].key.address.family;
}

static inline const struct hb_path *backend_live_path(const struct program *program, uint32_t id)
{
	return &program->globals->paths[hb_path_index(id, program->globals->backends[id].word)];
}

uint16_t ticks_from_ms(uint32_t ms);
