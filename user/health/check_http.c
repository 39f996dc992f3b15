// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* HTTP and HTTPS checks, by libcurl on the event loop. */
#include "health/attempt.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/addr.h"
#include "util/loop.h"

/* Short, so that a replaced file takes effect before a backend can fall for it. */
#define AUTHORITIES_CACHED_SECONDS 2L

static long attempt_info(const struct attempt *attempt, CURLINFO what)
{
	long value = 0;

	curl_easy_getinfo(attempt->curl, what, &value);
	return value;
}

static bool attempt_has_reached(const struct attempt *attempt, CURLINFO time)
{
	curl_off_t microseconds = 0;

	curl_easy_getinfo(attempt->curl, time, &microseconds);
	return microseconds;
}

void check_http_note_stage(struct attempt *attempt)
{
	if (!attempt->curl)
		return;
	if (attempt_info(attempt, CURLINFO_RESPONSE_CODE))
		attempt->stage = "reading the response";
	else if (attempt_info(attempt, CURLINFO_REQUEST_SIZE))
		attempt->stage = "waiting for an answer";
	else if (attempt_has_reached(attempt, CURLINFO_CONNECT_TIME_T) ||
		 !getpeername(attempt->fd, &(struct sockaddr){ 0 },
			      &(socklen_t){ sizeof(struct sockaddr) }))
		attempt->stage = "in the TLS handshake";
	else
		attempt->stage = "connecting";
}

static void http_judge_failure(struct attempt *attempt, CURLcode code)
{
	int error = (int)attempt_info(attempt, CURLINFO_OS_ERRNO);

	if (attempt->socket_error)
		attempt_end_locally(attempt, attempt->socket_error);
	else if (code == CURLE_OUT_OF_MEMORY || code == CURLE_SSL_CACERT_BADFILE ||
		 code == CURLE_FAILED_INIT || code == CURLE_URL_MALFORMAT)
		attempt_end(attempt, OUTCOME_UNSURE, "the balancer cannot check: %s",
			    *attempt->message ? attempt->message : curl_easy_strerror(code));
	else if (attempt->received > ANSWER_MAX)
		attempt_end(attempt, OUTCOME_FAIL, "the response is longer than %u MiB",
			    ANSWER_MAX >> 20);
	else if (code == CURLE_PEER_FAILED_VERIFICATION)
		attempt_end(attempt, OUTCOME_FAIL, "bad certificate: %s", attempt->message);
	else if (code == CURLE_SSL_CONNECT_ERROR)
		attempt_end(attempt, OUTCOME_FAIL, "TLS handshake failed: %s", attempt->message);
	else if (code == CURLE_GOT_NOTHING)
		attempt_end(attempt, OUTCOME_FAIL, "closed without an answer");
	else if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY)
		attempt_end(attempt, OUTCOME_FAIL, "the answer is not HTTP");
	else if (error)
		attempt_end_with_errno(attempt, error);
	else
		attempt_end(attempt, OUTCOME_FAIL, "%s",
			    *attempt->message ? attempt->message : curl_easy_strerror(code));
}

static void http_judge(struct attempt *attempt, CURLcode code)
{
	const struct check *check = &attempt->probe->target.check;
	long status = attempt_info(attempt, CURLINFO_RESPONSE_CODE);

	if (ranges_contain(check->drain_status.items, check->drain_status.count, status))
		attempt_end(attempt, OUTCOME_DRAIN, "HTTP status %ld asks for a drain", status);
	else if (status >= 200 && !ranges_contain(check->status.items, check->status.count, status))
		attempt_end(attempt, outcome_of_refusal(check), "HTTP status %ld", status);
	else if (code)
		http_judge_failure(attempt, code);
	else if (!attempt->matcher->found)
		attempt_end(attempt, outcome_of_refusal(check),
			    "the answer lacks the expected text");
	else
		attempt_pass(attempt);
}

static void multi_act(struct checker *checker, curl_socket_t fd, int events)
{
	const CURLMsg *message;
	int count;

	curl_multi_socket_action(checker->multi, fd, events, &count);
	while ((message = curl_multi_info_read(checker->multi, &count))) {
		char *attempt;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &attempt);
		http_judge((struct attempt *)attempt, message->data.result);
	}
}

