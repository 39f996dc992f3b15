/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Runs the probes, on the event loop: each distinct one once, spread over its interval. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "config/check.h"
#include "health/rise_fall.h"
#include "probe_map.h"

#define REASON_SIZE 200

struct probe_target {
	/* Probes that agree in these are one. */
	struct hb_backend_key backend;
	struct hb_addr vip; /* family 0 to go straight to the backend */
	uint32_t forward;
	uint32_t tunnel_port;
	uint32_t stream; /* DNS goes over TCP */
	/* Its texts must last until the next checker_sync() has returned. */
	struct check check;

	struct hb_addr source;
	struct hb_addr dummy_dst;
	struct hb_path path;
	const char *path_error; /* if set, the check fails with it, and nothing is sent */
};

struct probe {
	struct probe_target target;
	struct rise_fall rise_fall;
	char reason[REASON_SIZE]; /* of the last result that was no pass */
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

/* One backend's need of a probe. */
struct probe_spec {
	struct probe_target target;
	enum health health; /* what a new probe starts from */
	/* Or 0; a check then starts at once, unless one has passed since. */
	int64_t awaited_ms;
	struct probe *probe; /* set by checker_sync() */
};

struct checker_hooks {
	/* These two steer a socket's packets to the VIP, and stop that. */
	int (*steer)(void *context, const struct hb_probe_key *key, const struct hb_probe *probe);
	void (*unsteer)(void *context, const struct hb_probe_key *key);
	/* Some probe's health has changed, or an awaited pass has come. */
	void (*changed)(void *context);
	/* Checks have begun to fail on the balancer's side. It is called once a minute at most. */
	void (*troubled)(void *context, const char *reason);
	void *context;
};

struct checker_counts {
	uint64_t probes;
	uint64_t outcomes[OUTCOME_UNSURE + 1];
};

struct checker *checker_open(struct event_base *base, const struct checker_hooks *hooks);
void checker_close(struct checker *checker);
/* From now on exactly these run. Those that already do keep their state and their pace. */
void checker_sync(struct checker *checker, struct probe_spec *specs, size_t count);
struct checker_counts checker_count(const struct checker *checker);
/* "tcp 192.0.2.10:80" */
struct short_text probe_text(const struct probe *probe);
