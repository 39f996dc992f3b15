/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The flags that describe a receiver, which `doctor` takes too. */
#pragma once

#include "cli/command.h"
#include "receiver/config.h"

/* Free `config`, also after a failure. */
int receiver_flags_parse(struct invocation *call, struct receiver_config *config);
