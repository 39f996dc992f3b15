// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/metrics_page.h"

void family_begin(struct metrics_page *page, const char *name, const char *type, const char *help)
{
	page->family = name;
	evbuffer_add_printf(page->out, "# HELP halbach_%s %s\n# TYPE halbach_%s %s\n", name, help,
			    name, type);
}

void sample(const struct metrics_page *page, const char *const *labels, double value)
{
	evbuffer_add_printf(page->out, "halbach_%s", page->family);
	for (const char *const *label = labels; *label; label += 2) {
		evbuffer_add_printf(page->out, "%c%s=\"", label == labels ? '{' : ',', *label);
		/* No name here can hold a newline. */
		for (const char *at = label[1]; *at; at++) {
			if (*at == '"' || *at == '\\')
				evbuffer_add(page->out, "\\", 1);
			evbuffer_add(page->out, at, 1);
		}
		evbuffer_add_printf(page->out, "\"%s", label[2] ? "" : "}");
	}
	evbuffer_add_printf(page->out, " %.16g\n", value);
}

void single(struct metrics_page *page, const char *name, const char *type, const char *help,
	    double value)
{
	family_begin(page, name, type, help);
	sample(page, NO_LABELS, value);
}
