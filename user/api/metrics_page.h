/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Writes Prometheus' text format. */
#pragma once

#include <event2/buffer.h>

#include "api/snapshot.h"

/* Names and values in turn. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define NO_LABELS LABELS(NULL)

struct metrics_page {
	struct evbuffer *out;
	const struct snapshot *snapshot;
	const char *family; /* the one being written */
};

void family_begin(struct metrics_page *page, const char *name, const char *type, const char *help);
void sample(const struct metrics_page *page, const char *const *labels, double value);
/* A family with one sample. */
void single(struct metrics_page *page, const char *name, const char *type, const char *help,
	    double value);
