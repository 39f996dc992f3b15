/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `single_primary` asks of a service's other settings. */
#pragma once

#include "config/config.h"

/* Replaces the defaults that contradict it, unless `values`, which were just read, name them. */
void single_primary_imply(struct service *service, const json_t *values);
/* Why it could not keep its promise, or null. */
const char *single_primary_objection(const struct service *service);
