/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads a command line against the table of commands, and prints help from the same table. */
#pragma once

#include "cli/command.h"

enum parsed {
	PARSED_COMMAND,
	PARSED_HELP, /* or the version; it has been printed */
	PARSED_MISUSE,
};

enum parsed arguments_parse(char **words, const struct command **command, struct invocation *call);
