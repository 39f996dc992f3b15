// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/http_listener.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/loop.h"
#include "util/mem.h"

#define LOOK_MS 100

int http_listener_listen(const struct sockaddr *address, socklen_t size)
{
	int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int cause;

	if (fd < 0 || !(evutil_make_listen_socket_reuseable(fd) || bind(fd, address, size) ||
			listen(fd, SOMAXCONN)))
		return fd;
	cause = errno;
	close(fd);
	errno = cause;
	return -1;
}

/* A new descriptor takes the lowest free number, so all below it are in use. */
static bool http_listener_has_room(const struct http_listener *listener)
{
	int lowest = fcntl(evconnlistener_get_fd(listener->acceptor), F_DUPFD_CLOEXEC, 0);
	struct rlimit limit;

	if (lowest < 0)
		return false;
	close(lowest);
	getrlimit(RLIMIT_NOFILE, &limit);
	return (rlim_t)lowest * 100 < limit.rlim_cur * listener->percent;
}

static void on_look(UNUSED int fd, UNUSED short what, void *context)
{
	const struct http_listener *listener = context;

	if (http_listener_has_room(listener))
		evconnlistener_enable(listener->acceptor);
}

static struct bufferevent *on_connection(struct event_base *base, void *context)
{
	struct bufferevent *stream = bufferevent_socket_new(base, -1, 0);
	const struct http_listener *listener = context;

	if (!http_listener_has_room(listener))
		evconnlistener_disable(listener->acceptor);
	/* libevent would go on reading from a client that sends requests and reads no answer. */
	if (stream)
		bufferevent_setwatermark(stream, EV_READ, 0, listener->backlog);
	return stream;
}

static void on_accept_error(struct evconnlistener *acceptor, UNUSED void *http)
{
	evconnlistener_disable(acceptor);
}

struct http_listener *http_listener_open(struct event_base *base, int fd, unsigned int percent,
					 size_t backlog)
{
	struct http_listener *listener = mem_alloc(1, sizeof(*listener));

	*listener = (struct http_listener){
		evhttp_new(base),
		evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
				   0, fd),
		event_new(base, -1, EV_PERSIST, on_look, listener), percent, backlog
	};
	evhttp_bind_listener(listener->http, listener->acceptor);
	evhttp_set_bevcb(listener->http, on_connection, listener);
	evconnlistener_set_error_cb(listener->acceptor, on_accept_error);
	timer_set(listener->timer, LOOK_MS);
	return listener;
}

void http_listener_close(struct http_listener *listener)
{
	if (!listener)
		return;
	event_free(listener->timer);
	evhttp_free(listener->http);
	free(listener);
}
