// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/completion.h"

#include <stdlib.h>
#include <string.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "config/config.h"

struct line {
	char name[64]; /* the words of the command so far */
	const struct command *command;
	struct flags flags;
	const struct flag *open; /* it awaits its value */
	const char *service;
	bool all; /* services */
	const char *typed;
	json_t *offered;
};

static void offer(const struct line *line, const char *prefix, const char *word, size_t length)
{
	char *whole = mem_format("%s%.*s", prefix, (int)length, word);

	if (length && !strncmp(whole, line->typed, strlen(line->typed)))
		json_object_set_new(line->offered, whole, json_true());
	free(whole);
}

static void line_take(struct line *line, const char *word, struct invocation *call)
{
	size_t length = strlen(line->name);

	if (line->open) {
		call->socket = strcmp(line->open->name, "socket") ? call->socket : word;
		line->open = NULL;
	} else if (!strncmp(word, "--", 2)) {
		line->all |= !strcmp(word, "--all");
		array_for_each(flag, &line->flags)
			if (flag->value && !strcmp(flag->name, word + 2))
				line->open = flag;
	} else if (line->command && (line->service || !command_extend(line->command, word))) {
		line->service = line->service ?: word;
	} else {
		snprintf(line->name + length, sizeof(line->name) - length, "%s%s",
			 length ? " " : "", word);
		commands_for_each(command)
			if (!strcmp(command->name, line->name))
				line->command = command;
		free(line->flags.items);
		line->flags = command_flags(line->command);
	}
}

static void offer_from_daemon(const struct line *line, struct invocation *call, bool backends)
{
	const char *service = backends && !line->all ? line->service : NULL;
	bool absent;
	json_t *list = client_call(
		call, (struct api_call){ "GET", backends ? "backends" : "services",
					 .query = json_pack("{ss*}", "service", service),
					 .absent = &absent });
	const json_t *item;
	size_t i;

	json_array_foreach(list, i, item) {
		const char *word = field_text(item, backends ? "address" : "name");
		struct short_text with_port = field_backend(item);

		offer(line, "", word, strlen(word));
		if (backends)
			offer(line, "", with_port.text, strlen(with_port.text));
	}
	json_decref(list);
}

static void offer_values(const struct line *line, struct invocation *call)
{
	const struct setting *setting = flag_setting(line->open);
	struct if_nameindex *devices = strcmp(line->open->value, "DEV") ? NULL : if_nameindex();

	for (const char *const *choice = setting ? setting->choices : NULL; choice && *choice;
	     choice++)
		offer(line, "", *choice, strlen(*choice));
	for (const struct if_nameindex *device = devices; device && device->if_name; device++)
		offer(line, "", device->if_name, strlen(device->if_name));
	if (devices)
		if_freenameindex(devices);
	if (!strcmp(line->open->name, "service"))
		offer_from_daemon(line, call, false);
}

static void offer_commands(const struct line *line)
{
	size_t length = strlen(line->name);

	commands_for_each(command) {
		const char *rest = command != line->command && command_begins(command, line->name)
					   ? command->name + length + !!length
					   : "";

		offer(line, "", rest, strcspn(rest, " "));
	}
}

void completion_print(char **words, struct invocation *call)
{
	struct line line = { .flags = command_flags(NULL), .offered = json_object() };
	const char *word;
	json_t *unused;

	for (; words[0] && words[1]; words++)
		line_take(&line, *words, call);
	line.typed = *words ?: "";
	if (line.open) {
		offer_values(&line, call);
	} else if (*line.typed == '-') {
		array_for_each(flag, &line.flags)
			offer(&line, "--", flag->name, strlen(flag->name));
	} else if (!line.command || (!line.service && command_extend(line.command, "list"))) {
		offer_commands(&line);
	} else if (strstr(line.command->operands, "SERVICE") ||
		   strstr(line.command->operands, "NAME")) {
		if (!line.service || strstr(line.command->operands, "ADDRESS"))
			offer_from_daemon(&line, call, line.service || line.all);
	}
	json_object_foreach(line.offered, word, unused)
		puts(word);
	json_decref(line.offered);
	free(line.flags.items);
}
