// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/wait.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/output.h"
#include "cli/wait_scope.h"
#include "util/text.h"
#include "util/clock.h"

#define DEFAULT_TIMEOUT "5m"
#define POLL_MS 100
/* After a slow answer the daemon is left alone for this many times as long, up to a limit. */
#define POLL_REST 9
#define POLL_MAX_MS 5000
#define PROGRESS_MS 1000
/* Half-closed and untracked flows are not counted as open, but their packets show. */
#define QUIET_MS 1000
/* A quiet spell that has begun may run this far past the deadline. */
#define LAST_LOOK_MS 2000

struct wait_progress {
	long long flows;
	long long peer_flows; /* of those */
	long long clients; /* that persist */
	bool fetching;
	bool ending_at_peers;
	long long packets;
	long long flows_age_ms;
	long long unseen_ms;
	size_t not_up;
	struct error text;
};

int wait_begin(struct invocation *call, struct wait_limit *limit)
{
	if (flag_given(call, "timeout") && !flag_given(call, "wait"))
		return error_set(&call->err, "--timeout needs --wait");
	if (duration_parse(flag_text(call, "timeout") ?: DEFAULT_TIMEOUT, &limit->timeout_ms,
			   &call->err))
		return error_prefix(&call->err, "--timeout");
	limit->began_ms = clock_wall_ms();
	limit->deadline = (struct api_deadline){ .at_ms = clock_ms() + limit->timeout_ms };
	return 0;
}

void wait_pause(const struct wait_limit *limit, int64_t asked_ms)
{
	int64_t now = clock_ms();
	int64_t rest = MIN(POLL_REST * (now - asked_ms), POLL_MAX_MS);

	rest = MIN(rest, limit->deadline.at_ms - now);
	clock_sleep_ms(MAX(rest, POLL_MS));
}

static struct wait_progress progress_of(const json_t *backends, enum awaited awaited)
{
	struct wait_progress progress = { .text = { "the backend is gone" } };
	const json_t *backend;
	size_t i;

	json_array_foreach(backends, i, backend) {
		const char *state = field_text(backend, "state");
		const char *reason = field_text(backend, "reason");

		progress.flows +=
			field_number(backend, "flows") + field_number(backend, "peer_flows");
		progress.peer_flows += field_number(backend, "peer_flows");
		progress.clients += field_number(backend, "persistent_clients");
		progress.ending_at_peers |=
			json_is_true(json_object_get(backend, "ending_at_peers"));
		progress.fetching |= json_is_true(json_object_get(backend, "fetching"));
		progress.packets += field_number(backend, "packets");
		progress.flows_age_ms = field_number(backend, "flows_age_ms");
		progress.unseen_ms =
			MAX(progress.unseen_ms, field_number(backend, "unseen_flows_ms"));
		if (strcmp(state, "up") != 0 && strcmp(state, "replica") != 0 &&
		    strcmp(state, "removing") != 0 && !progress.not_up++)
			error_format(&progress.text, "%s is %s%s%s", field_backend(backend).text,
				     state, *reason ? ": " : "", reason);
	}
	progress.not_up += !json_array_size(backends);
	if (awaited == AWAIT_DRAINED && progress.peer_flows)
		error_format(&progress.text, "%lld open flow%s left, %lld of them at peers",
			     progress.flows, progress.flows == 1 ? "" : "s", progress.peer_flows);
	else if (awaited == AWAIT_DRAINED && progress.flows)
		error_format(&progress.text, "%lld open flow%s left", progress.flows,
			     progress.flows == 1 ? "" : "s");
	else if (awaited == AWAIT_DRAINED && progress.fetching)
		error_format(&progress.text, "the peers' flows are still being fetched");
	else if (awaited == AWAIT_DRAINED && progress.unseen_ms && progress.clients)
		error_format(&progress.text,
			     "%lld persistent client%s may open more flows, until drain_timeout",
			     progress.clients, progress.clients == 1 ? "" : "s");
	else if (awaited == AWAIT_DRAINED && progress.unseen_ms)
		error_format(&progress.text, "no flow is tracked, but under second chance some may "
					     "come by a hop; they have until drain_timeout");
	else if (awaited == AWAIT_DRAINED)
		error_format(&progress.text, "no open flows, but packets were still arriving");
	return progress;
}

