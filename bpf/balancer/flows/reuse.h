/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A new SYN on the ports of a flow that seems open, and that the table would send elsewhere. The
 * server may have reset that flow, which the balancer never sees; or the SYN is forged. So the SYN
 * goes where the table says, and the entry follows only if the client goes on from that SYN.
 */
#pragma once

#include "balancer/flows/sequence.h"

/* How far past its SYN the first packet seen of a connection may be. */
#define HANDSHAKE_WINDOW 16384

static __always_inline const struct hb_handshake *handshake_find(const __u64 *hash, __u32 service)
{
	const struct hb_handshake *handshake = bpf_map_lookup_elem(&hb_handshakes, hash);
	const struct hb_backend *backend;

	if (!handshake || (__s32)(clock_ticks() - handshake->tick) > HB_CLOSED_TICKS)
		return NULL;
	backend = backend_get(handshake->backend);
	return hb_backend_keeps(READ_ONCE(backend->word), service, HB_PACKET_TCP) ? handshake
										  : NULL;
}

/* Gives the backend for such a SYN, which is the same when it is repeated. */
__noinline int reuse_begin(__u64 hash, __u64 event, __u32 service)
{
	const struct hb_handshake *known = handshake_find(&hash, service);
	const struct hb_handshake handshake = { event_seq(event), event_choice(event),
						clock_ticks() };

	if (known && known->seq == handshake.seq)
		return known->backend % HB_BACKEND_IDS;
	bpf_map_update_elem(&hb_handshakes, &hash, &handshake, BPF_ANY);
	return event_choice(event);
}

#define REUSE_UNDECIDED (1 << 15)

/*
 * For any other packet. If it belongs to the new connection, gives that one's backend, with the
 * digest of its SYN in the upper half. Otherwise 0 if there is no such connection any more.
 */
__noinline int reuse_resolve(__u64 hash, __u64 event, __u32 service)
{
	const struct hb_handshake *handshake = handshake_find(&hash, service);

	if (!handshake)
		return 0;
	if (event_seq(event) - handshake->seq - 1 >= HANDSHAKE_WINDOW)
		return REUSE_UNDECIDED;
	return seq_digest(handshake->seq) << 16 | handshake->backend % HB_BACKEND_IDS;
}
