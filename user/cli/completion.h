/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Completion for shells, from the same table that parses the command line. */
#pragma once

#include "cli/command.h"

/* Prints a line for each way to finish the last of `words`. With none, the shell offers files. */
void completion_print(char **words, struct invocation *call);
