/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the receiver commands print. */
#pragma once

#include <jansson.h>

#include "receiver/host.h"
#include "receiver/systemd_unit.h"

/* Null on failure. */
json_t *receiver_report(const struct receiver_host *host, const char *device,
			const struct receiver_unit *unit, struct error *err);
/* Its VIPs, sources and ports. */
json_t *receiver_report_lists(const struct receiver_config *config);
/* Prints a report for people. */
void receiver_report_print(const json_t *report, bool with_counters);
