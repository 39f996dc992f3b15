// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/client.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/output.h"
#include "util/clock.h"
#include "util/text.h"

#define STARTING_MS 1500
#define RETRY_MS 20
#define ANSWER_MS 300000
/* A call has at least this long, so that a healthy daemon can answer one made at the deadline. */
#define ANSWER_MIN_MS 2000
#define HTTP_TOO_LARGE 413

static int socket_connect(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd;

	errno = ENAMETOOLONG;
	if (strlen(path) >= sizeof(address.sun_path))
		return -1;
	memcpy(address.sun_path, path, strlen(path));
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address))) {
		int cause = errno;

		close(fd);
		errno = cause;
		return -1;
	}
	return fd;
}

/* One request and its answer. */
struct exchange {
	struct api_deadline *deadline;
	int64_t began_ms;
	int64_t until_ms;
};

static int exchange_miss(struct invocation *call, struct exchange *exchange)
{
	exchange->deadline->missed = true;
	return error_set(
		&call->err, "halbachd did not answer within %s",
		duration_text((exchange->until_ms - exchange->began_ms + 50) / 100 * 100).text);
}

/* libcurl neither says why a Unix socket refused nor waits for room in its queue, so this does. */
static int client_reach(struct invocation *call, struct exchange *exchange, bool *absent)
{
	int64_t deadline = exchange->began_ms + (absent ? 0 : STARTING_MS);
	int fd;

	for (; (fd = socket_connect(call->socket)) < 0; clock_sleep_ms(RETRY_MS)) {
		if (errno == EAGAIN) {
			if (clock_ms() >= exchange->until_ms)
				return exchange_miss(call, exchange);
			continue;
		}
		if (errno != ENOENT && errno != ECONNREFUSED)
			return error_set(&call->err, "cannot open %s: %m%s", call->socket,
					 errno == EACCES
						 ? " (run as root, or join the socket's group)"
						 : "");
		if (clock_ms() >= deadline) {
			if (absent)
				*absent = true;
			return error_set(&call->err,
					 "halbachd is not running: nothing listens on %s",
					 call->socket);
		}
	}
	return close(fd);
}

static CURLU *url_build(const struct api_call *api)
{
	const char *star = strchrnul(api->path, '*');
	char *name = curl_easy_escape(NULL, api->service ?: "", 0);
	char *text = mem_format("http://localhost/v1/%.*s%s%s", (int)(star - api->path), api->path,
				name, star + !!*star);
	CURLU *url = curl_url();
	const char *key;
	json_t *value;

	curl_url_set(url, CURLUPART_URL, text, CURLU_PATH_AS_IS);
	json_object_foreach(api->query, key, value) {
		char *pair = mem_format("%s=%s", key, json_string_value(value));

		curl_url_set(url, CURLUPART_QUERY, pair, CURLU_APPENDQUERY | CURLU_URLENCODE);
		free(pair);
	}
	curl_free(name);
	free(text);
	return url;
}

static int client_transfer(struct invocation *call, struct exchange *exchange,
			   const struct api_call *api, const struct buffer *body, FILE *answer,
			   long *status)
{
	long left_ms = exchange->until_ms - clock_ms();
	CURL *curl = curl_easy_init();
	CURLU *url = url_build(api);
	CURLcode code;

	curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, call->socket);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_CURLU, url);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, api->method);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, MAX(left_ms, 1L));
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
	if (strcmp(api->method, "GET") != 0) {
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)body->size);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->data ?: "");
	}
	code = curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
	curl_easy_cleanup(curl);
	curl_url_cleanup(url);
	exchange->deadline->sent = code != CURLE_COULDNT_CONNECT;
	if (code == CURLE_OPERATION_TIMEDOUT ||
	    (code == CURLE_COULDNT_CONNECT && clock_ms() >= exchange->until_ms))
		return exchange_miss(call, exchange);
	return code ? error_set(&call->err, "no answer from halbachd: %s", curl_easy_strerror(code))
		    : 0;
}

static json_t *client_exchange(struct invocation *call, struct exchange *exchange,
			       const struct api_call *api, const struct buffer *body)
{
	struct buffer answer = { 0 };
	FILE *stream = open_memstream(&answer.data, &answer.size);
	json_t *reply = NULL;
	long status = 0;
	int result = client_transfer(call, exchange, api, body, stream, &status);

	fclose(stream);
	if (!result)
		reply = json_loadb(answer.data, answer.size, 0, NULL);
	free(answer.data);
	if (result || (reply && status == 200))
		return reply;
	if (status == HTTP_TOO_LARGE)
		error_format(&call->err, "the request is larger than the limit of %u MiB",
			     INPUT_MAX >> 20);
	else if (*field_text(reply, "error"))
		error_format(&call->err, "%s", field_text(reply, "error"));
	else
		error_format(&call->err,
			     "halbachd gave an answer that is not understood (HTTP %ld)", status);
	json_decref(reply);
	return NULL;
}

/* The queue may fill, or the daemon stop, between the two connections. Nothing was sent then. */
static json_t *client_persist(struct invocation *call, struct exchange *exchange,
			      const struct api_call *api, const struct buffer *body)
{
	for (; !client_reach(call, exchange, api->absent); clock_sleep_ms(RETRY_MS)) {
		struct error before = call->err;
		json_t *reply = client_exchange(call, exchange, api, body);

		if (exchange->deadline->sent || exchange->deadline->missed)
			return reply;
		call->err = before;
	}
	return NULL;
}

json_t *client_call(struct invocation *call, struct api_call api)
{
	char *text = api.body ? json_dumps(api.body, JSON_COMPACT) : NULL;
	struct buffer body = { text, text ? strlen(text) : 0 };
	int64_t now = clock_ms();
	struct api_deadline usual = { .at_ms = now + ANSWER_MS };
	struct api_deadline *deadline = api.deadline ?: &usual;
	struct exchange exchange = { deadline, now, MAX(deadline->at_ms, now + ANSWER_MIN_MS) };
	json_t *reply = NULL;

	deadline->missed = deadline->sent = false;
	if (api.service && (!*api.service || strchr(api.service, '/')))
		error_format(&call->err, "\"%.64s\" is not a service name", api.service);
	else
		reply = client_persist(call, &exchange, &api, api.raw ?: &body);
	if (deadline->missed && strcmp(api.method, "GET") != 0) {
		struct error cause = call->err;

		error_format(&call->err, "%s; %s", cause.text,
			     deadline->sent ? "it is not known whether the change was made"
					    : "the change was not made");
	}
	json_decref(api.query);
	json_decref(api.body);
	free(text);
	return reply;
}

enum exit_status client_show(struct invocation *call, json_t *reply,
			     void (*print)(const json_t *reply))
{
	if (!reply)
		return EXIT_FAILED;
	(call->json ? output_json : print)(reply);
	json_decref(reply);
	return EXIT_DONE;
}

void client_print_changes(const json_t *reply)
{
	const json_t *changes = json_object_get(reply, "changes");
	const json_t *line;
	size_t i;

	json_array_foreach(changes, i, line)
		puts(json_string_value(line));
	if (!json_array_size(changes))
		puts("no changes");
	fflush(stdout);
	json_array_foreach(json_object_get(reply, "warnings"), i, line)
		fprintf(stderr, "warning: %s\n", json_string_value(line));
}

json_t *client_force_query(const struct invocation *call)
{
	return json_pack("{ss*}", "force", flag_given(call, "force") ? "true" : NULL);
}
