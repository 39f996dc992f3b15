/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A file that lists backends: "ADDRESS [WEIGHT]" on each line, or a YAML or JSON list. */
#pragma once

#include "config/config.h"

/* Adds them to the service. */
int backend_list_parse(struct service *service, const char *name, const struct buffer *text,
		       struct error *err);
