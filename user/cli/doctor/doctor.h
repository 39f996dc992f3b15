/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `halbach doctor`: its findings, and the examinations that make them. */
#pragma once

#include "cli/command.h"
#include "path.h"
#include "receiver/host.h"

struct finding {
	const char *check;
	const char *subject;
	char *problem; /* finding_add() frees this, and `fix` */
	char *fix;
	bool note; /* it stops no packet by itself */
};

/* The same finding is listed once, however many backends lead to it. */
void finding_add(json_t *findings, struct finding finding);

#define find(findings, check, subject, ...) \
	finding_add(findings, (struct finding){ check, subject, .problem = __VA_ARGS__ })

/* A message's remedy follows its last semicolon, or else is `otherwise`, which this frees. */
void find_reported(json_t *findings, const char *check, const char *subject, const char *message,
		   char *otherwise);

/* What the flags say that a backend should serve. */
struct expectation {
	struct receiver_config config; /* its sources are balancers */
	uint32_t port; /* or 0 */
	uint8_t protocol; /* or 0 */
	enum hb_forward forward; /* or HB_FORWARD_NONE */
};

/* `status` is the daemon's, or what is known without one. */
void doctor_examine_balancer(const struct receiver_host *host, const json_t *status,
			     json_t *findings);
/* The part of that which is about interfaces. Gives the greatest MTU that packets arrive with. */
uint32_t doctor_examine_interfaces(const struct receiver_host *host, const json_t *status,
				   json_t *findings);
/* The part that is about other balancers. */
void doctor_examine_sync(const json_t *status, json_t *findings);
/* The parts that are about NAT. */
void doctor_examine_nat_sources(const json_t *status, json_t *findings);
void doctor_examine_nat_service(const struct receiver_host *host, const json_t *status,
				const json_t *service, json_t *findings);
/* Each receiver; and with VIPs, a backend that uses the kernel's own tunnel devices, or none. */
void doctor_examine_backend(struct receiver_host *host, const struct expectation *expected,
			    json_t *findings);
/* In place of that, under nat or dnat. */
void doctor_examine_nat_backend(struct receiver_host *host, const struct expectation *expected,
				json_t *findings);
/* The last part of both: the firewall and the server. Under NAT the VIPs are the host's own. */
void doctor_examine_server(const struct receiver_host *host, const struct expectation *expected,
			   json_t *findings);
