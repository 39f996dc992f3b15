/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The warnings that NAT's source ports or sessions are running out, or that replies do not come. */
#pragma once

#include "api/snapshot.h"

/* `dropping`: new flows are being dropped for lack of them. */
void warnings_add_nat_ports(json_t *lines, const struct snapshot *snapshot, bool dropping);
void warnings_add_nat_sessions(json_t *lines, const struct snapshot *snapshot, bool dropping);
/* For UDP, which has no handshakes to go by. */
void warnings_add_nat_silence(json_t *lines, const struct snapshot *snapshot);
/* What to do if that backend's replies do not come. The caller frees it. */
char *nat_replies_remedy(const struct service *service, const struct hb_backend_key *key, bool tcp);
