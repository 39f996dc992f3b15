/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One TCP connection between peers, with its channel. */
#pragma once

#include <event2/bufferevent.h>
#include <event2/event.h>

#include "sync/channel.h"
#include "sync/setup.h"

/* A connection on which nothing authentic has come for so long is given up. */
#define LINK_SILENCE_MS 3000

struct link_hooks {
	/* `message` is null when the other side's hello has come. A failure ends the link. */
	int (*take)(void *context, const struct message *message, struct error *err);
	/*
	 * It must close the link. `refused`: the other side has sent what it should not. `reason`
	 * is null if that side has closed it.
	 */
	void (*ended)(void *context, bool refused, const char *reason);
	void (*drained)(void *context); /* little output is left. It may be null. */
};

struct sync_link {
	struct bufferevent *stream; /* null while it is closed */
	struct channel channel;
	const struct link_hooks *hooks;
	void *context;
	int64_t heard_ms; /* or when it was opened */
};

/* These three give a socket, or -1 with errno set. */
int link_listen(const struct sync_group *group);
int link_accept(int listener, struct hb_addr *from);
int link_dial(const struct sync_group *group, const struct hb_addr *peer);

/* Set the hooks and their context first. It takes over the socket. */
void link_open(struct sync_link *link, struct event_base *base, int fd, const struct sync_key *key,
	       bool dials);
void link_close(struct sync_link *link);
void link_send(struct sync_link *link, struct message message);
void link_send_time(struct sync_link *link);
void link_send_records(struct sync_link *link, const struct records *records);
/* Bytes that have yet to go. */
size_t link_backlog(const struct sync_link *link);
