/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From single results to a backend's health: the counts of rise and fall. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "config/check.h"

/* How one check ended. */
enum outcome {
	OUTCOME_PASS,
	OUTCOME_FAIL,
	OUTCOME_DRAIN,
	OUTCOME_UNSURE, /* the fault was the balancer's own */
};

/*
 * Of a check that the backend has answered, but not as it should. To wait for `fall` of those would
 * leave clients on a former primary, so there one is enough, as for a drain.
 */
static inline enum outcome outcome_of_refusal(const struct check *check)
{
	return check->seeks_primary ? OUTCOME_DRAIN : OUTCOME_FAIL;
}

struct rise_fall {
	enum health health;
	bool has_passed;
	uint32_t passes; /* in a row */
	uint32_t failures;
};

/* Returns whether the health changed. */
bool rise_fall_note(struct rise_fall *rise_fall, enum outcome outcome, uint32_t rise,
		    uint32_t fall);
