// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/backend_list.h"

#include <stdlib.h>
#include <string.h>

#include "config/json.h"

#define BLANK " \t"
#define NEWLINE "\r\n"

static int entry_parse(struct service *service, char *entry, struct error *err)
{
	struct config_error error = { .err = err };
	const char *address;
	const char *weight;
	struct hb_backend_key parsed;
	json_t *item;
	char *rest;
	int result;

	address = strtok_r(entry, BLANK, &rest);
	if (!address)
		return 0;
	weight = strtok_r(NULL, BLANK, &rest);
	if (backend_key_parse(address, &parsed, err))
		return -1;
	if (strtok_r(NULL, BLANK, &rest))
		return error_set(err, "expected one address on a line, and perhaps its weight");
	if (service_find(service, &parsed))
		return error_set(err, "backend %s is listed twice", address);
	item = json_pack("{ss so*}", "address", address, "weight",
			 weight ? json_string_nocheck(weight) : NULL);
	result = backends_read(service, item, BACKEND_FROM_COMMAND, &error);
	json_decref(item);
	return result;
}

static int line_parse(struct service *service, char *line, struct error *err)
{
	line[strcspn(line, "#")] = '\0';
	for (char *entry; (entry = text_next_item(&line));)
		if (entry_parse(service, entry, err))
			return -1;
	return 0;
}

/* A line ends in LF, CR LF or CR. */
static char *line_next(char **rest)
{
	bool pair = !strncmp(*rest + strcspn(*rest, NEWLINE), "\r\n", 2);
	char *line = strsep(rest, NEWLINE);

	if (pair)
		++*rest;
	return line;
}

static int lines_parse(struct service *service, const char *name, const char *text,
		       struct error *err)
{
	char *copy = mem_format("%s", text);
	char *rest = copy;
	int result = 0;

	for (size_t number = 1; rest && !result; number++)
		if (line_parse(service, line_next(&rest), err))
			result = error_prefix(err, "%s:%zu", name, number);
	free(copy);
	return result;
}

static int yaml_parse(struct service *service, const char *name, const struct buffer *text,
		      struct error *err)
{
	struct config_error error = { .err = err };
	struct document document;
	int result = document_parse(&document, name, text, err);

	if (!result && backends_read(service, document.root, BACKEND_FROM_COMMAND, &error))
		result = document_locate(&document, &error);
	document_free(&document);
	return result;
}

/* "[2001:db8::1]:80" is no list. */
static bool begins_yaml(const char *text)
{
	if (*text != '[')
		return *text == '-';
	return strncmp(text + 1 + strcspn(text + 1, "[]\"'," BLANK NEWLINE), "]:", 2) != 0;
}

int backend_list_parse(struct service *service, const char *name, const struct buffer *text,
		       struct error *err)
{
	const char *start = text_skip_bom(text->data);
	const char *first = start + strspn(start, BLANK NEWLINE);

	if (strlen(text->data) != text->size)
		return error_set(err, "%s: it holds NUL bytes; save it as UTF-8 text", name);
	while (*first == '#') {
		first += strcspn(first, NEWLINE);
		first += strspn(first, BLANK NEWLINE);
	}
	return begins_yaml(first) ? yaml_parse(service, name, text, err)
				  : lines_parse(service, name, start, err);
}
