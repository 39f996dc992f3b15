/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Keeps the events in the state directory, so that they outlast the daemon. It writes on a thread
 * of its own, and a slow or full disk only costs events.
 */
#pragma once

#include "util/error.h"

struct journal;

/* Restores what the last daemon wrote. The directory must be locked. */
struct journal *journal_open(const char *directory, struct error *err);
/* Writes what is left. */
void journal_close(struct journal *journal);
