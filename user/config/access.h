/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `allow` and `deny`: who may use a service. */
#pragma once

#include "util/prefix.h"

struct access {
	struct prefixes allow;
	struct prefixes deny;
};

struct access_verdict {
	bool admits;
	const struct prefix *prefix; /* the one that decides, or null if none has the address */
};

static inline bool access_is_open(const struct access *access)
{
	return !access->allow.count && !access->deny.count;
}

/* The longest prefix decides, and `deny` wins a tie. With none, a list in `allow` refuses. */
static inline struct access_verdict access_judge(const struct access *access,
						 const struct hb_addr *client)
{
	const struct prefix *allowed = prefixes_match(&access->allow, client);
	const struct prefix *denied = prefixes_match(&access->deny, client);

	if (denied && (!allowed || denied->length >= allowed->length))
		return (struct access_verdict){ false, denied };
	return (struct access_verdict){ allowed || !access->allow.count, allowed };
}

/* 0 only if it is open. */
static inline uint64_t access_digest(const struct access *access)
{
	return access_is_open(access)
		       ? 0
		       : (3 * prefixes_digest(&access->allow) + prefixes_digest(&access->deny)) | 2;
}
