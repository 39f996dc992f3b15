/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps the marks and the filter that include/exception_map.h describes. */
#pragma once

#include "dataplane/program.h"

/* For each slot that is to move, and each backend that is to lose one. A mark too many is safe. */
void exceptions_mark_slot(struct hb_exceptions *exceptions, uint32_t service, uint32_t slot);
void exceptions_mark_backend(struct hb_exceptions *exceptions, uint32_t backend);
/* Every slot, of a table of any size. */
void exceptions_mark_service(struct hb_exceptions *exceptions, uint32_t service);
/* Every slot of those rows, once entries have been put in. Unlike the rest, safe beside a sweep. */
void exceptions_mark_rows(struct hb_exceptions *exceptions, uint64_t rows);
/* For a flow table of which nothing is known. */
void exceptions_mark_all(struct hb_exceptions *exceptions);

/* The entries that one sweep has found may be exceptions. */
struct exception_list {
	bool wanted; /* false if there are no marks, or moves have yet to settle */
	uint64_t *filter; /* at its greatest size; null until it has any */
	uint64_t count;
	uint64_t rows;
};

struct exception_list exceptions_begin_sweep(struct hb_exceptions *exceptions, uint32_t now);
/* For an entry whose backend does not tell its service. */
#define ANY_SERVICE 0

void exception_list_add(struct exception_list *list, uint32_t service, uint64_t entry);
/* After a whole sweep: installs the filter, and clears the marks that it makes needless. */
void exceptions_end_sweep(struct hb_exceptions *exceptions, struct exception_list *list);
