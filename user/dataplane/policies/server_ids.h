/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `hb_server_ids`: the backend of each QUIC-LB server id. */
#pragma once

#include "dataplane/plan.h"
#include "dataplane/program.h"
#include "policy/affinity.h"

int server_ids_publish(const struct program *program, const struct plan *plan, struct error *err);
/* The backend that the connection id names, or 0. */
uint32_t server_ids_find(const struct program *program, const struct hb_affinity_key *id);
