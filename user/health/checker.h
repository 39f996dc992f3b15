/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Runs the probes, on the event loop: each distinct one once, spread over its interval. */
#pragma once

#include "health/probe.h"

/* One backend's need of a probe. */
struct probe_spec {
	struct probe_target target;
	enum health health; /* what a new probe starts from */
	/* Or 0; a check then starts at once, unless one has passed since. */
	int64_t awaited_ms;
	struct probe *probe; /* set by checker_sync() */
};

struct checker *checker_open(struct event_base *base, const struct checker_hooks *hooks);
void checker_close(struct checker *checker);
/* For any thread. */
void checker_sort(struct probe_spec **specs, size_t count);
/* Sorted. From now on exactly these run; those that already do keep their state and pace. */
void checker_sync(struct checker *checker, struct probe_spec *const *specs, size_t count);
struct checker_counts checker_count(const struct checker *checker);
