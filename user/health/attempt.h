/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One check under way. The checker owns it; check_socket.c or check_http.c drives it to its end. */
#pragma once

#include <curl/curl.h>

#include "health/matcher.h"
#include "health/probe.h"

/* An answer that goes on for longer than this is a failure. */
#define ANSWER_MAX (1U << 20)

/* A TCP socket between two checks, still bound to its address and port. */
struct spare {
	int fd;
	struct probe_socket local;
	uint32_t vrf;
};

struct checker {
	struct event_base *base;
	struct checker_hooks hooks;
	ARRAY(struct probe *) probes; /* by target */
	uint32_t created;
	uint16_t next_id;
	size_t in_flight;
	size_t in_flight_max;
	size_t tls_in_flight;
	TAILQ_HEAD(, probe) tls_queue;
	struct event *tls_turn;
	int64_t stalled_for_ms; /* how long the event loop has been held up, in all */
	int64_t seen_ms; /* when that was last brought up to date */
	struct event *beat;
	int64_t troubled_ms;
	struct checker_counts counts;
	ARRAY(struct spare) spares;
	LIST_HEAD(, attempt) connecting; /* since the last look */
	struct event *look;
	CURLM *multi;
	struct event *multi_timer;
	/* By descriptor: the attempt whose socket libcurl holds, or null once that has ended. */
	ARRAY(struct attempt *) transfers;
};

struct attempt {
	struct probe *probe;
	STAILQ_ENTRY(attempt) link;
	bool stopped;
	enum outcome outcome;
	char reason[REASON_SIZE];
	int64_t began_ms;
	int64_t deadline_ms;
	struct event *deadline;
	int64_t stalled_for_ms; /* the checker's, when that deadline was set */
	unsigned int extensions;
	struct probe_socket steered; /* its address has a family while the socket is steered */
	uint16_t id; /* of a ping or a DNS query */
	int fd;
	bool reusable; /* its socket may become a spare */
	bool reused;
	bool awaits_look;
	LIST_ENTRY(attempt) look_link;
	struct event *io;
	CURL *curl;
	struct curl_slist *connect_to;
	char message[CURL_ERROR_SIZE];
	int socket_error;
	const char *stage; /* what it is waiting for */
	size_t received;
	struct matcher *matcher;
};

static inline bool probe_is_http(const struct probe *probe)
{
	return probe->target.check.type == CHECK_HTTP || probe->target.check.type == CHECK_HTTPS;
}

/* These end the attempt, which must not be used afterwards. */
void attempt_end(struct attempt *attempt, enum outcome outcome, const char *format, ...)
	PRINTF(3, 4);
void attempt_pass(struct attempt *attempt);
void attempt_end_locally(struct attempt *attempt, int error);
/* Tells the balancer's own faults from the backend's. */
void attempt_end_with_errno(struct attempt *attempt, int error);

/* A socket that is ready to connect to attempt_peer(), or -1 with errno set. */
int attempt_open_socket(struct attempt *attempt, int type, int protocol);
/* Until the deadline. */
int attempt_renew_steering(struct attempt *attempt);
void attempt_close_socket(struct attempt *attempt);
const struct hb_addr *attempt_peer(const struct attempt *attempt);
int attempt_connect(const struct attempt *attempt);
/* Once it is connected. A failure sets errno. */
int attempt_send_proxy_header(const struct attempt *attempt);

/* Resets a TCP connection, and keeps the socket. */
int probe_socket_disconnect(int fd);
void probe_socket_close_spares(struct checker *checker);

void deadline_open(struct checker *checker);
void deadline_close(struct checker *checker);
/* Before the attempt counts as in flight. */
void deadline_start(struct attempt *attempt);

void check_socket_open(struct checker *checker);
void check_socket_close(struct checker *checker);
void check_socket_start(struct attempt *attempt);
void check_socket_cancel(struct attempt *attempt);

void check_http_open(struct checker *checker);
void check_http_close(struct checker *checker);
/* If the attempt has a socket, that is connected already. */
void check_http_start(struct attempt *attempt);
void check_http_cancel(struct attempt *attempt);
/* Brings `stage` up to date. */
void check_http_note_stage(struct attempt *attempt);
