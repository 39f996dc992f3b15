/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Loads the receiver's programs, and fills their maps. */
#pragma once

#include "receiver/program.h"

/* Loads them for its `config` and `state`. They carry on the counters of `before`. */
int receiver_load(struct receiver *receiver, const struct receiver *before, struct error *err);
