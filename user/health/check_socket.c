// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The checks that send at most one message and read one answer: tcp, udp, dns and ping. It also
 * connects the HTTP checks that begin with a PROXY header.
 */
#include "health/attempt.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "health/dns_ping.h"
#include "util/loop.h"

#define DNS_LENGTH_SIZE 2
#define LOOK_MS 1

static const struct check *attempt_check(const struct attempt *attempt)
{
	return &attempt->probe->target.check;
}

static bool attempt_is_stream(const struct attempt *attempt)
{
	return attempt->probe->target.stream;
}

static void attempt_wait(struct attempt *attempt, short what, event_callback_fn callback,
			 const char *stage)
{
	if (attempt->io)
		event_free(attempt->io);
	attempt->stage = stage;
	attempt->io =
		event_new(attempt->probe->checker->base, attempt->fd, what, callback, attempt);
	if (event_add(attempt->io, NULL))
		attempt_end_locally(attempt, ENOMEM);
}

static void answer_judge_dns(struct attempt *attempt, const uint8_t *answer, size_t size)
{
	size_t skipped = attempt_is_stream(attempt) ? DNS_LENGTH_SIZE : 0;
	const char *failure = dns_judge(answer + skipped, size < skipped ? 0 : size - skipped,
					attempt->id, attempt_check(attempt)->query.items);

	if (failure)
		attempt_end(attempt, OUTCOME_FAIL, "%s", failure);
	else
		attempt_pass(attempt);
}

static void answer_judge_text(struct attempt *attempt, const uint8_t *answer, size_t size)
{
	attempt->stage = "waiting for the expected text";
	attempt->received += size;
	if (matcher_feed(attempt->matcher, answer, size))
		attempt_pass(attempt);
	else if (!attempt_is_stream(attempt) || (!size && attempt->received))
		attempt_end(attempt, outcome_of_refusal(attempt_check(attempt)),
			    "the answer lacks the expected text");
	else if (!size)
		attempt_end(attempt, OUTCOME_FAIL, "closed without an answer");
	else if (attempt->received > ANSWER_MAX)
		attempt_end(attempt, OUTCOME_FAIL,
			    "the answer is longer than %u MiB, without the expected text",
			    ANSWER_MAX >> 20);
}

static void on_readable(int fd, UNUSED short what, void *context)
{
	struct attempt *attempt = context;
	uint8_t answer[1 << 16];
	ssize_t size = recv(fd, answer, sizeof(answer), 0);

	if (size < 0) {
		if (errno != EAGAIN)
			attempt_end_with_errno(attempt, errno);
	} else if (attempt_check(attempt)->type == CHECK_DNS) {
		answer_judge_dns(attempt, answer, size);
	} else if (attempt_check(attempt)->type != CHECK_PING) {
		answer_judge_text(attempt, answer, size);
	} else if (ping_is_reply(answer, size, attempt->id,
				 attempt_peer(attempt)->family == HB_IPV6)) {
		attempt_pass(attempt);
	}
}

static void request_build(struct attempt *attempt, struct check_bytes *request)
{
	const struct check *check = attempt_check(attempt);
	struct error never;

	if (check->type == CHECK_PING)
		ping_request(request, attempt->id, attempt_peer(attempt)->family == HB_IPV6);
	else if (check->type == CHECK_DNS)
		dns_request(request, attempt->id, check->query.items, attempt_is_stream(attempt));
	else
		check_bytes_parse(check->send.items, request, &never);
}

static void check_socket_ask(struct attempt *attempt)
{
	const struct check *check = attempt_check(attempt);
	struct check_bytes request;

	request_build(attempt, &request);
	if (request.size && send(attempt->fd, request.data, request.size, MSG_NOSIGNAL) < 0) {
		attempt_end_with_errno(attempt, errno);
		return;
	}
	if (check->type == CHECK_TCP && !check->expect.count) {
		attempt_pass(attempt);
		return;
	}
	/* The kernel gathers the part of a DNS answer that decides. */
	if (check->type == CHECK_DNS && attempt_is_stream(attempt))
		setsockopt(attempt->fd, SOL_SOCKET, SO_RCVLOWAT,
			   &(int){ DNS_LENGTH_SIZE + DNS_HEADER_SIZE }, sizeof(int));
	attempt->matcher = matcher_new(check->expect.items);
	attempt_wait(attempt, EV_READ | EV_PERSIST, on_readable, "waiting for an answer");
}