struct waiting {
	enum awaited awaited;
	const struct api_deadline *deadline;
	struct wait_scope scope;
	int64_t quiet_since_ms;
	long long packets; /* -1 before the first look */
	struct error shown;
	int64_t shown_ms;
};

static void waiting_show(struct waiting *waiting, const struct wait_progress *progress, int64_t now)
{
	if (now - waiting->shown_ms < PROGRESS_MS ||
	    !strcmp(progress->text.text, waiting->shown.text))
		return;
	fprintf(stderr, "waiting: %s\n", progress->text.text);
	waiting->shown = progress->text;
	waiting->shown_ms = now;
}

/* EXIT_FAILED means that it is too early to tell. */
static enum exit_status waiting_judge(struct waiting *waiting, const struct wait_progress *progress)
{
	bool arriving = (waiting->packets >= 0 && progress->packets != waiting->packets) ||
			progress->ending_at_peers;
	int64_t now = clock_ms();

	if (arriving || progress->packets != waiting->packets)
		waiting->quiet_since_ms = now;
	waiting->packets = progress->packets;
	if (waiting->awaited == AWAIT_UP && !progress->not_up)
		return EXIT_DONE;
	/* The count of flows must be newer than the last packet. */
	if (waiting->awaited == AWAIT_DRAINED && !progress->flows && !progress->unseen_ms &&
	    !progress->fetching && !arriving) {
		if (now - waiting->quiet_since_ms >= MAX(QUIET_MS, progress->flows_age_ms))
			return EXIT_DONE;
		return now < waiting->deadline->at_ms + LAST_LOOK_MS ? EXIT_FAILED : EXIT_TIMED_OUT;
	}
	if (now >= waiting->deadline->at_ms)
		return EXIT_TIMED_OUT;
	waiting_show(waiting, progress, now);
	return EXIT_FAILED;
}

/* `last` is what the daemon last told of the backends, or null. */
static enum exit_status waiting_unanswered(struct invocation *call, enum awaited awaited,
					   const json_t *last)
{
	struct error cause = call->err;

	error_format(&call->err, "the change was made, but then %s%s%s", cause.text,
		     last ? "; at its last answer: " : "",
		     last ? progress_of(last, awaited).text.text : "");
	return EXIT_TIMED_OUT;
}

/* The change is stored, so a daemon that has ended may be back in time. */
static enum exit_status waiting_look(struct invocation *call, struct waiting *waiting,
				     struct wait_limit *limit, json_t **final)
{
	json_t *backends = wait_scope_fetch(call, &waiting->scope, &limit->deadline);
	struct wait_progress progress = { .text = call->err };
	enum exit_status status;

	if (limit->deadline.missed || (!backends && clock_ms() >= limit->deadline.at_ms))
		return waiting_unanswered(call, waiting->awaited, *final);
	if (!backends) {
		waiting_show(waiting, &progress, clock_ms());
		return EXIT_FAILED;
	}
	json_decref(*final);
	*final = backends;
	progress = progress_of(*final, waiting->awaited);
	if (waiting->packets < 0 && !flag_given(call, "timeout"))
		limit->deadline.at_ms += progress.unseen_ms;
	status = waiting_judge(waiting, &progress);
	if (status == EXIT_TIMED_OUT)
		error_format(&call->err, "gave up waiting after %s: %s",
			     duration_text(limit->timeout_ms).text, progress.text.text);
	return status;
}

enum exit_status wait_for_backends(struct invocation *call, enum awaited awaited,
				   const char *service, const json_t *addresses,
				   struct wait_limit *limit, json_t **final)
{
	struct waiting waiting = { awaited, &limit->deadline,
				   .scope = { service, addresses, limit->began_ms,
					      .follows_drains = awaited == AWAIT_DRAINED },
				   .packets = -1 };
	enum exit_status status;

	for (;;) {
		int64_t asked_ms = clock_ms();

		status = waiting_look(call, &waiting, limit, final);
		if (status != EXIT_FAILED)
			break;
		wait_pause(limit, asked_ms);
	}
	if (status == EXIT_DONE && awaited == AWAIT_DRAINED &&
	    field_number(json_array_get(*final, 0), "silent_peers"))
		fputs("warning: a peer is not connected, so the flows that it has opened since are "
		      "not counted; see \"halbach status\"\n",
		      stderr);
	json_decref(waiting.scope.unrelated);
	return status;
}
