/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The differences between two configurations, in words. */
#pragma once

#include "config/config.h"

/* Appends a line for each to the array `lines`. */
void diff_describe_config(const struct config *before, const struct config *after, json_t *lines);
/* The same, for the settings of one service. */
void diff_describe_settings(const struct service *before, const struct service *after,
			    json_t *lines);
/* For each change between two files that does not run, because a command has overruled it. */
void diff_describe_hidden(const struct config *old_file, const struct config *file,
			  const struct config *running, json_t *lines);
