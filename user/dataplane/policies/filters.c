// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/policies/filters.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"
#include "dataplane/policies/filter_build.h"

/* In place of a digest during a swap, which a crash may cut short. No real one is the same. */
#define IN_DOUBT 1
/* Two ranges in IPv6, in the map and in the copy that it is filled from. */
#define BYTES_PER_PREFIX (4 * sizeof(struct hb_filter_node) / HB_NODE_IPV6)

static uint64_t plan_blocks_digest(const struct plan *plan)
{
	return plan->blocks && plan->blocks->active ? plan->blocks->digest | 2 : 0;
}

/* Frees the filter. */
static int filter_stage(struct filter filter, uint32_t scope, uint64_t digest,
			struct filter_swaps *staged, struct error *err)
{
	const size_t size = filter.count * sizeof(*filter.items);
	const int fd = array_create("hb_filter", sizeof(*filter.items), filter.count,
				    BPF_F_MMAPABLE | BPF_F_INNER_MAP, err);
	void *nodes = fd < 0 ? NULL : array_map(fd, size, err);

	if (fd >= 0) {
		*array_push(&staged->installs) = (struct swap){ MAP_FILTERS, scope, fd };
		*array_push(&staged->digests) = digest;
	}
	if (nodes)
		munmap(memcpy(nodes, filter.items, size), size);
	free(filter.items);
	return nodes ? 0 : -1;
}

static int access_stage(const struct program *program, const struct access *access, uint32_t scope,
			struct filter_swaps *staged, struct error *err)
{
	const uint64_t digest = access_digest(access);

	if (!digest || digest == program->globals->filter_digests[scope])
		return 0;
	return filter_stage(filter_from_access(access), scope, digest, staged, err);
}

int filters_stage(const struct program *program, const struct plan *plan,
		  struct staged_filters *staged, struct error *err)
{
	const uint64_t blocks = plan_blocks_digest(plan);

	if (blocks && blocks != program->globals->filter_digests[HB_FILTER_BLOCKS] &&
	    filter_stage(filter_from_blocks(plan->blocks), HB_FILTER_BLOCKS, blocks, &staged->early,
			 err))
		return -1;
	array_for_each(service, &plan->services)
		if (access_stage(program, &service->access, service->id,
				 service->only_loses_ports ? &staged->late : &staged->early, err))
			return -1;
	return access_stage(program, &plan->access, HB_FILTER_GLOBAL, &staged->early, err);
}

/* `digests` is null for removals. */
static int filters_swap(const struct program *program, const struct swaps *swaps,
			const uint64_t *digests, struct error *err)
{
	array_for_each(swap, swaps)
		program->globals->filter_digests[swap->key] = IN_DOUBT;
	if (swaps_apply(program, swaps, err))
		return -1;
	for (size_t i = 0; i < swaps->count; i++)
		program->globals->filter_digests[swaps->items[i].key] = digests ? digests[i] : 0;
	return 0;
}

int filters_install(const struct program *program, const struct filter_swaps *staged,
		    struct error *err)
{
	return filters_swap(program, &staged->installs, staged->digests.items, err);
}

int filters_remove_others(const struct program *program, const struct plan *plan, struct error *err)
{
	bool planned[HB_FILTERS] = { [HB_FILTER_GLOBAL] = !access_is_open(&plan->access),
				     [HB_FILTER_BLOCKS] = plan_blocks_digest(plan) };
	struct swaps removals = { 0 };
	int result;

	array_for_each(service, &plan->services)
		planned[service->id] = !access_is_open(&service->access);
	for (uint32_t scope = 0; scope < HB_FILTERS; scope++)
		if (program->globals->filter_digests[scope] && !planned[scope])
			*array_push(&removals) = (struct swap){ MAP_FILTERS, scope, .fd = -1 };
	result = filters_swap(program, &removals, NULL, err);
	free(removals.items);
	return result;
}

static void filter_swaps_clear(struct filter_swaps *staged)
{
	array_for_each(swap, &staged->installs)
		close(swap->fd);
	free(staged->installs.items);
	free(staged->digests.items);
	*staged = (struct filter_swaps){ 0 };
}

void staged_filters_clear(struct staged_filters *staged)
{
	filter_swaps_clear(&staged->early);
	filter_swaps_clear(&staged->late);
}

static uint64_t access_bytes(const struct access *access, const struct access *before)
{
	return before && access_digest(before) == access_digest(access)
		       ? 0
		       : (access->allow.count + access->deny.count) * BYTES_PER_PREFIX;
}

uint64_t filters_bytes(const struct plan *plan, const struct plan *published)
{
	uint64_t bytes = access_bytes(&plan->access, published ? &published->access : NULL);

	array_for_each(service, &plan->services) {
		const struct plan_service *old =
			published ? array_search(&published->services, service->name, text_order)
				  : NULL;

		bytes += access_bytes(&service->access, old ? &old->access : NULL);
	}
	return bytes;
}
