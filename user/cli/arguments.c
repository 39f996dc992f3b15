// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/arguments.h"

#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "config/config.h"

struct parser {
	char **words;
	char name[64]; /* the words of the command so far */
	const struct command *command;
	struct flags flags;
	const char *open_list; /* the list flag that came last */
	const char *open_secret; /* the flag that came last, if its value must not be shown */
	struct invocation *call;
};

static void parser_choose(struct parser *parser, const struct command *command)
{
	parser->command = command;
	free(parser->flags.items);
	parser->flags = command_flags(command);
}

static int parser_take_name(struct parser *parser, const char *word)
{
	struct suggestion suggestion = { .typed = parser->name };
	size_t length = strlen(parser->name);
	bool begun = false;

	snprintf(parser->name + length, sizeof(parser->name) - length, "%s%s", length ? " " : "",
		 word);
	commands_for_each(command) {
		if (!strcmp(command->name, parser->name))
			parser_choose(parser, command);
		begun |= command_begins(command, parser->name);
		suggestion_consider(&suggestion, command->name);
	}
	return begun ? 0
		     : error_set(&parser->call->err, "unknown command \"%s\"%s", parser->name,
				 suggestion_text(&suggestion).text);
}

void list_add_each(json_t *list, const char *values)
{
	char *copy = mem_format("%s", values);
	char *rest = copy;

	for (const char *item; (item = text_next_item(&rest));)
		json_array_append_new(list, json_string(item));
	free(copy);
}

static int parser_refuse_after_secret(struct parser *parser)
{
	return error_set(
		&parser->call->err,
		"unexpected word after the value of --%s; put text that has spaces in quotes",
		parser->open_secret);
}

static int parser_set_flag(struct parser *parser, const struct flag *flag, const char *value)
{
	const struct setting *setting = flag_setting(flag);
	json_t *flags = parser->call->flags;

	parser->open_secret = setting && setting->secret ? flag->name : NULL;
	parser->open_list = flag->list ? flag->name : NULL;
	if (!flag->value)
		return value ? error_set(&parser->call->err, "--%s takes no value", flag->name)
			     : json_object_set_new(flags, flag->name, json_true());
	if (!value && (!*parser->words || !strncmp(*parser->words, "--", 2)))
		return error_set(&parser->call->err, "--%s needs a value", flag->name);
	value = value ?: *parser->words++;
	if (!flag->list && flag_given(parser->call, flag->name))
		return error_set(&parser->call->err, "--%s is given twice", flag->name);
	if (!flag->list)
		return json_object_set_new(flags, flag->name, json_string(value));
	if (!flag_given(parser->call, flag->name))
		json_object_set_new(flags, flag->name, json_array());
	list_add_each(json_object_get(flags, flag->name), value);
	return 0;
}

/* A list may also be written as its key in the file: --vips for --vip. */
static bool flag_is_named(const struct flag *flag, const char *name)
{
	size_t length = strlen(flag->name);

	return !strncmp(flag->name, name, length) &&
	       (!name[length] || (flag->list && !strcmp(name + length, "s")));
}

static int parser_take_flag(struct parser *parser, const char *word)
{
	const char *equals = strchrnul(word, '=');
	bool one_dash = word[1] != '-';
	char name[64];
	struct suggestion suggestion = { .typed = name };

	word += strspn(word, "-");
	snprintf(name, sizeof(name), "%.*s", (int)(equals - word), word);
	array_for_each(flag, &parser->flags) {
		if (flag_is_named(flag, strcmp(name, "h") ? name : "help"))
			return parser_set_flag(parser, flag, *equals ? equals + 1 : NULL);
		suggestion_consider(&suggestion, flag->name);
	}
	if (parser->open_secret && one_dash)
		return parser_refuse_after_secret(parser);
	return error_set(&parser->call->err, "unknown option --%s%s", text_first_word(name).text,
			 suggestion_text(&suggestion).text);
}

