/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a packet tells its flow's entry. It is one word, so that it fits a register and the log. */
#pragma once

#include "flow.h"
#include "lib/packet.h"

/* `choice` is the table's. `seq` is TCP's; that of a FIN is taken after its data. */
static __always_inline __u64 event_pack(__u32 choice, __u32 kind, __be32 seq)
{
	return (__u64)seq << 32 | choice << 16 | kind;
}

static __always_inline __u32 event_choice(__u64 event)
{
	return (__u32)event >> 16;
}

static __always_inline __u32 event_kind(__u64 event)
{
	return (__u16)event;
}

/* It is kept as on the wire, since few packets need it. */
static __always_inline __u32 event_seq(__u64 event)
{
	return bpf_ntohl(event >> 32);
}
