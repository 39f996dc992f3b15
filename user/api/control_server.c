// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/control_server.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <libgen.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "api/http_listener.h"
#include "util/file.h"

#define HEADERS_MAX 16384
#define STALL_SECONDS 30
#define DESCRIPTOR_PERCENT 70

struct control_server {
	struct http_listener *listener;
	char *path; /* set once the socket is this server's */
	int lock;
	http_handler handler;
	void *context;
	LIST_HEAD(, exchange) exchanges;
};

/* It lasts until its answer has been sent, or cannot be. */
struct exchange {
	struct evhttp_request *request;
	struct evhttp_connection *connection; /* null once that has closed */
	bool answered;
	LIST_ENTRY(exchange) link;
};

static int exchange_fd(const struct exchange *exchange)
{
	return bufferevent_getfd(evhttp_connection_get_bufferevent(exchange->connection));
}

static void exchange_free(struct exchange *exchange)
{
	if (exchange->connection)
		evhttp_connection_set_closecb(exchange->connection, NULL, NULL);
	LIST_REMOVE(exchange, link);
	free(exchange);
}

static void on_sent(UNUSED struct evhttp_request *request, void *exchange)
{
	exchange_free(exchange);
}

static void on_closed(UNUSED struct evhttp_connection *connection, void *context)
{
	struct exchange *exchange = context;

	exchange->connection = NULL;
	if (exchange->answered)
		exchange_free(exchange);
}

static struct exchange *exchange_new(struct control_server *server, struct evhttp_request *request)
{
	struct exchange *exchange = mem_alloc(1, sizeof(*exchange));

	exchange->request = request;
	exchange->connection = evhttp_request_get_connection(request);
	evhttp_connection_set_closecb(exchange->connection, on_closed, exchange);
	LIST_INSERT_HEAD(&server->exchanges, exchange, link);
	return exchange;
}

static uid_t exchange_uid(const struct exchange *exchange)
{
	struct ucred peer = { .uid = -1 };

	getsockopt(exchange_fd(exchange), SOL_SOCKET, SO_PEERCRED, &peer,
		   &(socklen_t){ sizeof(peer) });
	return peer.uid;
}

bool control_server_is_abandoned(const struct exchange *exchange)
{
	struct pollfd client = { .fd = exchange->connection ? exchange_fd(exchange) : -1 };

	return !exchange->connection || (poll(&client, 1, 0) > 0 && client.revents & POLLHUP);
}

bool control_server_is_busy(const struct control_server *server)
{
	return !LIST_EMPTY(&server->exchanges);
}

static const char *method_name(enum evhttp_cmd_type method)
{
	switch (method) {
	case EVHTTP_REQ_GET:
		return "GET";
	case EVHTTP_REQ_POST:
		return "POST";
	case EVHTTP_REQ_PUT:
		return "PUT";
	case EVHTTP_REQ_PATCH:
		return "PATCH";
	default:
		return "DELETE";
	}
}

static json_t *query_read(const struct evhttp_uri *uri)
{
	json_t *query = json_object();
	struct evkeyvalq pairs;
	struct evkeyval *pair;

	if (evhttp_parse_query_str(evhttp_uri_get_query(uri) ?: "", &pairs)) {
		json_decref(query);
		return NULL;
	}
	TAILQ_FOREACH(pair, &pairs, next)
		json_object_set_new_nocheck(query, pair->key, json_string_nocheck(pair->value));
	evhttp_clear_headers(&pairs);
	return query;
}

static void on_request(struct evhttp_request *received, void *context)
{
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(received);
	struct evbuffer *input = evhttp_request_get_input_buffer(received);
	char *path = evhttp_uridecode(evhttp_uri_get_path(uri) ?: "", false, NULL);
	const struct evkeyvalq *headers = evhttp_request_get_input_headers(received);
	struct control_server *server = context;
	struct http_request request = {
		.exchange = exchange_new(server, received),
		.if_match = evhttp_find_header(headers, "If-Match"),
		.if_none_match = evhttp_find_header(headers, "If-None-Match"),
		.method = method_name(evhttp_request_get_command(received)),
		.path = path ?: "",
		.query = query_read(uri),
		.body = (const char *)evbuffer_pullup(input, -1) ?: "",
		.body_size = evbuffer_get_length(input),
	};

	request.uid = exchange_uid(request.exchange);
	server->handler(server->context, &request);
	json_decref(request.query);
	free(path);
}

