/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Hands backends, with their health and drains, to the services that take over their ports. */
#pragma once

#include "state/model.h"

/*
 * For a model whose configuration has been edited since `before`, and that has yet to be settled.
 * `lines`, which may be null, gets one for each service that inherits from another.
 */
void model_inherit(struct model *model, const struct config *before, json_t *lines);
