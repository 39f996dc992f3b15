/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Parts of `status` that other commands print too. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

void print_backends(const json_t *backends, const char *indent, bool with_service);
