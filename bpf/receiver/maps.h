/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The receiver's maps. */
#pragma once

#include "lib/packet.h"
#include "receiver_maps.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct rx_state);
} rx_state SEC(".maps");

/*
 * The loader sets the size of this map and the next. A VIP's value is the largest tunnel overhead
 * seen on a packet for it, in bytes, which the MSS clamp subtracts.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct hb_addr);
	__type(value, __u32);
} rx_vips SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct rx_source_key);
	__type(value, __u8);
} rx_sources SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, RX_COUNTERS_MAX);
	__type(key, __u32);
	__type(value, __u64);
} rx_counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, RX_COUNTERS_MAX);
	__type(key, __u32);
	__type(value, struct rx_sighting);
} rx_sightings SEC(".maps");

struct rx_datagram {
	struct hb_addr source;
	__u32 id;
};

/* The datagrams whose first fragment was passed on to another backend. Only the keys matter. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct rx_datagram);
	__type(value, bool);
} rx_passed SEC(".maps");

static __always_inline bool address_is_trusted(const struct hb_addr *address)
{
	struct rx_source_key key = { .bits = RX_FAMILY_BITS + 8 * sizeof(key.word),
				     .family = address->family };

	__builtin_memcpy(key.word, address->word, sizeof(key.word));
	return bpf_map_lookup_elem(&rx_sources, &key);
}

static __always_inline void counter_add(__u32 outcome)
{
	__u64 *count = bpf_map_lookup_elem(&rx_counters, &outcome);

	if (count)
		++*count;
}

static __always_inline const struct rx_state *state_get(void)
{
	return bpf_map_lookup_elem(&rx_state, &(__u32){ 0 });
}

static __always_inline enum rx_counter sighting_note(__u32 outcome, const struct hb_addr *address)
{
	struct rx_sighting *sighting = bpf_map_lookup_elem(&rx_sightings, &outcome);

	if (sighting)
		*sighting = (struct rx_sighting){ bpf_ktime_get_ns(), *address, 0 };
	return outcome;
}
