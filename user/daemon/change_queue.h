/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Changes that wait for a pass. Those that have come together are taken as one batch, and each is
 * answered when its batch's pass has ended.
 */
#pragma once

#include "api/hooks.h"

struct change_queue;

/* What a batch asks of its pass. All false if it is empty. */
struct batch {
	bool has_changes;
	bool store;
	bool dry_run;
	bool detach;
	bool force;
};

struct reload_status {
	struct timing timing;
	struct error file_error; /* why the file on disk is not the one that runs, or "" */
};

struct change_queue *change_queue_open(const struct file_options *options);
/* It must be empty. */
void change_queue_close(struct change_queue *queue);

/* Both take over the change's `request`. */
void change_queue_append(struct change_queue *queue, const struct change *change);
void change_queue_prepend(struct change_queue *queue, const struct change *change);

/*
 * Takes the next batch. A dry run or a detach is always alone in its own, and forced
 * changes are apart from others.
 */
struct batch change_queue_take(struct change_queue *queue);
/*
 * Gives a copy of `running` with the batch's changes made, or null if all are invalid. It is the
 * only function here that runs on the worker.
 */
struct model *change_queue_edit(struct change_queue *queue, const struct model *running);
/* Answers the batch. Each answer gains the lines of `changes` and `warnings`; both may be null. */
void change_queue_answer(struct change_queue *queue, json_t *changes, json_t *warnings);
/* Sets the batch, a dry run, aside. Until it is answered, other changes overtake later dry runs. */
void change_queue_await_forecast(struct change_queue *queue);
void change_queue_answer_dry_run(struct change_queue *queue, json_t *forecast);
/* Refuses a batch of one. Of several any may be the cause, so each is queued again by itself. */
void change_queue_fail(struct change_queue *queue, const struct error *err);
/* Refuses all that are waiting, because the daemon is stopping. */
void change_queue_cancel(struct change_queue *queue);

struct reload_status change_queue_reloads(const struct change_queue *queue);
/* For a file that was refused at start. It stands until a reload. */
void change_queue_set_file_error(struct change_queue *queue, const struct error *err);

/* Makes events of a change's warnings, where there is no client to tell. */
void warnings_note(const json_t *warnings);