static void on_ready(int fd, short what, void *checker)
{
	multi_act(checker, fd,
		  (what & EV_READ ? CURL_CSELECT_IN : 0) |
			  (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_multi_timer(UNUSED int fd, UNUSED short what, void *checker)
{
	multi_act(checker, CURL_SOCKET_TIMEOUT, 0);
}

static int multi_set_timer(UNUSED CURLM *multi, long ms, void *context)
{
	const struct checker *checker = context;

	if (ms < 0)
		event_del(checker->multi_timer);
	else
		timer_set(checker->multi_timer, ms);
	return 0;
}

static int multi_watch(UNUSED CURL *curl, curl_socket_t fd, int what, void *context, void *watching)
{
	struct checker *checker = context;
	struct event *event = NULL;

	if (watching)
		event_free(watching);
	if (what != CURL_POLL_REMOVE) {
		event = event_new(checker->base, fd,
				  EV_PERSIST | (what & CURL_POLL_IN ? EV_READ : 0) |
					  (what & CURL_POLL_OUT ? EV_WRITE : 0),
				  on_ready, checker);
		event_add(event, NULL);
	}
	curl_multi_assign(checker->multi, fd, event);
	return 0;
}

static bool transfer_holds_socket(const struct attempt *attempt)
{
	const struct checker *checker = attempt->probe->checker;

	return attempt->fd >= 0 && (size_t)attempt->fd < checker->transfers.count &&
	       checker->transfers.items[attempt->fd] == attempt;
}

static int transfer_skip_connecting(UNUSED void *context, UNUSED curl_socket_t fd,
				    UNUSED curlsocktype purpose)
{
	return CURL_SOCKOPT_ALREADY_CONNECTED;
}

static curl_socket_t transfer_open_socket(void *context, UNUSED curlsocktype purpose,
					  UNUSED struct curl_sockaddr *address)
{
	struct attempt *attempt = context;
	struct checker *checker = attempt->probe->checker;

	if (attempt->probe->target.check.header) {
		/* A second connection would lack the header. */
		if (attempt->fd < 0 || transfer_holds_socket(attempt))
			return CURL_SOCKET_BAD;
	} else if (attempt_open_socket(attempt, SOCK_STREAM, IPPROTO_TCP) < 0) {
		attempt->socket_error = errno;
		attempt_close_socket(attempt);
		return CURL_SOCKET_BAD;
	}
	while (checker->transfers.count <= (size_t)attempt->fd)
		(void)array_push(&checker->transfers);
	checker->transfers.items[attempt->fd] = attempt;
	return attempt->fd;
}

/* libcurl 8.9 and later may call this after the transfer, and so its attempt, is gone. */
static int transfer_close_socket(void *context, curl_socket_t fd)
{
	const struct checker *checker = context;
	struct attempt *attempt = checker->transfers.items[fd];

	if (!attempt)
		return close(fd);
	checker->transfers.items[fd] = NULL;
	attempt_close_socket(attempt);
	return 0;
}

/*
 * The descriptor stays libcurl's to close. The connection is reset now, while its packets are still
 * steered to the VIP.
 */
static void transfer_abandon_socket(struct attempt *attempt)
{
	probe_socket_disconnect(attempt->fd);
	attempt->probe->checker->transfers.items[attempt->fd] = NULL;
	attempt->fd = -1;
}

static size_t transfer_take_header(UNUSED const char *data, UNUSED size_t one, size_t size,
				   void *context)
{
	struct attempt *attempt = context;

	attempt->received += size;
	return attempt->received > ANSWER_MAX ? 0 : size;
}

static size_t transfer_take_body(const char *data, size_t one, size_t size, void *context)
{
	matcher_feed(((struct attempt *)context)->matcher, data, size);
	return transfer_take_header(data, one, size, context);
}

static void transfer_set_url(struct attempt *attempt)
{
	const struct probe_target *target = &attempt->probe->target;
	const struct check *check = &target->check;
	char *authority =
		check->host.count
			? mem_format("%s:%u", check->host.items, check->port)
			: mem_format("%s",
				     endpoint_text(target->vip.family ? &target->vip
								      : &target->backend.address,
						   check->port)
					     .text);
	char *url = mem_format("%s://%s%s", check_type_names[check->type], authority,
			       check->path.items);
	char *peer = mem_format("::%s", endpoint_text(attempt_peer(attempt), check->port).text);

	attempt->connect_to = curl_slist_append(NULL, peer);
	attempt->socket_error = attempt->connect_to ? 0 : ENOMEM;
	curl_easy_setopt(attempt->curl, CURLOPT_URL, url);
	curl_easy_setopt(attempt->curl, CURLOPT_PATH_AS_IS, 1L);
	curl_easy_setopt(attempt->curl, CURLOPT_CONNECT_TO, attempt->connect_to);
	/* Or a proxy from the environment would answer for a dead backend. */
	curl_easy_setopt(attempt->curl, CURLOPT_PROXY, "");
	curl_easy_setopt(attempt->curl, CURLOPT_FRESH_CONNECT, 1L);
	curl_easy_setopt(attempt->curl, CURLOPT_FORBID_REUSE, 1L);
	free(peer);
	free(url);
	free(authority);
}

static void transfer_secure(const struct attempt *attempt)
{
	const struct check *check = &attempt->probe->target.check;

	curl_easy_setopt(attempt->curl, CURLOPT_SSL_VERIFYPEER, (long)check->verify);
	curl_easy_setopt(attempt->curl, CURLOPT_SSL_VERIFYHOST, 2L * check->verify);
	/* A resumed session would not show the certificate. */
	curl_easy_setopt(attempt->curl, CURLOPT_SSL_SESSIONID_CACHE, 0L);
	/* With a directory of authorities set, libcurl reads their bundle again for every check. */
	curl_easy_setopt(attempt->curl, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(attempt->curl, CURLOPT_CA_CACHE_TIMEOUT, AUTHORITIES_CACHED_SECONDS);
	if (check->ca_file.count)
		curl_easy_setopt(attempt->curl, CURLOPT_CAINFO, check->ca_file.items);
}

void check_http_start(struct attempt *attempt)
{
	CURL *curl = attempt->curl = curl_easy_init();

	attempt->matcher = matcher_new(attempt->probe->target.check.expect.items);
	transfer_set_url(attempt);
	transfer_secure(attempt);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "halbach/" HALBACH_VERSION);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_PRIVATE, attempt);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, attempt->message);
	curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, transfer_open_socket);
	curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, attempt);
	if (attempt->fd >= 0)
		curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, transfer_skip_connecting);
	curl_easy_setopt(curl, CURLOPT_CLOSESOCKETFUNCTION, transfer_close_socket);
	curl_easy_setopt(curl, CURLOPT_CLOSESOCKETDATA, attempt->probe->checker);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, transfer_take_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, attempt);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, transfer_take_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, attempt);
	if (attempt->socket_error || curl_multi_add_handle(attempt->probe->checker->multi, curl))
		attempt_end_locally(attempt, ENOMEM);
}

void check_http_cancel(struct attempt *attempt)
{
	if (attempt->curl) {
		curl_multi_remove_handle(attempt->probe->checker->multi, attempt->curl);
		curl_easy_cleanup(attempt->curl);
		if (transfer_holds_socket(attempt))
			transfer_abandon_socket(attempt);
	}
	curl_slist_free_all(attempt->connect_to);
}

void check_http_open(struct checker *checker)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
	checker->multi = curl_multi_init();
	checker->multi_timer = evtimer_new(checker->base, on_multi_timer, checker);
	curl_multi_setopt(checker->multi, CURLMOPT_SOCKETFUNCTION, multi_watch);
	curl_multi_setopt(checker->multi, CURLMOPT_SOCKETDATA, checker);
	curl_multi_setopt(checker->multi, CURLMOPT_TIMERFUNCTION, multi_set_timer);
	curl_multi_setopt(checker->multi, CURLMOPT_TIMERDATA, checker);
}

void check_http_close(struct checker *checker)
{
	curl_multi_cleanup(checker->multi);
	event_free(checker->multi_timer);
	free(checker->transfers.items);
	curl_global_cleanup();
}
