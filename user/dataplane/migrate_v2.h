/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Takes over a running program of map layout 2, which release 0.1.0 has. */
#pragma once

#include "dataplane/program.h"

#define MIGRATED_LAYOUT 2

/*
 * Loads a program with that one's flows, counters, tables and backends, but an empty service map.
 * Nothing that is then published reaches the old one. It forwards as before until it is replaced,
 * also if this process fails or is killed.
 */
struct program *migrate_v2(int program_fd, struct error *err);
