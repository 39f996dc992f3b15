/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What health checks have found, on its way into a model. */
#pragma once

#include "config/lineage.h"
#include "state/model.h"

struct health_verdict {
	char service[SERVICE_NAME_SIZE];
	struct hb_backend_key key;
	enum health health;
	int64_t passed_ms; /* if it is up: checks that began at this time or later have passed */
	int64_t reached_ms;
};

/* By service. */
struct health_verdicts {
	struct health_verdict *items;
	size_t count;
};

/*
 * For each backend whose health has changed, even back again, between two models that differ in
 * nothing else. The caller frees them.
 */
struct health_verdicts verdicts_between(const struct model *before, const struct model *after);
/* Makes them verdicts on the services' successors. */
void verdicts_follow(struct health_verdicts *verdicts, const struct lineage *lineage);
/* Those of the service that `first` is on. They are a part of `all`. */
struct health_verdicts verdicts_of_service(const struct health_verdicts *all, size_t first);
/* For those of one service. Returns whether any was news. */
bool verdicts_apply(const struct health_verdicts *verdicts, struct model *model);
