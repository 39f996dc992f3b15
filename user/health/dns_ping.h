/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What ping and DNS checks send, and what their answers mean. Answers may be anything. */
#pragma once

#include "config/check.h"
#include "health/rise_fall.h"

void ping_request(struct check_bytes *request, uint16_t id, bool ipv6);
/* `packet` is as a raw socket gives it: with its IP header in IPv4. */
bool ping_is_reply(const uint8_t *packet, size_t size, uint16_t id, bool ipv6);

/* `query` is valid, or null to ask for the root's servers. A stream needs a length first. */
void dns_request(struct check_bytes *request, uint16_t id, const char *query, bool stream);
/* The size of the start of an answer that decides, without a stream's length. */
#define DNS_HEADER_SIZE 12
/* Null for a pass, or else the reason. With no `query`, a refusal shows life as well. */
const char *dns_judge(const uint8_t *answer, size_t size, uint16_t id, const char *query);
