/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `rate_limit`: refuses a client's new flows beyond its allowance (include/policy/rate.h). */
#pragma once

#include "balancer/packet_ctx.h"
#include "balancer/policies/maps.h"

#define LIMIT_TRIES 8

enum limit_verdict {
	LIMIT_RACED,
	LIMIT_ADMITS,
	LIMIT_REFUSES,
};

/* Gives enum limit_verdict. */
__noinline int rate_charge(__u64 hash, __u32 service)
{
	const __u32 fingerprint = hb_rate_fingerprint(hash);
	const __u64 now = clock_fine() >> HB_RATE_TIME_SHIFT;
	const struct hb_policy *policy = policy_get(service);
	struct hb_rate_set *set = array_at(&hb_rates, hash % HB_RATE_SETS);
	__u64 best = ~0ULL >> 1;
	__u32 hits = 0;
	__u64 debt = 0;
	bool admits;
	__u64 next;
	__u64 word;

	if (!set || !policy_is_on(HB_TABLE_RATES))
		return LIMIT_ADMITS;
#pragma nounroll
	for (__u32 i = 0; i < HB_RATE_WAYS; i++)
		best = hb_least(best, hb_rate_rank(READ_ONCE(set->words[i]), fingerprint, now) *
						      HB_RATE_WAYS +
					      i);
	opaque(best);
	word = READ_ONCE(set->words[best % HB_RATE_WAYS]);
	if (hb_rate_rank(word, fingerprint, now) > best / HB_RATE_WAYS)
		return LIMIT_RACED;
	if (hb_rate_fingerprint(word) == fingerprint && (debt = hb_rate_debt(word, now)))
		hits = hb_least(hb_rate_hits(word) + 1, HB_RATE_HITS_MAX);
	admits = hb_rate_admits(debt, policy);
	/* A refused attempt adds no debt, but shows that the client is no forged source. */
	next = hb_rate_pack(fingerprint, hits, now + debt + admits * policy->rate_interval);
	if (next == word)
		return LIMIT_REFUSES;
	if (!__sync_bool_compare_and_swap(&set->words[best % HB_RATE_WAYS], word, next))
		return LIMIT_RACED;
	/* Peers hear nothing of a flood, nor of a client that stays below the rate. */
	if (sync_is_on() && !hits)
		set->unsent[best % HB_RATE_WAYS] = policy->rate_interval;
	if (sync_is_on() && hits) {
		__sync_fetch_and_add(&set->unsent[best % HB_RATE_WAYS],
				     admits * policy->rate_interval);
		policy_mark_change(HB_TABLE_RATES, hash);
	}
	return admits ? LIMIT_ADMITS : LIMIT_REFUSES;
}

/* The later fragments of a datagram that has been refused. */
static __always_inline bool packet_follows_refusal(const struct packet_ctx *pkt)
{
	return pkt->ip.offset && !pkt->bound && pkt->protocol == IPPROTO_UDP;
}

__noinline int stage_limit(struct packet_ctx *pkt)
{
	int verdict = LIMIT_RACED;
	__u64 hash;

	if (!pkt || !policy_is_on(HB_TABLE_RATES))
		return STEP_NEXT;
	if (!pkt->opens || pkt->reopens)
		return packet_follows_refusal(pkt) ? packet_drop(pkt, HB_DROP_RATE_LIMITED)
						   : STEP_NEXT;
	hash = hb_rate_hash(&config.flow_secret, &pkt->ip.source, policy_get(pkt->service));
#pragma nounroll
	for (int try = 0; try < LIMIT_TRIES && verdict == LIMIT_RACED; try++)
		verdict = rate_charge(hash, pkt->service);
	/* Only a client that floods several CPUs at once loses every race. */
	return verdict == LIMIT_ADMITS ? STEP_NEXT : packet_drop(pkt, HB_DROP_RATE_LIMITED);
}
