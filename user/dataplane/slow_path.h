/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The daemon's part of the slow path (include/slow_path_maps.h). It may run during a commit. */
#pragma once

#include "dataplane/dataplane.h"
#include "net/links.h"

struct slow_path;

struct slow_path *slow_path_open(struct dataplane *dataplane, struct error *err);
void slow_path_close(struct slow_path *slow);

/* Readable when the program has handed something over. */
int slow_path_fd(const struct slow_path *slow);
/* Does what is due. Returns whether fragments are waiting, so that it must run again soon. */
bool slow_path_run(struct slow_path *slow, const struct links *links);
