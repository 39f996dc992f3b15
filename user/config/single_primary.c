// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/single_primary.h"

void single_primary_imply(struct service *service, const json_t *values)
{
	if (!service->single_primary)
		return;
	if (service->on_shortage == ON_SHORTAGE_ALL &&
	    !json_is_string(json_object_get(values, "on_shortage")))
		service->on_shortage = ON_SHORTAGE_REJECT;
	if (!json_is_string(json_object_get(values, "on_down")))
		service->on_down = ON_DOWN_MOVE;
}

const char *single_primary_objection(const struct service *service)
{
	enum check_type type = service->check.type;

	if (type == CHECK_AUTO || type == CHECK_NONE || type == CHECK_PING)
		return "it needs a check that only the primary passes, such as an http check of "
		       "its role";
	if (service->check.drain_status.count)
		return "a backend that refuses the check is a replica, and keeps no connections; "
		       "leave drain_status out";
	if (service->on_shortage != ON_SHORTAGE_REJECT)
		return "clients are rejected while there is no primary; leave on_shortage out, or "
		       "make it reject";
	if (service->on_down != ON_DOWN_MOVE)
		return "a former primary must lose its connections; leave on_down out, or make it "
		       "move";
	if (service->min_healthy != 1)
		return "only one backend is ever healthy; leave min_healthy out, or make it 1";
	if (service->slow_start_ms)
		return "the primary takes all connections at once; leave slow_start out, or make "
		       "it 0s";
	if (service->second_chance)
		return "hops would lead packets to a former primary; turn second_chance off";
	return NULL;
}
