// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/metrics_server.h"

#include <event2/http.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/metrics.h"
#include "util/addr.h"
#include "util/clock.h"

#define HEADERS_MAX 8192
#define STALL_SECONDS 10
#define DESCRIPTOR_PERCENT 40
/* A page is served again for this many times as long as it took to make. */
#define PAGE_REST 5

struct page_job {
	struct metrics_server *server; /* null once that has stopped listening */
	struct evbuffer *page;
	int result;
	int64_t fresh_until_ms;
};

/* An IPv6 socket takes IPv4 too, unless the host lacks IPv6 or keeps the families apart. */
static uint32_t wildcard_family(void)
{
	int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(int);
	int apart = true;

	if (fd >= 0) {
		getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &apart, &size);
		close(fd);
	}
	return apart ? HB_IPV4 : HB_IPV6;
}

static union socket_address endpoint_read(const char *endpoint)
{
	struct hb_addr addr;
	struct error never;
	uint16_t port;

	addr_parse_listener(endpoint, &addr, &port, &never);
	addr.family = addr.family ?: wildcard_family();
	return socket_address(&addr, port);
}

static int endpoint_listen(const char *endpoint, union socket_address address, struct error *err)
{
	int fd = http_listener_listen(&address.any, sizeof(address));

	return fd < 0 ? error_set(err, "metrics: cannot listen on %s: %m", endpoint) : fd;
}

int metrics_server_check(const char *endpoint, const char *present, struct error *err)
{
	union socket_address address;
	int fd;

	if (!endpoint || (present && !strcmp(endpoint, present)))
		return 0;
	address = endpoint_read(endpoint);
	/* The present listener holds this port, so only the address can be tried. */
	if (present && address.ipv6.sin6_port == endpoint_read(present).ipv6.sin6_port)
		address.ipv6.sin6_port = 0;
	fd = endpoint_listen(endpoint, address, err);
	return fd < 0 ? -1 : close(fd);
}

/* With a null page, an error. */
static void page_send(struct evhttp_request *exchange, struct evbuffer *page)
{
	if (!page) {
		evhttp_send_error(exchange, HTTP_INTERNAL, NULL);
		return;
	}
	evhttp_add_header(evhttp_request_get_output_headers(exchange), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	evbuffer_add_buffer_reference(evhttp_request_get_output_buffer(exchange), page);
	evhttp_send_reply(exchange, HTTP_OK, NULL, NULL);
}

static void page_render(void *context, const struct snapshot *snapshot)
{
	struct page_job *job = context;
	int64_t began = clock_ms();

	job->result = metrics_write(snapshot, job->page);
	job->fresh_until_ms = began + (1 + PAGE_REST) * (clock_ms() - began);
}

static void waiting_answer(struct metrics_server *server, struct evbuffer *page)
{
	array_for_each(exchange, &server->waiting)
		page_send(*exchange, page);
	server->waiting.count = 0;
}

static void page_done(void *context)
{
	struct page_job *job = context;
	struct metrics_server *server = job->server;

	if (server) {
		server->job = NULL;
		waiting_answer(server, job->result ? NULL : job->page);
	}
	if (server && !job->result) {
		if (server->page)
			evbuffer_free(server->page);
		server->page = job->page;
		server->fresh_until_ms = job->fresh_until_ms;
	} else {
		evbuffer_free(job->page);
	}
	free(job);
}

static void on_request(struct evhttp_request *exchange, void *context)
{
	struct metrics_server *server = context;

	if (clock_ms() < server->fresh_until_ms) {
		page_send(exchange, server->page);
		return;
	}
	*array_push(&server->waiting) = exchange;
	if (server->job)
		return;
	server->job = mem_alloc(1, sizeof(*server->job));
	*server->job = (struct page_job){ server, .page = evbuffer_new(), .result = -1 };
	server->hooks->render(server->hooks->context,
			      &(struct rendering){ .render = page_render,
						   .done = page_done,
						   .context = server->job });
}

static void metrics_server_open(struct metrics_server *server, int fd)
{
	server->listener =
		http_listener_open(server->base, fd, DESCRIPTOR_PERCENT, (size_t)2 * HEADERS_MAX);
	evhttp_set_allowed_methods(server->listener->http, EVHTTP_REQ_GET);
	evhttp_set_max_body_size(server->listener->http, 0);
	evhttp_set_max_headers_size(server->listener->http, HEADERS_MAX);
	evhttp_set_timeout(server->listener->http, STALL_SECONDS);
	evhttp_set_cb(server->listener->http, "/metrics", on_request, server);
}

static void metrics_server_close(struct metrics_server *server)
{
	if (!server->endpoint)
		return;
	if (server->job)
		server->job->server = NULL;
	/* A request whose client has gone is freed only by being answered. */
	waiting_answer(server, NULL);
	free(server->waiting.items);
	http_listener_close(server->listener);
	if (server->page)
		evbuffer_free(server->page);
	free(server->endpoint);
	*server = (struct metrics_server){ server->base, .hooks = server->hooks };
}

int metrics_server_move(struct metrics_server *server, const char *endpoint, struct error *err)
{
	int fd;

	if (endpoint && server->endpoint && !strcmp(endpoint, server->endpoint))
		return 0;
	metrics_server_close(server);
	if (!endpoint)
		return 0;
	fd = endpoint_listen(endpoint, endpoint_read(endpoint), err);
	if (fd < 0)
		return -1;
	server->endpoint = mem_format("%s", endpoint);
	metrics_server_open(server, fd);
	return 0;
}
