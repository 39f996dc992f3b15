/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The backends that a wait is for. Services may be renamed, split or merged while it lasts. */
#pragma once

#include "cli/client.h"

struct wait_scope {
	const char *service; /* null for all */
	const json_t *addresses; /* [{"address"}], as typed: perhaps with ports */
	int64_t began_ms; /* of the command, by the wall clock */
	bool follows_drains; /* into the services that inherit them */
	/* "SERVICE BACKEND": those of the first look that have inherited nothing since. */
	json_t *unrelated; /* the caller frees it */
};

/* A list of the backends as they are now, or null. */
json_t *wait_scope_fetch(struct invocation *call, struct wait_scope *scope,
			 struct api_deadline *deadline);
