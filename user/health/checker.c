// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "health/checker.h"

#include <errno.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "health/attempt.h"
#include "util/addr.h"
#include "util/clock.h"
#include "util/loop.h"
#include "util/shared.h"

/* Checks start in bunches, which keeps the caches warm: so many in an interval, or more. */
#define BUNCHES 20
#define BUNCH_GAP_MAX_MS 50
#define FIRST_CHECKS_PER_MS 5
/* A timeout that is longer than the interval makes checks overlap. */
#define OVERLAP_MAX 16
#define TLS_IN_FLIGHT_MAX 256
#define TROUBLE_REPEAT_MS 60000
#define GOLDEN_RATIO 0x9e3779b9U

static bool probe_is_tls(const struct probe *probe)
{
	return probe->target.check.type == CHECK_HTTPS;
}

static struct short_text probe_text(const struct probe *probe)
{
	const struct probe_target *target = &probe->target;
	const struct hb_addr *address =
		target->vip.family ? &target->vip : &target->backend.address;
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%s %.53s", check_type_names[target->check.type],
		 (target->check.port ? endpoint_text(address, target->check.port)
				     : addr_text(address))
			 .text);
	return out;
}

static void probe_set_reason(struct probe *probe, const char *reason)
{
	char *text = mem_format("%s (%s)", reason, probe_text(probe).text);

	shared_release(probe->reason);
	probe->reason = memcpy(shared_new(strlen(text) + 1, NULL), text, strlen(text) + 1);
	free(text);
}

/* Gives back all that it holds but its place in the probe's list. */
static void attempt_stop(struct attempt *attempt)
{
	struct checker *checker = attempt->probe->checker;

	if (attempt->stopped)
		return;
	attempt->stopped = true;
	if (attempt->io)
		event_free(attempt->io);
	check_http_cancel(attempt);
	check_socket_cancel(attempt);
	attempt_close_socket(attempt);
	event_free(attempt->deadline);
	free(attempt->matcher);
	checker->in_flight--;
	checker->tls_in_flight -= probe_is_tls(attempt->probe);
	if (!TAILQ_EMPTY(&checker->tls_queue))
		timer_set(checker->tls_turn, 0);
}

/* Frees the oldest, and gives the next. */
static struct attempt *attempt_free(struct attempt *attempt)
{
	struct attempt *next = STAILQ_NEXT(attempt, link);

	attempt_stop(attempt);
	STAILQ_REMOVE_HEAD(&attempt->probe->attempts, link);
	attempt->probe->attempt_count--;
	free(attempt);
	return next;
}

static void probe_judge(struct probe *probe, const struct attempt *attempt)
{
	struct checker *checker = probe->checker;
	bool changed = rise_fall_note(&probe->rise_fall, attempt->outcome, probe->target.check.rise,
				      probe->target.check.fall);

	checker->counts.outcomes[attempt->outcome]++;
	probe->unsure = attempt->outcome == OUTCOME_UNSURE;
	if (probe->unsure && (!checker->troubled_ms ||
			      attempt->began_ms - checker->troubled_ms > TROUBLE_REPEAT_MS)) {
		checker->troubled_ms = attempt->began_ms;
		checker->hooks.troubled(checker->hooks.context, attempt->reason);
	}
	if (attempt->outcome == OUTCOME_PASS) {
		changed |= probe->passed_ms < probe->awaited_ms &&
			   attempt->began_ms >= probe->awaited_ms;
		probe->passed_ms = attempt->began_ms;
	} else {
		probe_set_reason(probe, attempt->reason);
		probe->reason_ms = attempt->began_ms;
	}
	if (!changed)
		return;
	probe->changed_ms = clock_ms();
	checker->hooks.changed(checker->hooks.context);
}

/*
 * Checks that overlap are judged in the order in which they began, or "in a row" would mean little.
 */
static void attempt_conclude(struct attempt *attempt, enum outcome outcome)
{
	struct probe *probe = attempt->probe;

	attempt->outcome = outcome;
	attempt_stop(attempt);
	for (attempt = STAILQ_FIRST(&probe->attempts); attempt && attempt->stopped;
	     attempt = attempt_free(attempt))
		probe_judge(probe, attempt);
}

void attempt_end(struct attempt *attempt, enum outcome outcome, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(attempt->reason, sizeof(attempt->reason), format, arguments);
	va_end(arguments);
	text_make_printable(attempt->reason);
	attempt_conclude(attempt, outcome);
}

