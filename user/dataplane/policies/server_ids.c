// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/policies/server_ids.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/bpf_util.h"

_Static_assert(SERVER_ID_MAX == HB_SERVER_ID_MAX, "a server id");

struct named_backend {
	struct hb_affinity_key key;
	uint32_t id;
};

struct named_backends {
	struct named_backend *items;
	size_t count;
};

static int key_order(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct hb_affinity_key));
}

static struct hb_affinity_key server_id_key(uint32_t service, const uint8_t *bytes, size_t length)
{
	struct hb_affinity_key key = { .length = length, .service = service };

	memcpy(key.word, bytes, length);
	return key;
}

static struct named_backends plan_list_named(const struct plan *plan)
{
	struct named_backends named = { 0 };

	array_for_each(service, &plan->services)
		array_for_each(backend, &service->backends)
			if (backend->server_id.length)
				*array_push(&named) = (struct named_backend){
					server_id_key(service->id, backend->server_id.bytes,
						      backend->server_id.length),
					backend->id
				};
	array_sort(&named, key_order);
	return named;
}

static void map_remove_others(int map, const struct named_backends *named)
{
	struct hb_affinity_key next;
	bool more = !bpf_map_get_next_key(map, NULL, &next);

	while (more) {
		const struct hb_affinity_key key = next;

		more = !bpf_map_get_next_key(map, &key, &next);
		if (!array_search(named, &key, key_order))
			bpf_map_delete_elem(map, &key);
	}
}

int server_ids_publish(const struct program *program, const struct plan *plan, struct error *err)
{
	const int map = program->maps[MAP_SERVER_IDS];
	struct named_backends named = plan_list_named(plan);
	uint64_t digest = 0;
	int result = 0;

	array_for_each(each, &named)
		digest += hb_hash_finish(hb_affinity_hash(&program->config.secret, &each->key) +
					 each->id);
	if (digest != program->globals->server_ids_digest) {
		/* Until it is whole, it is what no plan wants. */
		program->globals->server_ids_digest = 1;
		for (size_t i = 0; i < named.count && !result; i++)
			if (bpf_map_update_elem(map, &named.items[i].key, &named.items[i].id,
						BPF_ANY))
				result =
					error_set(err, "cannot enter the backends' server ids: %m");
		map_remove_others(map, &named);
		program->globals->server_ids_digest = result ? 1 : digest;
	}
	free(named.items);
	return result;
}

uint32_t server_ids_find(const struct program *program, const struct hb_affinity_key *id)
{
	const uint8_t *bytes = (const uint8_t *)id->word;
	uint32_t backend = 0;

	for (size_t length = 1; length < id->length && !backend && hb_quic_id_is_routable(*bytes);
	     length++) {
		const struct hb_affinity_key key = server_id_key(id->service, bytes + 1, length);

		bpf_map_lookup_elem(program->maps[MAP_SERVER_IDS], &key, &backend);
	}
	return backend;
}
