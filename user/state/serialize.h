/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What a model has beyond its file, as the JSON that is stored:
 *
 *   "withdrawn":   true or false
 *   "interfaces":  [NAME...], whether the file or the command line gave them
 *   "overlay":     as in config/overlay.h, like "globals", which may be absent
 *   "blocks":      [{"prefix", "until", "kept_until", "version"}], which may be absent
 *   "drains":      [{"service", "backend", "since"}]
 *   "transitions": [{"service", "backend", "since", "source", "weight", "backup", "remove_at",
 *                    "handover", "port"}]
 *
 * A transition is a backend that is being removed, or a newcomer in a handover, whose "remove_at"
 * is 0. "backend" is a key as backend_key_text() writes it. "port" is there only if that lacks the
 * port that NAT sends to. Times are by clock_steady_ms().
 */
#pragma once

#include "state/model.h"

json_t *serialize_write(const struct model *model);
/* Into a new model of the stored file. */
int serialize_read(struct model *model, const json_t *state, struct error *err);
