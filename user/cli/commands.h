/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* All the commands, and their flags. */
#pragma once

#include "cli/command.h"
#include "config/setting.h"

struct flags {
	struct flag *items;
	size_t count;
};

/* The first after null, and null after the last. */
const struct command *command_next(const struct command *command);

#define commands_for_each(command) \
	for (const struct command *command = NULL; (command = command_next(command));)

/* The command whose name is that one's and then the word, like "block list"; or null. */
const struct command *command_extend(const struct command *shorter, const char *word);
/* Whether the command's name is `start`, or begins with that word. */
bool command_begins(const struct command *command, const char *start);
/* With null, those that every command takes. The caller frees `items`. */
struct flags command_flags(const struct command *command);
/* The service's setting that the flag stands for, or null. */
const struct setting *flag_setting(const struct flag *flag);
