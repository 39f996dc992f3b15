/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads the state directory of release 0.1.0. Nothing else knows that format. */
#pragma once

#include <jansson.h>

/* Turns format 1 into format 2, in place. What is damaged stays so, for the reader to refuse. */
void migrate_v1(json_t *state);
