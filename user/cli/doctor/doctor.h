/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `halbach doctor`: its findings, and the two examinations that make them. */
#pragma once

#include "cli/command.h"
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

/* `status` is the daemon's, or what is known without one. */
void doctor_examine_balancer(const struct receiver_host *host, const json_t *status,
			     json_t *findings);
/* Each receiver; and with `vips`, a backend that uses the kernel's own tunnel devices, or none. */
void doctor_examine_backend(struct receiver_host *host, const struct receiver_config *vips,
			    json_t *findings);
