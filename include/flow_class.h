/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Classes of flow entries, by what shows that they are real. The least real come first. */
#pragma once

#include "flow.h"

enum flow_class {
	CLASS_SINGLE, /* one packet, or only SYNs */
	CLASS_CLOSED,
	CLASS_BARE, /* young, with no data; or young UDP */
	CLASS_IDLE, /* for five minutes */
	CLASS_YOUNG, /* with data */
	CLASS_LASTING, /* established, with no data; or established UDP */
	CLASS_ESTABLISHED, /* with data; it never gives way */
	CLASS_EXPIRED,
	CLASS_EXCEPTION, /* added to one of those, if the table may disagree with the entry */
};

#define CLASS_OF(state, without_data, with_data)              \
	((__u64)CLASS_##without_data << 4 * HB_FLOW_##state | \
	 (__u64)CLASS_##with_data << 4 * (8 + HB_FLOW_##state))
#define STATE_CLASSES                                                                       \
	(CLASS_OF(CLOSED, SINGLE, CLOSED) | CLASS_OF(STRAY, SINGLE, SINGLE) |               \
	 CLASS_OF(OPENING, SINGLE, SINGLE) | CLASS_OF(YOUNG, BARE, YOUNG) |                 \
	 CLASS_OF(ESTABLISHED, LASTING, ESTABLISHED) | CLASS_OF(UDP_ONCE, SINGLE, SINGLE) | \
	 CLASS_OF(UDP_YOUNG, BARE, BARE) | CLASS_OF(UDP_ESTABLISHED, LASTING, LASTING))

HB_INLINE __u64 class_by_state(__u64 entry)
{
	return STATE_CLASSES >> (4 * hb_flow_state(entry) + 32 * (entry / HB_FLOW_DATA & 1)) & 7;
}
