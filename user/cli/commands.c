// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/commands.h"

#include <string.h>

#include "config/config.h"

static const struct command *const families[] = {
	status_commands,  service_commands,  backend_commands, block_commands,	config_commands,
	inspect_commands, flows_commands,    top_commands,     events_commands, capture_commands,
	doctor_commands,  simulate_commands, fleet_commands,   detach_commands, receiver_commands,
};

static const struct flag common_flags[] = {
	{ "json", .help = "print JSON" },
	{ "socket", "PATH",
	  .help = "the daemon's socket (default: $HALBACH_SOCKET, or the usual one)" },
	{ "help", .help = "show help" },
	{ "version", .help = "show the version" },
	{ 0 },
};

const struct command *command_next(const struct command *command)
{
	bool passed = !command;

	for (size_t family = 0; family < ARRAY_SIZE(families); family++) {
		for (const struct command *each = families[family]; each->name; each++) {
			if (passed)
				return each;
			passed = each == command;
		}
	}
	return NULL;
}

const struct command *command_extend(const struct command *shorter, const char *word)
{
	commands_for_each(command)
		if (command != shorter && command_begins(command, shorter->name) &&
		    !strcmp(command->name + strlen(shorter->name) + 1, word))
			return command;
	return NULL;
}

bool command_begins(const struct command *command, const char *start)
{
	size_t length = strlen(start);

	return !length || (!strncmp(command->name, start, length) &&
			   (!command->name[length] || command->name[length] == ' '));
}

static void flags_add(struct flags *flags, const struct flag *list)
{
	for (; list && list->name; list++)
		*array_push(flags) = *list;
}

struct flags command_flags(const struct command *command)
{
	struct flags flags = { 0 };

	flags_add(&flags, command ? command->flags : NULL);
	for (const struct setting *setting = service_settings;
	     command && command->takes_settings && setting->key; setting++)
		*array_push(&flags) = (struct flag){ setting->flag, "", setting->help,
						     .list = setting->type->shape == SHAPE_LIST ||
							     setting->type->shape == SHAPE_SET };
	flags_add(&flags, common_flags);
	return flags;
}

const struct setting *flag_setting(const struct flag *flag)
{
	for (const struct setting *setting = service_settings;
	     flag->value && !*flag->value && setting->key; setting++)
		if (!strcmp(setting->flag, flag->name))
			return setting;
	return NULL;
}
