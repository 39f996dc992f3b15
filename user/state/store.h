/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The state directory. `state.json` has the overlay and the backends that are drained or on their
 * way out, and names a copy of the last good file. Replacing it is what commits a change.
 * `spare.json` has the same, in case that is damaged. "clock" in them is the origin of the
 * steady clock, which their times are by.
 */
#pragma once

#include "state/model.h"

#define STORE_FORMAT 2

struct store;

/* Creates and locks the directory. */
struct store *store_open(const char *directory, struct error *err);
void store_close(struct store *store);

/* Leaves `*model` null if nothing is stored. */
int store_load(struct store *store, struct model **model, struct error *err);
/*
 * Whether the directory is still in the format of an earlier release. Loading leaves it so, and
 * only a confirmed save ends that release's ability to read it.
 */
bool store_has_old_format(const struct store *store);
int store_save(struct store *store, const struct model *model, struct error *err);
/* One of these follows each save, whether it failed or not. */
void store_confirm(struct store *store);
void store_undo(struct store *store);
/* Rewrites a directory of an old format. After a failure it is as it was, and still usable. */
void store_upgrade(struct store *store, const struct model *model);
/* Writes the model that runs if the directory has lost any file, or has been replaced. */
int store_refresh(struct store *store, const struct model *model, struct error *err);
