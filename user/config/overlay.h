/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What commands have changed, as the difference between the file and what runs. It is computed,
 * never edited, so an entry goes by itself once the file agrees with it.
 *
 *   { SERVICE: null | { "added": true?, SETTING: value..., "backends": { BACKEND: null | {...} } }
 * }
 *
 * Null removes. An entry without "added" only changes its object, and goes if the file drops that.
 */
#pragma once

#include "config/config.h"

json_t *overlay_between(const struct config *file, const struct config *running);
int overlay_apply(struct config *config, const json_t *overlay, struct error *err);
