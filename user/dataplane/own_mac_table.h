/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Writes include/own_macs.h while packets read it. */
#pragma once

#include <stddef.h>

#include "own_macs.h"

/* Earlier entries get the better places. Gives how many of them found none. */
size_t own_macs_add(struct hb_own_macs *table, const __u64 *entries, size_t count);
void own_macs_remove_others(struct hb_own_macs *table, const __u64 *entries, size_t count);
