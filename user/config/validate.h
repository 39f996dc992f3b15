/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The rules that span settings or services. Those for a single value are in its type. */
#pragma once

#include "config/config.h"

/*
 * The data path can search so many port ranges for one VIP. With more, it needs an entry for each
 * port of the short ones, so every port of that VIP counts towards COMBINATIONS_MAX.
 */
#define VIP_RANGES_MAX 16384

int config_validate(const struct config *config, struct config_error *error);
/* `weight` is the sum of the backends' weights. Any other algorithm passes. */
int config_validate_ring(const struct table_method *method, uint64_t weight, struct error *err);
