/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Carries an overlay over to a file in which the services are named or divided differently. */
#pragma once

#include "config/config.h"

/*
 * A renamed service takes its entry along, and so does each part of a split that has some of the
 * same backends. A merge takes what its parts agree on, and `warnings` tells of the rest. The
 * caller frees the result.
 */
json_t *overlay_follow(const json_t *overlay, const struct config *old_file,
		       const struct config *file, json_t *warnings);
