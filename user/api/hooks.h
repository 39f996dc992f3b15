/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* All that the API can ask of the daemon. */
#pragma once

#include "api/snapshot.h"
#include "state/edit.h"

enum change_outcome {
	CHANGE_DONE,
	CHANGE_INVALID,
	CHANGE_STALE, /* If-Match */
	CHANGE_FAILED, /* it was valid, but this host could not carry it out */
};

struct change_answer {
	enum change_outcome outcome;
	const json_t *reply; /* {"changed", "changes", "warnings"} or {"error"} */
	const char *etag; /* of what the change has made, or "" */
};

#define NO_UID ((uid_t)UINT32_MAX)

struct change {
	edit_function edit; /* null changes nothing in the model */
	json_t *request;
	const void *payload; /* a shared object for an edit that the daemon asks for, or null */
	bool dry_run;
	bool detach;
	bool wants_etag; /* of the request's "resource" */
	uid_t uid; /* of who asked, or NO_UID */
	/* Both may be null. A change is dropped if nobody waits for it when its turn comes. */
	bool (*is_abandoned)(void *context);
	void (*done)(void *context, const struct change_answer *answer);
	void *context;
};

/* Some output to make from a snapshot. */
struct rendering {
	struct snapshot_needs needs; /* its text must last until `done` */
	/* On another thread than the loop's, with a snapshot that is newer than the request. */
	void (*render)(void *context, const struct snapshot *snapshot);
	void (*done)(void *context); /* on the event loop: afterwards, or instead at shutdown */
	void *context;
};

/* They are called on the event loop. */
struct api_hooks {
	/* Queues a copy of the rendering. */
	void (*render)(void *context, const struct rendering *rendering);
	/* Queues a copy of the change, which takes over its `request` and `payload`. */
	void (*submit)(void *context, const struct change *change);
	void *context;
};
