/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A failure's message. Functions that take one return 0, or -1 with the message filled in. */
#pragma once

#include "util/mem.h"

struct error {
	char text[768];
};

void error_format(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_format_prefix(struct error *err, const char *format, ...) PRINTF(2, 3);

/* Both are -1, to be returned. "%m" is errno's text. They are macros so that analysers see that. */
#define error_set(err, ...) (error_format(err, __VA_ARGS__), -1)
/* Puts "context: " before the message. */
#define error_prefix(err, ...) (error_format_prefix(err, __VA_ARGS__), -1)
