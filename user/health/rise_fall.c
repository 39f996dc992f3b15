// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "health/rise_fall.h"

bool verdict_note(struct verdict *verdict, enum outcome outcome, uint32_t rise, uint32_t fall)
{
	enum health before = verdict->health;

	if (outcome == OUTCOME_UNSURE)
		return false;
	verdict->passes = outcome == OUTCOME_PASS ? verdict->passes + (verdict->passes < rise) : 0;
	verdict->failures =
		outcome == OUTCOME_FAIL ? verdict->failures + (verdict->failures < fall) : 0;
	/* Waiting for a rise guards against flapping, which a newcomer has not shown. */
	if (verdict->passes >= (verdict->has_passed ? rise : 1))
		verdict->health = HEALTH_UP;
	else if (verdict->failures >= fall)
		verdict->health = HEALTH_DOWN;
	else if (outcome == OUTCOME_DRAIN)
		verdict->health = HEALTH_DRAINING;
	verdict->has_passed |= outcome == OUTCOME_PASS;
	return verdict->health != before;
}
