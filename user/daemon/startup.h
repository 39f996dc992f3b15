/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The first pass: from the stored state and the file, over whatever program is running. */
#pragma once

#include "reconcile/reconcile.h"

struct startup {
	const struct file_options *options;
	struct store *store;
	struct reconciler *reconciler; /* zeroed; close it after a failure too */
	struct pmtus *pmtus; /* gains those that the running program knows */
	/* As in struct pass. */
	int (*check)(const struct config *config, const struct config *previous, struct error *err);

	struct error file_error; /* if not "", the file was refused, and the last good one runs */
};

int startup_run(struct startup *startup, struct error *err);
