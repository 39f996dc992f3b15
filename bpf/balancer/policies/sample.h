/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Takes samples of the packets to VIPs while the daemon asks (include/policy/samples.h). */
#pragma once

#include "balancer/packet_ctx.h"
#include "balancer/service_lookup.h"
#include "balancer/transport.h"

/* In a window. With more the gap doubles, and with under a quarter as many it halves. */
#define WINDOW_SAMPLES 128
#define GAP_MAX (1 << 20)

struct sampler {
	__u32 seen; /* packets since the last sample */
	__u32 gap; /* random, so that no pattern in the traffic can hide from it */
	__u32 look; /* `globals.sampling` at the last sample */
	__u32 mean_gap;
	__u32 window;
	__u32 taken; /* in it */
};

PERCPU_MAP(sizeof(struct sampler), 1) samplers SEC(".maps");

static __always_inline void sampler_choose_gap(struct sampler *sampler)
{
	const __u32 passed = clock_windows() - sampler->window;

	if (passed) {
		if (passed > 1 || sampler->taken < WINDOW_SAMPLES / 4)
			sampler->mean_gap >>= passed < 31 ? passed : 31;
		sampler->window += passed;
		sampler->taken = 0;
	}
	if (!sampler->mean_gap)
		sampler->mean_gap = 1;
	if (++sampler->taken > WINDOW_SAMPLES && sampler->mean_gap < GAP_MAX) {
		sampler->mean_gap *= 2;
		sampler->taken = WINDOW_SAMPLES / 2;
	}
	sampler->gap = 1 + bpf_get_prandom_u32() % (2 * sampler->mean_gap - 1);
	sampler->seen = 0;
}

/* Gives where the IP header is, or 0. */
__noinline int sample_parse(struct xdp_md *ctx, struct ip_packet *ip)
{
	union ip_header header;
	__u32 start = MACS_SIZE;
	__be16 type = 0;

	for (int tags = 0; tags <= 2 && (!tags || vlan_is_type(type)); tags++, start += VLAN_HLEN)
		if (bpf_xdp_load_bytes(ctx, start, &type, sizeof(type)))
			return 0;
	start -= VLAN_HLEN - sizeof(type);
	if (ip && type == ip_ethertype(false))
		return !bpf_xdp_load_bytes(ctx, start, &header, sizeof(header.v4)) &&
				       ip_parse(ip, &header, false)
			       ? start
			       : 0;
	return ip && type == ip_ethertype(true) &&
			       !bpf_xdp_load_bytes(ctx, start, &header, sizeof(header.v6)) &&
			       ip_parse(ip, &header, true)
		       ? start
		       : 0;
}

/* The packet's service, or 0 if that cannot be told; or -1 if it is from no client. */
__noinline int sample_find_service(struct xdp_md *ctx, const struct ip_packet *ip, __u32 start)
{
	struct hb_vip_match match;
	__u32 service = 0;
	__u32 ports;

	if (!ip || !vip_lookup(&match, ip->destination.word, ip_is_ipv6(ip)))
		return -1;
	if (!ip->offset && protocol_is_served(ip->protocol) &&
	    !bpf_xdp_load_bytes(ctx, start + ip->header_size, &ports, sizeof(ports)))
		service = hb_service_find(&match, ip->protocol, ports >> 16);
	if (!service && (match.vip->local || nat_may_reply(ip->source.word, ip_is_ipv6(ip))))
		return -1;
	return service & HB_LISTED_ID;
}

__noinline int sample_take(struct xdp_md *ctx, struct sampler *sampler)
{
	const __u32 now = clock_fine() >> HB_SAMPLE_TIME_SHIFT;
	struct ip_packet ip = { 0 };
	struct hb_sample *sample;
	__u32 packets;
	__u64 index;
	int service;
	int start;

	if (!sampler)
		return 0;
	packets = sampler->seen;
	sampler->look = READ_ONCE(globals.sampling);
	sampler_choose_gap(sampler);
	if ((__s32)(now - READ_ONCE(globals.samples.until)) > 0) {
		globals.sampling = 0;
		return 0;
	}
	if (frame_replay(ctx) || !(start = sample_parse(ctx, &ip)) ||
	    (service = sample_find_service(ctx, &ip, start)) < 0)
		return 0;
	index = __sync_fetch_and_add(&globals.samples.taken, 1);
	opaque(index);
	sample = &globals.samples.ring[index % HB_SAMPLES];
	*(volatile __u32 *)&sample->packets = 0;
	sample->client = ip.source;
	sample->time = now;
	sample->length = ip.length;
	sample->service = service;
	__sync_lock_test_and_set(&sample->packets, packets);
	return 0;
}

/* A new look ends a gap, which may be left from when there was far more traffic. */
static __always_inline void sample_offer(struct xdp_md *ctx)
{
	struct sampler *sampler;

	if (likely(!READ_ONCE(globals.sampling)) || !(sampler = array_at(&samplers, 0)))
		return;
	if (unlikely(++sampler->seen >= sampler->gap || sampler->look != globals.sampling))
		sample_take(ctx, sampler);
}
