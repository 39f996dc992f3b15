// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/receiver/flags.h"

#include "receiver/arguments.h"

int receiver_flags_parse(struct invocation *call, struct receiver_config *config)
{
	for (const char *const *flag = receiver_flags; *flag; flag++) {
		json_t *value;
		size_t i;

		json_array_foreach(json_object_get(call->flags, *flag), i, value)
			if (receiver_argument_parse(config, *flag, json_string_value(value),
						    &call->err))
				return -1;
		if (flag_text(call, *flag) &&
		    receiver_argument_parse(config, *flag, flag_text(call, *flag), &call->err))
			return -1;
	}
	receiver_config_normalise(config);
	return receiver_check_limits(config, &call->err);
}
