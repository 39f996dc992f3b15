// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "health/rise_fall.h"

bool rise_fall_note(struct rise_fall *rise_fall, enum outcome outcome, uint32_t rise, uint32_t fall)
{
	enum health before = rise_fall->health;

	if (outcome == OUTCOME_UNSURE)
		return false;
	rise_fall->passes =
		outcome == OUTCOME_PASS ? rise_fall->passes + (rise_fall->passes < rise) : 0;
	rise_fall->failures =
		outcome == OUTCOME_FAIL ? rise_fall->failures + (rise_fall->failures < fall) : 0;
	/* Waiting for a rise guards against flapping, which a newcomer has not shown. */
	if (rise_fall->passes >= (rise_fall->has_passed ? rise : 1))
		rise_fall->health = HEALTH_UP;
	else if (rise_fall->failures >= fall)
		rise_fall->health = HEALTH_DOWN;
	else if (outcome == OUTCOME_DRAIN)
		rise_fall->health = HEALTH_DRAINING;
	rise_fall->has_passed |= outcome == OUTCOME_PASS;
	return rise_fall->health != before;
}
