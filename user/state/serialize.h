/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a model has beyond its file, as the JSON that is stored. */
#pragma once

#include "state/model.h"

json_t *state_encode(const struct model *model);
/* Into a new model of the stored file. */
int state_decode(struct model *model, const json_t *state, struct error *err);
