/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* YAML as a JSON tree that remembers where each part stood. Every scalar is kept as a string. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "config/config_error.h"
#include "util/file.h"

struct origin;

#define DOCUMENT_VALUES_MAX 1000000
/* So many plain items of a list take about the memory of one other value, and count as one. */
#define ITEMS_PER_VALUE 3

struct document {
	const char *name; /* for messages; not owned */
	json_t *root; /* null if the file holds nothing */
	ARRAY(struct origin) origins;
};

/* Free the document after a failure too. */
int document_parse(struct document *document, const char *name, const struct buffer *text,
		   struct error *err);
void document_free(struct document *document);
/* Puts "file:line:column" before the message. Always -1. */
int document_locate(const struct document *document, const struct config_error *error);

/* Writes any JSON tree as YAML. */
int document_write(const json_t *root, FILE *to, struct error *err);
