/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Corrects the program's counts of connections by a sweep's (include/policy/load.h). */
#pragma once

#include "dataplane/ids/flow_counts.h"
#include "dataplane/program.h"

struct load_marks;

/* Before a sweep. Null if the program counts none. */
struct load_marks *loads_mark(const struct program *program);
/* After it, and frees the marks. `counts` is null if it has failed. */
void loads_correct(const struct program *program, struct load_marks *marks,
		   const struct flow_counts *counts);
