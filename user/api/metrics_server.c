// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/metrics_server.h"

#include <event2/http.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/addr.h"
#include "util/clock.h"

#define HEADERS_MAX 8192
#define STALL_SECONDS 10
#define DESCRIPTOR_PERCENT 40
/* A page is served again for this many times as long as it took to make. */
#define PAGE_REST 5

static struct sockaddr_in6 endpoint_read(const char *endpoint)
{
	struct sockaddr_in6 address = { 0 };
	struct hb_addr addr;
	struct error never;
	uint16_t port;

	addr_parse_endpoint(endpoint, &addr, &port, &never);
	address.sin6_family = addr_af(&addr);
	address.sin6_port = htons(port);
	memcpy(addr.family == HB_IPV6 ? (void *)&address.sin6_addr
				      : &((struct sockaddr_in *)&address)->sin_addr,
	       addr.word, addr_size(&addr));
	return address;
}

static int endpoint_listen(const char *endpoint, struct sockaddr_in6 address, struct error *err)
{
	int fd = http_listener_listen((struct sockaddr *)&address, sizeof(address));

	return fd < 0 ? error_set(err, "metrics: cannot listen on %s: %m", endpoint) : fd;
}

int metrics_server_check(const char *endpoint, const char *present, struct error *err)
{
	struct sockaddr_in6 address;
	int fd;

	if (!endpoint || (present && !strcmp(endpoint, present)))
		return 0;
	address = endpoint_read(endpoint);
	/* On its own port the listener would be in its own way. */
	if (present && address.sin6_port == endpoint_read(present).sin6_port)
		address.sin6_port = 0;
	fd = endpoint_listen(endpoint, address, err);
	return fd < 0 ? -1 : close(fd);
}

static int page_refresh(struct metrics_server *metrics_server)
{
	int64_t began = clock_ms();

	if (began < metrics_server->fresh_until_ms)
		return 0;
	if (metrics_server->page)
		evbuffer_free(metrics_server->page);
	metrics_server->page = evbuffer_new();
	if (metrics_server->write(metrics_server->context, metrics_server->page))
		return -1;
	metrics_server->fresh_until_ms = began + (1 + PAGE_REST) * (clock_ms() - began);
	return 0;
}

static void on_request(struct evhttp_request *exchange, void *context)
{
	struct metrics_server *metrics_server = context;

	if (page_refresh(metrics_server)) {
		evhttp_send_error(exchange, HTTP_INTERNAL, NULL);
		return;
	}
	evhttp_add_header(evhttp_request_get_output_headers(exchange), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	evbuffer_add_buffer_reference(evhttp_request_get_output_buffer(exchange),
				      metrics_server->page);
	evhttp_send_reply(exchange, HTTP_OK, NULL, NULL);
}

static void metrics_server_open(struct metrics_server *metrics_server, int fd)
{
	metrics_server->http_listener = http_listener_open(
		metrics_server->base, fd, DESCRIPTOR_PERCENT, (size_t)2 * HEADERS_MAX);
	evhttp_set_allowed_methods(metrics_server->http_listener->http, EVHTTP_REQ_GET);
	evhttp_set_max_body_size(metrics_server->http_listener->http, 0);
	evhttp_set_max_headers_size(metrics_server->http_listener->http, HEADERS_MAX);
	evhttp_set_timeout(metrics_server->http_listener->http, STALL_SECONDS);
	evhttp_set_cb(metrics_server->http_listener->http, "/metrics", on_request, metrics_server);
}

static void metrics_server_close(struct metrics_server *metrics_server)
{
	if (!metrics_server->endpoint)
		return;
	http_listener_close(metrics_server->http_listener);
	if (metrics_server->page)
		evbuffer_free(metrics_server->page);
	free(metrics_server->endpoint);
	*metrics_server = (struct metrics_server){ metrics_server->base, metrics_server->write,
						   .context = metrics_server->context };
}

int metrics_server_move(struct metrics_server *metrics_server, const char *endpoint,
			struct error *err)
{
	int fd;

	if (endpoint && metrics_server->endpoint && !strcmp(endpoint, metrics_server->endpoint))
		return 0;
	metrics_server_close(metrics_server);
	if (!endpoint)
		return 0;
	fd = endpoint_listen(endpoint, endpoint_read(endpoint), err);
	if (fd < 0)
		return -1;
	metrics_server->endpoint = mem_format("%s", endpoint);
	metrics_server_open(metrics_server, fd);
	return 0;
}