void attempt_pass(struct attempt *attempt)
{
	attempt_conclude(attempt, OUTCOME_PASS);
}

void attempt_end_locally(struct attempt *attempt, int error)
{
	attempt_end(attempt, OUTCOME_UNSURE, "the balancer cannot check: %s", strerror(error));
}

void attempt_end_with_errno(struct attempt *attempt, int error)
{
	static const struct {
		int error;
		const char *reason;
	} remote[] = {
		{ ECONNREFUSED, "connection refused" }, { ECONNRESET, "connection reset" },
		{ EPIPE, "connection reset" },		{ ETIMEDOUT, "timed out" },
		{ EHOSTUNREACH, "host unreachable" },	{ EHOSTDOWN, "host unreachable" },
		{ ENETUNREACH, "network unreachable" }, { ENOPROTOOPT, "protocol unreachable" },
		{ ENONET, "host unreachable" },		{ EPROTO, "rejected by an ICMP error" },
		{ EACCES, "prohibited by a firewall" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(remote); i++) {
		if (error == remote[i].error) {
			attempt_end(attempt, OUTCOME_FAIL, "%s", remote[i].reason);
			return;
		}
	}
	attempt_end_locally(attempt, error);
}

static void probe_attempt(struct probe *probe)
{
	struct checker *checker = probe->checker;
	struct attempt *attempt = mem_alloc(1, sizeof(*attempt));

	*attempt = (struct attempt){ .probe = probe,
				     .began_ms = clock_ms(),
				     .outcome = OUTCOME_UNSURE,
				     .id = checker->next_id++,
				     .fd = -1 };
	deadline_start(attempt);
	STAILQ_INSERT_TAIL(&probe->attempts, attempt, link);
	probe->attempt_count++;
	checker->in_flight++;
	checker->tls_in_flight += probe_is_tls(probe);
	if (probe->target.path_error)
		attempt_end(attempt, OUTCOME_FAIL, "%s", probe->target.path_error);
	else if (checker->in_flight > checker->in_flight_max)
		attempt_end_locally(attempt, EMFILE);
	else if (probe_is_http(probe) && !probe->target.check.header)
		check_http_start(attempt);
	else
		check_socket_start(attempt);
}

/* One for each turn of the loop, since a handshake takes milliseconds of CPU. */
static void on_tls_turn(UNUSED int fd, UNUSED short what, void *context)
{
	struct checker *checker = context;
	struct probe *probe = TAILQ_FIRST(&checker->tls_queue);

	if (!probe || checker->tls_in_flight >= TLS_IN_FLIGHT_MAX)
		return;
	TAILQ_REMOVE(&checker->tls_queue, probe, queue_link);
	probe->queued = false;
	probe_attempt(probe);
	timer_set(checker->tls_turn, 0);
}

static int64_t probe_bunch_ms(const struct probe *probe)
{
	int64_t gap = MIN(probe->target.check.interval_ms / BUNCHES, BUNCH_GAP_MAX_MS);

	return roundup(probe->due_ms, gap);
}

static void probe_schedule(struct probe *probe, int64_t now)
{
	while (probe->due_ms <= now)
		probe->due_ms += probe->target.check.interval_ms;
	timer_set(probe->timer, probe_bunch_ms(probe) - now);
}

static void on_due(UNUSED int fd, UNUSED short what, void *context)
{
	struct probe *probe = context;
	int64_t now = clock_ms();

	probe_schedule(probe, now);
	if (probe->queued || probe->attempt_count >= OVERLAP_MAX)
		return;
	if (!probe_is_tls(probe)) {
		probe_attempt(probe);
		return;
	}
	probe->queued = true;
	TAILQ_INSERT_TAIL(&probe->checker->tls_queue, probe, queue_link);
	timer_set(probe->checker->tls_turn, 0);
}

static struct probe *probe_new(struct checker *checker, const struct probe_spec *spec, int64_t now)
{
	struct probe *probe = mem_alloc(1, sizeof(*probe));
	/* However many probes there are, multiples of the golden ratio lie evenly. */
	uint32_t phase = ++checker->created * GOLDEN_RATIO;

	probe->target = spec->target;
	probe->rise_fall = (struct rise_fall){ .health = spec->health,
					       .has_passed = spec->health != HEALTH_STARTING };
	probe->checker = checker;
	STAILQ_INIT(&probe->attempts);
	probe->timer = evtimer_new(checker->base, on_due, probe);
	probe->due_ms = now - now % spec->target.check.interval_ms +
			((uint64_t)phase * spec->target.check.interval_ms >> 32);
	if (spec->health > HEALTH_UP)
		probe_set_reason(probe, "not checked again yet");
	probe_schedule(probe, now);
	return probe;
}

static void probe_free(struct probe *probe)
{
	if (probe->queued)
		TAILQ_REMOVE(&probe->checker->tls_queue, probe, queue_link);
	for (struct attempt *attempt = STAILQ_FIRST(&probe->attempts); attempt;)
		attempt = attempt_free(attempt);
	event_free(probe->timer);
	shared_release(probe->reason);
	free(probe);
}

static int target_order(const struct probe_target *a, const struct probe_target *b)
{
	return memcmp(a, b, offsetof(struct probe_target, stream) + sizeof(a->stream))
		       ?: check_order(&a->check, &b->check);
}

/* Among equal specs, one whose health is known comes first, so that a new probe starts from it. */
static int spec_order(const void *left, const void *right)
{
	const struct probe_spec *a = *(struct probe_spec *const *)left;
	const struct probe_spec *b = *(struct probe_spec *const *)right;

	return target_order(&a->target, &b->target) ?: (int)(b->health - a->health);
}

void checker_sort(struct probe_spec **specs, size_t count)
{
	mem_sort((void *)specs, count, sizeof(struct probe_spec *), spec_order);
}

void checker_sync(struct checker *checker, struct probe_spec *const *specs, size_t count)
{
	typeof(checker->probes) old = checker->probes;
	struct probe *probe = NULL;
	int64_t now = clock_ms();
	int64_t hurried = 0;
	size_t at = 0;

	checker->probes = (typeof(old)){ 0 };
	for (size_t i = 0; i < count; i++) {
		struct probe_spec *spec = specs[i];

		if (!probe || target_order(&probe->target, &spec->target)) {
			while (at < old.count &&
			       target_order(&old.items[at]->target, &spec->target) < 0)
				probe_free(old.items[at++]);
			probe = at < old.count &&
						!target_order(&old.items[at]->target, &spec->target)
					? old.items[at++]
					: probe_new(checker, spec, now);
			probe->target = spec->target;
			*array_push(&checker->probes) = probe;
		}
		if (spec->awaited_ms > probe->awaited_ms) {
			int64_t turn_ms = hurried++ / FIRST_CHECKS_PER_MS;

			probe->awaited_ms = spec->awaited_ms;
			if (probe->passed_ms >= probe->awaited_ms)
				checker->hooks.changed(checker->hooks.context);
			timer_set(probe->timer, MIN(turn_ms, MAX(probe->due_ms - now, 0)));
		}
		spec->probe = probe;
	}
	while (at < old.count)
		probe_free(old.items[at++]);
	/* So that checks do not keep to the same few ports, and so to the same paths, for ever. */
	probe_socket_close_spares(checker);
	free(old.items);
}

struct checker_counts checker_count(const struct checker *checker)
{
	struct checker_counts counts = checker->counts;

	counts.probes = checker->probes.count;
	return counts;
}

struct checker *checker_open(struct event_base *base, const struct checker_hooks *hooks)
{
	struct checker *checker = mem_alloc(1, sizeof(*checker));
	struct rlimit descriptors;

	/* The other half stays free for tables, stored state and the API. */
	getrlimit(RLIMIT_NOFILE, &descriptors);
	*checker = (struct checker){ .base = base,
				     .hooks = *hooks,
				     .next_id = randombytes_random(),
				     .in_flight_max =
					     MIN(descriptors.rlim_cur / 2, hooks->steered_max) };
	TAILQ_INIT(&checker->tls_queue);
	checker->tls_turn = evtimer_new(base, on_tls_turn, checker);
	deadline_open(checker);
	check_http_open(checker);
	check_socket_open(checker);
	return checker;
}

void checker_close(struct checker *checker)
{
	if (!checker)
		return;
	checker_sync(checker, NULL, 0);
	check_http_close(checker);
	check_socket_close(checker);
	free(checker->spares.items);
	event_free(checker->tls_turn);
	deadline_close(checker);
	free(checker);
}
