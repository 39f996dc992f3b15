// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/policies/terms.h"

#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "policy/rate.h"
#include "util/clock.h"

/* Peers hear of a client's later packets so many times in its timeout, and about once a minute. */
#define REFRESHES 8
#define REFRESH_SHIFT_MAX 6

/* Stores that change nothing would still take the line from every forwarding CPU. */
#define update(place, value)                     \
	do {                                     \
		const typeof(place) new = value; \
		if ((place) != new)              \
			(place) = new;           \
	} while (0)

uint32_t policies_listed(const struct plan *plan, const struct plan_service *service, bool udp)
{
	const uint32_t flags = service->head.flags;
	const bool filtered = !access_is_open(&service->access) || !access_is_open(&plan->access) ||
			      (plan->blocks && plan->blocks->active);

	return (filtered ? HB_LISTED_FILTERED : 0) |
	       (flags & HB_SERVICE_LIMITED ? HB_LISTED_LIMITED : 0) |
	       (flags & HB_SERVICE_LEAST ? HB_LISTED_LEAST : 0) |
	       (flags & HB_SERVICE_PERSIST ? HB_LISTED_PERSIST : 0) |
	       (flags & HB_SERVICE_QUIC && udp ? HB_LISTED_QUIC : 0);
}

/* Debts under another rate would mean nothing, so that is a part of it. */
static uint32_t rate_salt(const struct plan_service *service)
{
	uint8_t key[crypto_shorthash_KEYBYTES] = { 0 };
	uint32_t digest[crypto_shorthash_BYTES / sizeof(uint32_t)];

	memcpy(key, &service->rate_limit, sizeof(service->rate_limit));
	crypto_shorthash((uint8_t *)digest, (const uint8_t *)service->name, strlen(service->name),
			 key);
	return *digest;
}

/* Packets may have the flag of a policy that has just been turned off, so its figures stay. */
static void policy_publish(struct hb_policy *policy, const struct plan_service *service)
{
	const struct rate *rate = &service->rate_limit;
	uint32_t candidates = 0;
	uint32_t lengths = 0;
	bool has_peers = false;

	array_for_each(backend, &service->backends) {
		candidates += backend->weight > 0;
		lengths |= 1U << backend->server_id.length;
		has_peers |= backend->path.flags & HB_PATH_PEERS;
	}
	update(policy->candidates, candidates);
	update(policy->server_id_lengths, lengths & ~1U);
	update(policy->has_peers, has_peers);
	for (size_t i = 0; i < ARRAY_SIZE(policy->prefix); i++)
		update(policy->prefix[i], service->persist_prefix[i]);
	if (!rate->count)
		return;
	update(policy->rate_burst, rate->count);
	update(policy->rate_interval, rate->period_ms / 1000 * HB_RATE_SECOND / rate->count);
	update(policy->rate_salt, rate_salt(service));
}

static void terms_publish_silence(struct hb_terms *terms, enum hb_policy_table table, uint32_t ms,
				  bool shared)
{
	const uint32_t seconds = howmany(ms, 1000);
	uint32_t shift = 0;

	while (shift < REFRESH_SHIFT_MAX && REFRESHES * (2U << shift) <= seconds)
		shift++;
	update(terms->refresh_shift[table], shift);
	/* A peer may have seen a packet that it has yet to tell of. */
	update(terms->silence[table], seconds && shared ? seconds + (1U << shift) : seconds);
}

void terms_publish(const struct program *program, const struct plan_service *service)
{
	const uint32_t flags = service->head.flags;
	uint32_t next = 0;

	/* From the end, so that each backend leads to the candidate after it. */
	for (size_t i = 0; i < service->backends.count && !next; i++)
		next = service->backends.items[i].weight ? service->backends.items[i].id : 0;
	for (size_t i = service->backends.count; i--;) {
		const struct plan_backend *backend = &service->backends.items[i];
		struct hb_terms *terms = &program->globals->terms[backend->id];

		terms_publish_silence(terms, HB_TABLE_CLIENTS, service->persist_ms,
				      service->is_shared);
		terms_publish_silence(terms, HB_TABLE_QUIC_IDS,
				      flags & HB_SERVICE_QUIC ? service->idle_ms[1] : 0,
				      service->is_shared);
		update(terms->clients_until,
		       backend->clients_until ? clock_to_kernel_second(backend->clients_until) : 0);
		update(terms->cost, backend->weight ? HB_COST_SCALE / backend->weight : 0);
		update(terms->next, next);
		update(terms->is_counted, !!(flags & HB_SERVICE_LEAST));
		update(terms->has_server_id, backend->server_id.length > 0);
		next = backend->weight ? backend->id : next;
	}
	policy_publish(&program->globals->policies[service->id], service);
}
