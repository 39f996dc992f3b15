// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/link.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"

#define LISTEN_BACKLOG 128
#define WRITE_MAX (256 << 10)
#define DRAINED_BYTES (64 << 10)

static int socket_for(const struct hb_addr *address)
{
	return socket(addr_af(address), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int socket_enable(int fd, int level, int option)
{
	return setsockopt(fd, level, option, &(int){ true }, sizeof(int));
}

static int socket_bind(int fd, const struct hb_addr *address, uint16_t port)
{
	const union socket_address endpoint = socket_address(address, port);

	return bind(fd, &endpoint.any, sizeof(endpoint));
}

/* Keeps errno. */
static int socket_give_up(int fd)
{
	const int cause = errno;

	if (fd >= 0)
		close(fd);
	errno = cause;
	return -1;
}

int link_listen(const struct sync_group *group)
{
	const struct hb_addr any = { .family = group->peers[0].family };
	const int fd = socket_for(&any);

	if (fd < 0 || socket_enable(fd, SOL_SOCKET, SO_REUSEADDR) ||
	    (any.family == HB_IPV6 && socket_enable(fd, IPPROTO_IPV6, IPV6_V6ONLY)) ||
	    socket_bind(fd, &any, group->port) || listen(fd, LISTEN_BACKLOG))
		return socket_give_up(fd);
	return fd;
}

int link_accept(int listener, struct hb_addr *from)
{
	union socket_address endpoint = { .ipv6 = { 0 } };
	const int fd = accept4(listener, &endpoint.any, &(socklen_t){ sizeof(endpoint) },
			       SOCK_NONBLOCK | SOCK_CLOEXEC);

	*from = endpoint.any.sa_family == AF_INET6
			? addr_from_bytes(AF_INET6, &endpoint.ipv6.sin6_addr)
			: addr_from_bytes(AF_INET, &endpoint.ipv4.sin_addr);
	return fd;
}

/* From the address that peers have listed, whichever the kernel would choose. */
int link_dial(const struct sync_group *group, const struct hb_addr *peer)
{
	const union socket_address endpoint = socket_address(peer, group->port);
	const int fd = socket_for(peer);

	if (fd < 0 || socket_enable(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT) ||
	    (group->own.family && socket_bind(fd, &group->own, 0)) ||
	    (connect(fd, &endpoint.any, sizeof(endpoint)) && errno != EINPROGRESS))
		return socket_give_up(fd);
	return fd;
}

static void on_input(struct bufferevent *stream, void *context)
{
	/* All links are on one thread. */
	static struct message_room room;
	struct sync_link *link = context;
	enum channel_event event;
	struct message message;
	struct error err;

	while ((event = channel_read(&link->channel, bufferevent_get_input(stream), &room, &message,
				     &err)) > CHANNEL_WAITS) {
		if (event == CHANNEL_MESSAGE)
			link->heard_ms = clock_ms();
		if (link->hooks->take(link->context, event == CHANNEL_MESSAGE ? &message : NULL,
				      &err))
			break;
	}
	if (event != CHANNEL_WAITS)
		link->hooks->ended(link->context, true, err.text);
}

static void on_output(UNUSED struct bufferevent *stream, void *context)
{
	const struct sync_link *link = context;

	if (link->hooks->drained)
		link->hooks->drained(link->context);
}

static void on_end(UNUSED struct bufferevent *stream, short what, void *context)
{
	const struct sync_link *link = context;

	link->hooks->ended(link->context, false, what & BEV_EVENT_ERROR ? strerror(errno) : NULL);
}

void link_open(struct sync_link *link, struct event_base *base, int fd, const struct sync_key *key,
	       bool dials)
{
	socket_enable(fd, IPPROTO_TCP, TCP_NODELAY);
	/* A close then leaves the kernel nothing to keep for a peer that is not reading. */
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = !dials },
		   sizeof(struct linger));
	link->stream = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE);
	link->heard_ms = clock_ms();
	bufferevent_setcb(link->stream, on_input, on_output, on_end, link);
	bufferevent_set_max_single_write(link->stream, WRITE_MAX);
	bufferevent_setwatermark(link->stream, EV_WRITE, DRAINED_BYTES, 0);
	bufferevent_enable(link->stream, EV_READ);
	channel_begin(&link->channel, key, dials, bufferevent_get_output(link->stream));
}

void link_close(struct sync_link *link)
{
	if (link->stream)
		bufferevent_free(link->stream);
	link->stream = NULL;
	sodium_memzero(&link->channel, sizeof(link->channel));
}

void link_send(struct sync_link *link, struct message message)
{
	channel_write(&link->channel, bufferevent_get_output(link->stream), message);
}

void link_send_time(struct sync_link *link)
{
	const struct wire_time now = { clock_ms() };

	link_send(link, (struct message){ MESSAGE_TIME, &now, sizeof(now) });
}

void link_send_records(struct sync_link *link, const struct records *records)
{
	if (records->sessions.count)
		link_send_time(link);
	channel_write_records(&link->channel, bufferevent_get_output(link->stream), records);
}

size_t link_backlog(const struct sync_link *link)
{
	return evbuffer_get_length(bufferevent_get_output(link->stream));
}
