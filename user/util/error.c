// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/printable.h"

void error_format(struct error *err, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(err->text, sizeof(err->text), format, arguments);
	va_end(arguments);
	text_make_printable(err->text);
}

void error_format_prefix(struct error *err, const char *format, ...)
{
	struct error cause = *err;
	struct error context;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(context.text, sizeof(context.text), format, arguments);
	va_end(arguments);
	error_format(err, "%s: %s", context.text, cause.text);
}
