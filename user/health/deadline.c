// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A check's deadline, which is put off by as long as the daemon has stalled. */
#include "health/attempt.h"

#include <errno.h>
#include <sys/param.h>

#include "util/addr.h"
#include "util/clock.h"
#include "util/loop.h"

#define BEAT_MS 25
#define STALL_MIN_MS 50
/* So that a daemon that is always late still comes to verdicts. */
#define EXTENSIONS_MAX 8

/* While checks are under way the checker runs at every beat, unless the event loop is held up. */
static void checker_note_time(struct checker *checker, int64_t now)
{
	int64_t late_ms = now - checker->seen_ms - BEAT_MS;

	if (checker->in_flight && late_ms > STALL_MIN_MS)
		checker->stalled_for_ms += late_ms;
	checker->seen_ms = now;
}

static void on_beat(UNUSED int fd, UNUSED short what, void *context)
{
	struct checker *checker = context;

	checker_note_time(checker, clock_ms());
	if (checker->in_flight)
		timer_set(checker->beat, BEAT_MS);
}

/* The time for which the event loop could not serve the check is not held against its backend. */
static bool attempt_extend(struct attempt *attempt)
{
	const struct probe *probe = attempt->probe;
	int64_t now = clock_ms();
	int64_t owed_ms;

	checker_note_time(probe->checker, now);
	owed_ms = MIN(probe->checker->stalled_for_ms - attempt->stalled_for_ms,
		      probe->target.check.timeout_ms);
	if (!owed_ms || attempt->extensions++ == EXTENSIONS_MAX)
		return false;
	attempt->stalled_for_ms = probe->checker->stalled_for_ms;
	attempt->deadline_ms = now + owed_ms;
	timer_set(attempt->deadline, owed_ms);
	if (attempt_renew_steering(attempt))
		attempt_end_locally(attempt, errno);
	return true;
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *context)
{
	struct attempt *attempt = context;
	const struct checker_hooks *hooks = &attempt->probe->checker->hooks;
	struct hb_addr stray = attempt->steered.address.family
				       ? hooks->stray_source(hooks->context, &attempt->steered)
				       : (struct hb_addr){ 0 };

	check_http_note_stage(attempt);
	if (stray.family)
		attempt_end(
			attempt, OUTCOME_FAIL,
			"it answers from the source address %s, and clients accept only the VIP; "
			"bind the server to the VIP",
			addr_text(&stray).text);
	else if (!attempt_extend(attempt))
		attempt_end(attempt, OUTCOME_FAIL, "timed out %s", attempt->stage);
}

void deadline_start(struct attempt *attempt)
{
	struct checker *checker = attempt->probe->checker;
	uint32_t timeout_ms = attempt->probe->target.check.timeout_ms;

	checker_note_time(checker, attempt->began_ms);
	if (!evtimer_pending(checker->beat, NULL))
		timer_set(checker->beat, BEAT_MS);
	attempt->stalled_for_ms = checker->stalled_for_ms;
	attempt->deadline_ms = attempt->began_ms + timeout_ms;
	attempt->deadline = evtimer_new(checker->base, on_deadline, attempt);
	timer_set(attempt->deadline, timeout_ms);
}

void deadline_open(struct checker *checker)
{
	checker->beat = evtimer_new(checker->base, on_beat, checker);
}

void deadline_close(struct checker *checker)
{
	event_free(checker->beat);
}
