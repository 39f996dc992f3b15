/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A receiver's configuration as the flags of a command, which is also how its unit has it. */
#pragma once

#include "receiver/config.h"

/* Each is a list of values, but for the last. Null ends them. */
extern const char *const receiver_flags[];

/* Adds one value of one of those flags. Normalise the configuration afterwards. */
int receiver_argument_parse(struct receiver_config *config, const char *flag, const char *value,
			    struct error *err);
int receiver_check_limits(const struct receiver_config *config, struct error *err);
/* " --vip ...", for all that it has. The caller frees it. */
char *receiver_arguments(const struct receiver_config *config);
