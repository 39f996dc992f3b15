// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The commands about this balancer's place in a fleet: ready, withdraw and announce. */
#include "cli/client.h"
#include "cli/status.h"
#include "cli/wait.h"
#include "util/clock.h"

static enum exit_status ready_run(struct invocation *call)
{
	bool wait = flag_given(call, "wait");
	struct wait_limit limit;

	if (wait_begin(call, &limit))
		return EXIT_MISUSE;
	for (;;) {
		int64_t asked_ms = clock_ms();
		bool absent = false;
		json_t *reply =
			client_call(call, (struct api_call){ "GET", "ready", .absent = &absent,
							     .deadline = &limit.deadline });
		bool ready = json_is_true(json_object_get(reply, "ready"));

		if (!reply && !wait)
			return EXIT_FAILED;
		if (ready || !wait || limit.deadline.missed || clock_ms() >= limit.deadline.at_ms) {
			if (reply)
				call->err = (struct error){ "" };
			client_show(call, reply, print_readiness);
			if (ready)
				return EXIT_DONE;
			return wait ? EXIT_TIMED_OUT : EXIT_FAILED;
		}
		json_decref(reply);
		wait_pause(&limit, asked_ms);
	}
}

static enum exit_status withdraw_run(struct invocation *call)
{
	return client_show(call, client_call(call, (struct api_call){ "POST", .path = "withdraw" }),
			   client_print_changes);
}

static enum exit_status announce_run(struct invocation *call)
{
	return client_show(call, client_call(call, (struct api_call){ "POST", .path = "announce" }),
			   client_print_changes);
}

static const struct flag ready_flags[] = {
	{ "wait", .help = "return once it is, even if the daemon has yet to start" },
	{ WAIT_TIMEOUT_FLAG },
	{ 0 },
};

const struct command fleet_commands[] = {
	{ "ready", "", "Succeed if this balancer should get traffic", .flags = ready_flags,
	  .run = ready_run },
	{ "withdraw", "", "Take this balancer out of the fleet; it keeps forwarding",
	  .run = withdraw_run },
	{ "announce", "", "Put it back", .run = announce_run },
	{ 0 },
};
