/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Between the model and the checker: what is to be probed, and what the probes have found. */
#pragma once

#include "reconcile/probe_target.h"
#include "reconcile/reconcile.h"

struct watched {
	struct probe *probes[PROBES_PER_MEMBER]; /* null where there is none */
};

struct watch {
	struct checker *checker;
	ARRAY(struct watched) members; /* of all pools in turn */
	ARRAY(size_t) firsts; /* where each pool's begin */
};

/* The model and the report must last until the next call has returned. */
void watch_sync(struct watch *watch, const struct model *model, const struct report *report);
void watch_close(struct watch *watch);

/* Gives a copy of the watched model the health that the probes have found. */
void watch_apply(const struct watch *watch, struct model *copy);
/* What is wrong, by the last checks: "connection refused (tcp 192.0.2.10:80)", or "". */
struct error watch_reason(const struct watch *watch, size_t pool, size_t member);
/* Notes an event for each member whose health differs between the two. `after` is watched. */
void watch_note_changes(const struct watch *watch, const struct model *before,
			const struct model *after);
