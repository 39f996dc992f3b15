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
static bool http_listener_has_room(const struct http_listener *http_listener)
{
	int lowest = fcntl(evconnlistener_get_fd(http_listener->listener), F_DUPFD_CLOEXEC, 0);
	struct rlimit limit;

	if (lowest < 0)
		return false;
	close(lowest);
	getrlimit(RLIMIT_NOFILE, &limit);
	return (rlim_t)lowest * 100 < limit.rlim_cur * http_listener->percent;
}

static void on_look(UNUSED int fd, UNUSED short what, void *context)
{
	const struct http_listener *http_listener = context;

	if (http_listener_has_room(http_listener))
		evconnlistener_enable(http_listener->listener);
}

static struct bufferevent *on_connection(struct event_base *base, void *context)
{
	struct bufferevent *stream = bufferevent_socket_new(base, -1, 0);
	const struct http_listener *http_listener = context;

	if (!http_listener_has_room(http_listener))
		evconnlistener_disable(http_listener->listener);
	/* libevent would go on reading from a client that sends requests and reads no answer. */
	if (stream)
		bufferevent_setwatermark(stream, EV_READ, 0, http_listener->backlog);
	return stream;
}

static void on_accept_error(struct evconnlistener *listener, UNUSED void *http)
{
	evconnlistener_disable(listener);
}

struct http_listener *http_listener_open(struct event_base *base, int fd, unsigned int percent,
					 size_t backlog)
{
	struct http_listener *http_listener = mem_alloc(1, sizeof(*http_listener));

	*http_listener = (struct http_listener){
		evhttp_new(base),
		evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
				   0, fd),
		event_new(base, -1, EV_PERSIST, on_look, http_listener), percent, backlog
	};
	evhttp_bind_listener(http_listener->http, http_listener->listener);
	evhttp_set_bevcb(http_listener->http, on_connection, http_listener);
	evconnlistener_set_error_cb(http_listener->listener, on_accept_error);
	timer_set(http_listener->timer, LOOK_MS);
	return http_listener;
}

void http_listener_close(struct http_listener *http_listener)
{
	if (!http_listener)
		return;
	event_free(http_listener->timer);
	evhttp_free(http_listener->http);
	free(http_listener);
}