static int parser_take(struct parser *parser, const char *word)
{
	struct invocation *call = parser->call;

	if (word[0] == '-' && word[1])
		return parser_take_flag(parser, word);
	if (!parser->command && !*parser->name && !strcmp(word, "help"))
		return parser_take_flag(parser, "--help");
	if (!parser->command || (!call->operands.count && command_extend(parser->command, word)))
		return parser_take_name(parser, word);
	if (call->operands.count < parser->command->max_operands)
		*array_push(&call->operands) = word;
	else if (parser->open_list)
		list_add_each(json_object_get(call->flags, parser->open_list), word);
	else if (parser->open_secret)
		return parser_refuse_after_secret(parser);
	else
		return error_set(&call->err, "unexpected \"%.64s\"", word);
	return 0;
}

static void help_print_flag(const struct flag *flag)
{
	const struct setting *setting = flag_setting(flag);
	struct short_text value =
		setting ? setting_placeholder(setting) : (struct short_text){ "" };
	char left[128];

	snprintf(left, sizeof(left), "--%s %s%s%s", flag->name, flag->value ?: "", value.text,
		 flag->list ? "..." : "");
	printf("  %-30s %s", left, flag->help);
	if (setting && setting->initial)
		printf(" (default: %s)", setting->initial);
	putchar('\n');
}

static void help_print(const struct parser *parser)
{
	const struct command *chosen = parser->command;

	if (chosen) {
		printf("Usage: halbach %s %s\n%s\n", chosen->name, chosen->operands ?: "",
		       chosen->help);
	} else {
		puts("Usage: halbach [--socket PATH] [--json] COMMAND\n\nCommands (add --help to "
		     "one for more):");
		commands_for_each(command)
			if (command_begins(command, parser->name))
				printf("  %-18s %s\n", command->name, command->help);
	}
	puts("\nOptions:");
	array_for_each(flag, &parser->flags)
		help_print_flag(flag);
}

static bool parser_has_flag(const struct parser *parser, const char *name)
{
	array_for_each(flag, &parser->flags)
		if (!strcmp(flag->name, name))
			return true;
	return false;
}

static int parser_check(struct parser *parser)
{
	const struct command *command = parser->command;
	struct invocation *call = parser->call;
	const char *name;
	json_t *value;

	if (!command)
		return error_set(&call->err,
				 "\"%s\" needs a second word; see \"halbach %s --help\"",
				 parser->name, parser->name);
	if (call->operands.count < command->min_operands)
		return error_set(&call->err, "usage: halbach %s %s", command->name,
				 command->operands);
	/* A flag of "block" may have come before the "list". */
	json_object_foreach(call->flags, name, value)
		if (!parser_has_flag(parser, name))
			return error_set(&call->err, "\"%s\" takes no --%s", command->name, name);
	array_for_each(flag, &parser->flags)
		if (flag->required && !flag_given(call, flag->name))
			return error_set(&call->err, "\"%s\" needs --%s %s", command->name,
					 flag->name, flag->value);
	return 0;
}

static enum parsed parser_run(struct parser *parser)
{
	struct invocation *call = parser->call;

	for (char **word = parser->words; *word; word++) {
		if (mbstowcs(NULL, *word, 0) == (size_t)-1) {
			/* It is not shown, since it may be a secret. */
			error_format(&call->err, "argument %td is not UTF-8 text",
				     word - parser->words + 1);
			return PARSED_MISUSE;
		}
	}
	parser_choose(parser, NULL);
	while (*parser->words)
		if (parser_take(parser, *parser->words++))
			return PARSED_MISUSE;
	if (flag_given(call, "version"))
		puts("halbach " HALBACH_VERSION);
	else if (flag_given(call, "help"))
		help_print(parser);
	else
		return (!*parser->name && parser_take_name(parser, "status")) ||
				       parser_check(parser)
			       ? PARSED_MISUSE
			       : PARSED_COMMAND;
	return PARSED_HELP;
}

enum parsed arguments_parse(char **words, const struct command **command, struct invocation *call)
{
	struct parser parser = { .words = words, .call = call };
	enum parsed parsed = parser_run(&parser);

	*command = parser.command;
	free(parser.flags.items);
	return parsed;
}