static void attempt_use_connection(struct attempt *attempt)
{
	if (attempt_check(attempt)->header && attempt_send_proxy_header(attempt))
		attempt_end_with_errno(attempt, errno);
	else if (probe_is_http(attempt->probe))
		check_http_start(attempt);
	else
		check_socket_ask(attempt);
}

static void on_connected(int fd, UNUSED short what, void *context)
{
	const struct check *check = attempt_check(context);
	int error = 0;

	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	/* Where the check only connects, this is the one way to say no. */
	if (error == ECONNREFUSED && check->type == CHECK_TCP && !check->expect.count)
		attempt_end(context, outcome_of_refusal(check), "connection refused");
	else if (error)
		attempt_end_with_errno(context, error);
	else
		attempt_use_connection(context);
}

void check_socket_cancel(struct attempt *attempt)
{
	if (attempt->awaits_look)
		LIST_REMOVE(attempt, look_link);
	attempt->awaits_look = false;
}

/* Most of a bunch connects at once, and one poll is far cheaper than watching each socket. */
static void on_look(UNUSED int fd, UNUSED short what, void *context)
{
	struct checker *checker = context;
	ARRAY(struct attempt *) attempts = { 0 };
	ARRAY(struct pollfd) sockets = { 0 };
	struct attempt *attempt;

	LIST_FOREACH(attempt, &checker->connecting, look_link) {
		*array_push(&attempts) = attempt;
		*array_push(&sockets) = (struct pollfd){ .fd = attempt->fd, .events = POLLOUT };
		attempt->awaits_look = false;
	}
	LIST_INIT(&checker->connecting);
	poll(sockets.items, sockets.count, 0);
	for (size_t i = 0; i < attempts.count; i++) {
		if (sockets.items[i].revents == POLLOUT)
			attempt_use_connection(attempts.items[i]);
		else
			attempt_wait(attempts.items[i], EV_WRITE, on_connected,
				     attempts.items[i]->stage);
	}
	free(attempts.items);
	free(sockets.items);
}

static void attempt_await_look(struct attempt *attempt)
{
	struct checker *checker = attempt->probe->checker;

	if (LIST_EMPTY(&checker->connecting))
		timer_set(checker->look, LOOK_MS);
	LIST_INSERT_HEAD(&checker->connecting, attempt, look_link);
	attempt->awaits_look = true;
	attempt->stage = "connecting";
}

void check_socket_open(struct checker *checker)
{
	checker->look = evtimer_new(checker->base, on_look, checker);
}

void check_socket_close(struct checker *checker)
{
	event_free(checker->look);
}

static int check_socket_connect(struct attempt *attempt)
{
	if (attempt_check(attempt)->type == CHECK_PING)
		return attempt_open_socket(attempt, SOCK_RAW,
					   attempt_peer(attempt)->family == HB_IPV6 ? IPPROTO_ICMPV6
										    : IPPROTO_ICMP);
	return attempt_is_stream(attempt) ? attempt_open_socket(attempt, SOCK_STREAM, IPPROTO_TCP)
					  : attempt_open_socket(attempt, SOCK_DGRAM, IPPROTO_UDP);
}

void check_socket_start(struct attempt *attempt)
{
	if (check_socket_connect(attempt) < 0)
		attempt_end_locally(attempt, errno);
	else if (attempt_connect(attempt))
		attempt_end_with_errno(attempt, errno);
	else if (attempt_is_stream(attempt))
		attempt_await_look(attempt);
	else
		check_socket_ask(attempt);
}
