/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A mistake in a configuration: its message, and where in the document it is. */
#pragma once

#include <jansson.h>

#include "util/error.h"

struct config_error {
	struct error *err;
	/* Set while reading. */
	const json_t *node;
	bool at_key; /* the key that the node stands under is meant, rather than the node */
	/* Set by validation, which has no document. */
	const char *service; /* null for a global setting */
	const char *setting;
};

static inline void config_error_at_value(struct config_error *error, const json_t *node)
{
	error->node = node;
	error->at_key = false;
}

static inline void config_error_at_key(struct config_error *error, const json_t *node)
{
	error->node = node;
	error->at_key = true;
}

static inline void config_error_at_setting(struct config_error *error, const char *service,
					   const char *setting)
{
	error->service = service;
	error->setting = setting;
}

/* Like error_set(), for a mistake in that node. */
#define config_error_set(error, node, ...) \
	(config_error_at_value(error, node), error_set((error)->err, __VA_ARGS__))

/* Likewise, for one that validation has found. */
#define config_refuse(error, service, setting, ...) \
	(config_error_at_setting(error, service, setting), error_set((error)->err, __VA_ARGS__))
