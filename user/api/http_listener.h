/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * An HTTP server that stops accepting while more than a share of the process's descriptors is in
 * use. So stalled clients cannot starve health checks, and a failing accept cannot spin the loop.
 */
#pragma once

#include <event2/http.h>
#include <sys/socket.h>

struct http_listener {
	struct evhttp *http;
	struct evconnlistener *acceptor;
	struct event *timer;
	unsigned int percent;
	size_t backlog;
};

/* A listening socket, or -1 with errno set. */
int http_listener_listen(const struct sockaddr *address, socklen_t size);
/* Takes over the socket. No more than `backlog` bytes are read ahead from a client. */
struct http_listener *http_listener_open(struct event_base *base, int fd, unsigned int percent,
					 size_t backlog);
void http_listener_close(struct http_listener *listener);
