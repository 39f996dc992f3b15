/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells the daemon where there is news for its peers (include/sync.h). */
#pragma once

#include "balancer/maps.h"

/* A constant once the program is loaded, so without sync its code is removed. */
static __always_inline bool sync_is_on(void)
{
	return config.incarnation;
}

static __always_inline void change_mark(__u64 index)
{
	struct hb_change_line *line = array_at(&hb_changes, index / HB_LINE_CHANGES);

	opaque(index);
	if (line)
		*(volatile __u8 *)&line->changed[index % HB_LINE_CHANGES] = true;
}

static __always_inline void change_mark_set(__u32 set)
{
	change_mark(set % HB_CHANGES);
}

static __always_inline void change_mark_session(__u32 slot)
{
	change_mark(HB_CHANGES + slot % HB_CHANGES);
}
