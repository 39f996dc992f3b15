/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The connections that peers have dialled, on which each is fed this balancer's flows. */
#pragma once

#include <event2/event.h>

#include "sync/status.h"
#include "sync/turn.h"

struct feeds;

/* These must all outlast the feeds. */
struct feeds_parts {
	struct event_base *base;
	const struct sync_group *group;
	const struct turns *turns;
	struct records *news; /* the catalog's, which go before any record that they explain */
};

struct feeds *feeds_open(const struct feeds_parts *parts);
void feeds_close(struct feeds *feeds);
/* For when the program has other tables. Peers then dial again. */
void feeds_reset(struct feeds *feeds);
/* Sends what has changed. A flow is at risk for up to the time between two calls. */
void feeds_send_news(struct feeds *feeds);
/* A few times a second: listens if it could not, and ends what has fallen silent. */
void feeds_tend(struct feeds *feeds);
void feeds_report(const struct feeds *feeds, struct sync_status *status);
