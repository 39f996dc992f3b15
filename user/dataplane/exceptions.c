// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/exceptions.h"

#include <pthread.h>
#include <string.h>

#include "util/mem.h"

/* Moves settle after so long without another. By then, busy flows have shown whether they agree. */
#define SETTLE_TICKS 2
/* Or after this long, if they go on. */
#define UNSETTLED_TICKS_MAX (60000 / HB_TICK_MS)

/* 16 bits for each entry; under 1% of other flows then pass the filter. */
#define FILTER_ENTRIES_PER_WORD 4
#define MARKS_MOVED 0x55

/* Held to begin and end a sweep, and to mark beside one. */
static pthread_mutex_t settling = PTHREAD_MUTEX_INITIALIZER;

static void exceptions_unsettle(struct hb_exceptions *exceptions)
{
	exceptions->unsettled = true;
	exceptions->last_move = HB_JUST_NOW;
}

/* A change and a failover may both be marking. */
void exceptions_mark_slot(struct hb_exceptions *exceptions, uint32_t service, uint32_t slot)
{
	uint8_t mark = (HB_MARK_MOVED | HB_MARK_MOVING) << hb_mark_shift(slot);
	uint32_t row = service % HB_MARK_ROWS;
	uint8_t *marks = &exceptions->marks[row][hb_mark_byte(slot)];

	exceptions_unsettle(exceptions);
	if (!(exceptions->marked_rows >> row & 1))
		__atomic_or_fetch(&exceptions->marked_rows, UINT64_C(1) << row, __ATOMIC_RELAXED);
	if (mark & ~*marks)
		__atomic_or_fetch(marks, mark, __ATOMIC_RELAXED);
}

void exceptions_mark_backend(struct hb_exceptions *exceptions, uint32_t backend)
{
	exceptions_unsettle(exceptions);
	exceptions->last_loss[backend] = HB_JUST_NOW;
}

void exceptions_mark_service(struct hb_exceptions *exceptions, uint32_t service)
{
	exceptions_mark_slot(exceptions, service, 0);
	memset(exceptions->marks[service % HB_MARK_ROWS], 0xff, sizeof(exceptions->marks[0]));
}

void exceptions_mark_rows(struct hb_exceptions *exceptions, uint64_t rows)
{
	pthread_mutex_lock(&settling);
	for (uint32_t row = 0; row < HB_MARK_ROWS; row++)
		if (rows >> row & 1)
			exceptions_mark_service(exceptions, row);
	pthread_mutex_unlock(&settling);
}

void exceptions_mark_all(struct hb_exceptions *exceptions)
{
	exceptions_mark_rows(exceptions, UINT64_MAX);
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++)
		exceptions_mark_backend(exceptions, id);
}

/* No sweep begins during a change, so whatever was marked before this one has moved by now. */
static void exceptions_date_moves(struct hb_exceptions *exceptions, uint32_t now)
{
	if (exceptions->last_move != HB_JUST_NOW)
		return;
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++)
		if (exceptions->last_loss[id] == HB_JUST_NOW)
			exceptions->last_loss[id] = now;
	exceptions->first_unsettled_move = exceptions->first_unsettled_move ?: now;
	exceptions->last_move = now;
}

struct exception_list exceptions_begin_sweep(struct hb_exceptions *exceptions, uint32_t now)
{
	struct exception_list list = { .count = 0 };

	pthread_mutex_lock(&settling);
	exceptions_date_moves(exceptions, now);
	if (exceptions->unsettled)
		list.wanted = now > exceptions->last_move + SETTLE_TICKS ||
			      now > exceptions->first_unsettled_move + UNSETTLED_TICKS_MAX;
	else
		list.wanted = exceptions->marked_rows;
	pthread_mutex_unlock(&settling);
	return list;
}

void exception_list_add(struct exception_list *list, uint32_t service, uint64_t entry)
{
	uint32_t fingerprint = hb_flow_fingerprint(entry);

	if (!list->filter)
		list->filter = mem_alloc(HB_FILTER_WORDS_MAX, sizeof(*list->filter));
	list->filter[fingerprint % HB_FILTER_WORDS_MAX] |= hb_filter_bits(fingerprint);
	list->rows |= service == ANY_SERVICE ? UINT64_MAX : UINT64_C(1) << service % HB_MARK_ROWS;
	list->count++;
}

/*
 * A smaller filter stays in a faster cache. Packets read it while it is written, and every word has
 * the true exceptions both before and after.
 */
static void filter_install(struct hb_exceptions *exceptions, struct exception_list *list)
{
	uint32_t words = HB_FILTER_WORDS_MAX;

	while (words > 1 && (uint64_t)words / 2 * FILTER_ENTRIES_PER_WORD >= list->count) {
		words /= 2;
		for (uint32_t i = 0; i < words; i++)
			list->filter[i] |= list->filter[words + i];
	}
	for (uint32_t i = 0; i < words; i++)
		if (exceptions->filter[words + i] != list->filter[i])
			__atomic_store_n(&exceptions->filter[words + i], list->filter[i],
					 __ATOMIC_RELAXED);
	__atomic_store_n(&exceptions->filter_mask, words - 1, __ATOMIC_SEQ_CST);
}

static void row_settle(struct hb_exceptions *exceptions, uint32_t row, bool has_exceptions)
{
	uint8_t *marks = exceptions->marks[row];

	if (!has_exceptions) {
		memset(marks, 0, sizeof(exceptions->marks[row]));
		exceptions->marked_rows &= ~(UINT64_C(1) << row);
		return;
	}
	for (size_t i = 0; exceptions->unsettled && i < sizeof(exceptions->marks[row]); i++)
		marks[i] &= MARKS_MOVED;
}

static void exceptions_settle(struct hb_exceptions *exceptions, struct exception_list *list)
{
	if (list->count)
		filter_install(exceptions, list);
	for (uint32_t row = 0; row < HB_MARK_ROWS; row++)
		if (exceptions->marked_rows >> row & 1)
			row_settle(exceptions, row, list->rows >> row & 1);
	exceptions->first_unsettled_move = 0;
	exceptions->unsettled = false;
}

void exceptions_end_sweep(struct hb_exceptions *exceptions, struct exception_list *list)
{
	pthread_mutex_lock(&settling);
	/* The list may lack what a failover has moved during the sweep, or a peer has sent. */
	if (list->wanted && exceptions->last_move != HB_JUST_NOW)
		exceptions_settle(exceptions, list);
	pthread_mutex_unlock(&settling);
}
