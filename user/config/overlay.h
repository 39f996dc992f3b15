/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What commands have changed, as the difference between the file and what runs. It is computed,
 * never edited, so an entry goes by itself once the file agrees with it.
 *
 *   overlay: { SERVICE: null | { "added": true?, SETTING: value..., "backends": backends? } }
 *   backends: { BACKEND: null | { "source": "command"?, SETTING: value... } }
 *
 * Null removes. A service with "added", or a backend with "source", is created if the file lacks
 * it. Any other entry only changes its object, and goes if the file drops that.
 */
#pragma once

#include "config/config.h"

/* Gives the file the backends that it lists, though a command removed and added them again. */
void overlay_settle_sources(const struct config *file, struct config *running);
/* The sources must be settled. */
json_t *overlay_between(const struct config *file, const struct config *running);
int overlay_apply(struct config *config, const json_t *overlay, struct error *err);

/* The global settings are kept apart, as { SETTING: value... }. Null is none. */
json_t *overlay_globals_between(const struct config *file, const struct config *running);
int overlay_apply_globals(struct config *config, const json_t *globals, struct error *err);
