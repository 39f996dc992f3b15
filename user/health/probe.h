/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A probe: one check of one target, repeated. The checker's callers and its parts share these. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "config/check.h"
#include "health/rise_fall.h"
#include "util/backend_key.h"

#define REASON_SIZE 200

struct probe_target {
	/* Probes that agree in these are one. */
	struct hb_backend_key backend;
	struct hb_addr vip; /* family 0 to go straight to the backend */
	uint32_t forward;
	uint32_t tunnel_port;
	uint32_t stream; /* it goes over TCP */
	/* Its texts must last until the next checker_sync() has returned. */
	struct check check;

	struct hb_addr source; /* with family 0, the kernel chooses */
	uint32_t vrf; /* an ifindex, or 0 */
	struct hb_addr dummy_dst;
	uint32_t mtu; /* of the path to the backend */
	const void *owner; /* the caller's, for `steer`; it must last like the texts */
	const char *path_error; /* if set, the check fails with it, and nothing is sent */
};

struct probe {
	struct probe_target target;
	struct rise_fall rise_fall;
	/* Of the last result that was no pass, or null. It is a shared object (util/shared.h). */
	const char *reason; /* "connection refused (tcp 192.0.2.10:80)" */
	int64_t reason_ms; /* when that check began */
	int64_t changed_ms; /* when it last had news */
	bool unsure; /* the last result was the balancer's own fault */
	int64_t passed_ms; /* when the last check that passed began */
	/* The checker reports the first pass that begins after this. */
	int64_t awaited_ms;

	struct checker *checker;
	struct event *timer;
	int64_t due_ms;
	STAILQ_HEAD(, attempt) attempts; /* oldest first */
	unsigned int attempt_count;
	bool queued;
	TAILQ_ENTRY(probe) queue_link;
};

/* The balancer's end of a check that goes to a VIP. */
struct probe_socket {
	struct hb_addr address;
	uint16_t port; /* or a ping's identifier */
	uint8_t protocol;
};

struct checker_hooks {
	/* These two steer a socket's packets to the VIP, and stop that. A failure sets errno. */
	int (*steer)(void *context, const struct probe_socket *socket,
		     const struct probe_target *target, int64_t until_ms);
	void (*unsteer)(void *context, const struct probe_socket *socket);
	/* Where an answer to a steered socket came from, if not from the VIP; or else family 0. */
	struct hb_addr (*stray_source)(void *context, const struct probe_socket *socket);
	/* Some probe's health has changed, or an awaited pass has come. */
	void (*changed)(void *context);
	/* Checks have begun to fail on the balancer's side. It is called once a minute at most. */
	void (*troubled)(void *context, const char *reason);
	void *context;
	size_t steered_max; /* how many sockets can be steered at once */
};

struct checker_counts {
	uint64_t probes;
	uint64_t outcomes[OUTCOME_UNSURE + 1];
};
