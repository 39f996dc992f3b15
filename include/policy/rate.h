/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `hb_rates`: what each client owes under `rate_limit`. This is the generic cell rate algorithm: a
 * new flow adds an interval to the client's debt, and time pays it off. So a client without debt
 * needs no entry, and there is always one that can give way. An entry is a word:
 *
 *   63         46 45  44 43                    0
 *   | fingerprint | hits | when the debt is paid |
 */
#pragma once

#include "policy/policy.h"

#define HB_RATE_SETS HB_POLICY_MARKS
#define HB_RATE_WAYS 8
#define HB_RATE_TIME_SHIFT 8
#define HB_RATE_SECOND (1ULL << (HB_FINE_SECOND_SHIFT - HB_RATE_TIME_SHIFT))
#define HB_RATE_TIME ((1ULL << 44) - 1)
#define HB_RATE_HITS_MAX 3
/* Each of a fleet's balancers may let a burst through before it hears of the others'. */
#define HB_RATE_DEBT_MAX (32 * 3600 * HB_RATE_SECOND)

struct hb_rate_set {
	__u64 words[HB_RATE_WAYS];
	__u64 unsent[HB_RATE_WAYS]; /* under sync: the debt that peers have yet to hear of */
};

/* An IPv6 client is a /64. */
HB_INLINE __u64 hb_rate_hash(const volatile struct hb_key *secret, const struct hb_addr *client,
			     const struct hb_policy *policy)
{
	return hb_hash_finish(hb_hash_pair(secret->word, client->word[0], client->word[1]) +
			      hb_hash_pair(secret->word + 2, client->family, policy->rate_salt));
}

HB_INLINE __u32 hb_rate_fingerprint(__u64 word)
{
	return word >> 46;
}

HB_INLINE __u32 hb_rate_hits(__u64 word)
{
	return word >> 44 & HB_RATE_HITS_MAX;
}

HB_INLINE __u64 hb_rate_pack(__u32 fingerprint, __u32 hits, __u64 paid_at)
{
	return (__u64)fingerprint << 46 | (__u64)hits << 44 | (paid_at & HB_RATE_TIME);
}

HB_INLINE __u64 hb_rate_debt(__u64 word, __u64 now)
{
	const __u64 debt = (word - now) & HB_RATE_TIME;

	return debt & hb_is_less(debt, HB_RATE_DEBT_MAX + 1) & hb_is_less(0, word & HB_RATE_TIME);
}

/*
 * The lowest in a set is the client's own entry, or else the one that gives way to it. Forged
 * sources have no hits, so they displace each other.
 */
HB_INLINE __u64 hb_rate_rank(__u64 word, __u32 fingerprint, __u64 now)
{
	const __u64 debt = hb_rate_debt(word, now);

	return (1 + (hb_rate_pack(0, hb_rate_hits(word), debt) & hb_is_less(0, debt))) &
	       hb_is_less(0, hb_rate_fingerprint(word) ^ fingerprint);
}

HB_INLINE bool hb_rate_admits(__u64 debt, const struct hb_policy *policy)
{
	return debt + policy->rate_interval <= policy->rate_interval * policy->rate_burst;
}