static int body_append(const char *text, size_t size, void *output)
{
	return evbuffer_add(output, text, size);
}

struct evbuffer *control_server_format(const json_t *body)
{
	struct evbuffer *text = evbuffer_new();

	json_dump_callback(body, body_append, text, JSON_COMPACT | JSON_REAL_PRECISION(10));
	evbuffer_add(text, "\n", 1);
	return text;
}

void control_server_answer(struct exchange *exchange, enum http_status status, const char *etag,
			   struct evbuffer *text)
{
	struct evhttp_request *request = exchange->request;
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

	evhttp_add_header(headers, "Content-Type", "application/json");
	if (*etag)
		evhttp_add_header(headers, "ETag", etag);
	exchange->answered = true;
	if (exchange->connection)
		evhttp_request_set_on_complete_cb(request, on_sent, exchange);
	else
		exchange_free(exchange);
	evhttp_send_reply(request, status, NULL, text);
	evbuffer_free(text);
}

/* With the lock, a socket that is already there can only be a dead daemon's. */
static int server_lock_path(struct control_server *server, const char *path, struct error *err)
{
	char *lock_path = mem_format("%s.lock", path);
	char *copy = mem_format("%s", path);
	struct stat present;

	server->lock =
		file_make_directory(dirname(copy), 0755, err) ? -1 : file_lock(lock_path, err);
	if (server->lock < 0 && errno == EWOULDBLOCK)
		error_format(err, "another halbachd is listening on %s", path);
	free(lock_path);
	free(copy);
	if (server->lock < 0)
		return -1;
	if (!lstat(path, &present) && !S_ISSOCK(present.st_mode))
		return error_set(err, "%s exists and is not a socket", path);
	unlink(path);
	server->path = mem_format("%s", path);
	return 0;
}

static int server_bind(struct control_server *server, struct event_base *base, const char *path,
		       gid_t group, struct error *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	mode_t mask;
	int fd;

	if (strlen(path) >= sizeof(address.sun_path))
		return error_set(err, "the socket's path is longer than the limit of %zu bytes",
				 sizeof(address.sun_path) - 1);
	if (server_lock_path(server, path, err))
		return -1;
	memcpy(address.sun_path, path, strlen(path));
	mask = umask(0177);
	fd = http_listener_listen((struct sockaddr *)&address, sizeof(address));
	umask(mask);
	if (fd < 0)
		return error_set(err, "cannot listen on %s: %m", path);
	server->listener =
		http_listener_open(base, fd, DESCRIPTOR_PERCENT, INPUT_MAX + HEADERS_MAX);
	if (group != (gid_t)-1 && (chown(path, -1, group) || chmod(path, 0660)))
		return error_set(err, "cannot open %s to its group: %m", path);
	return 0;
}

struct control_server *control_server_open(struct event_base *base, const char *path, gid_t group,
					   http_handler handler, void *context, struct error *err)
{
	struct control_server *server = mem_alloc(1, sizeof(*server));
	struct evhttp *http;

	*server = (struct control_server){ .lock = -1, .handler = handler, .context = context };
	if (server_bind(server, base, path, group, err)) {
		control_server_close(server);
		return NULL;
	}
	http = server->listener->http;
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_POST | EVHTTP_REQ_PUT |
						 EVHTTP_REQ_PATCH | EVHTTP_REQ_DELETE);
	evhttp_set_max_body_size(http, INPUT_MAX);
	evhttp_set_max_headers_size(http, HEADERS_MAX);
	evhttp_set_timeout(http, STALL_SECONDS);
	evhttp_set_gencb(http, on_request, server);
	return server;
}

void control_server_close(struct control_server *server)
{
	if (!server)
		return;
	http_listener_close(server->listener);
	if (server->path)
		unlink(server->path);
	if (server->lock >= 0)
		close(server->lock);
	free(server->path);
	free(server);
}
