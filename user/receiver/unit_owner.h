/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which network namespace a saved unit is for. Namespaces share /etc and repeat device names, so
 * the unit's name does not tell.
 */
#pragma once

#include <stdbool.h>

/* Whether a unit at `path` in `directory` is, or would be, for another namespace. */
bool unit_owner_is_other(const char *directory, const char *path);
/* Marks the file as this namespace's until the next boot, if its file system can. */
void unit_owner_mark(const char *path);
