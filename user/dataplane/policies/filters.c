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

static uint64_t plan_blocks_digest(const struct plan *plan)
{
	return plan->blocks && plan->blocks->active ? plan->blocks->digest | 2 : 0;
}

/* Frees the filter. */
static int filter_stage(struct filter filter, uint32_t scope, uint64_t digest,
			struct staged_filters *staged, struct error *err)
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
			struct staged_filters *staged, struct error *err)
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
	    filter_stage(filter_from_blocks(plan->blocks), HB_FILTER_BLOCKS, blocks, staged, err))
		return -1;
	array_for_each(service, &plan->services)
		if (access_stage(program, &service->access, service->id, staged, err))
			return -1;
	return access_stage(program, &plan->access, HB_FILTER_GLOBAL, staged, err);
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

int filters_install(const struct program *program, const struct staged_filters *staged,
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

void staged_filters_clear(struct staged_filters *staged)
{
	array_for_each(swap, &staged->installs)
		close(swap->fd);
	free(staged->installs.items);
	free(staged->digests.items);
	*staged = (struct staged_filters){ 0 };
}
