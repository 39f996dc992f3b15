// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/snapshot.h"

#include <stdlib.h>

static void snapshot_destroy(void *object)
{
	const struct snapshot *snapshot = object;

	array_for_each(reason, &snapshot->health_reasons)
		shared_release(reason->text);
	free(snapshot->health_reasons.items);
	shared_release(snapshot->flow_counts);
	shared_release(snapshot->handshakes);
	shared_release(snapshot->sync);
	shared_release(snapshot->applied);
}

struct snapshot *snapshot_new(void)
{
	return shared_new(sizeof(struct snapshot), snapshot_destroy);
}

static int health_reason_order(const void *backend, const void *reason)
{
	return applied_backend_order(backend, ((const struct health_reason *)reason)->backend);
}

const char *snapshot_health_reason(const struct snapshot *snapshot,
				   const struct applied_backend *backend)
{
	const struct health_reason *reason =
		array_search(&snapshot->health_reasons, backend, health_reason_order);

	return reason ? reason->text : "";
}
