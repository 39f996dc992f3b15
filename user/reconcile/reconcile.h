/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Runs a pass: check, attach, plan, build, store, commit. All that can be refused is tried while
 * the old configuration still forwards, and after a failure the host is put back as it was.
 */
#pragma once

#include "reconcile/pass.h"

/* It blocks, so it runs off the event loop. What it has put into effect is then published. */
void reconcile_run(struct pass *pass);
