/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Cuts a packet into fragments: any IPv4 packet, or an IPv6 packet that is a fragment already. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "slow_path_maps.h"

typedef void (*piece_taker)(void *context, const uint8_t *frame, size_t size);

/* `packet` is followed by its frame, and the program has checked that it can be cut. */
void packet_fragment(const struct hb_slow_packet *packet, piece_taker take, void *context);
