// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/yaml.h"

#include <string.h>
#include <yaml.h>

#include "util/text.h"

/* These count what aliases expand to, which stops alias bombs. Cycles cannot be written. */
#define DEPTH_MAX 16
#define BYTES_MAX ((json_int_t)INPUT_MAX)

struct origin {
	json_t *node; /* holds a reference, so that no other node can get its address */
	yaml_mark_t at;
	yaml_mark_t key_at;
};

struct parse {
	struct document *document;
	const struct buffer *text;
	yaml_parser_t parser;
	yaml_event_t event;
	json_t *anchors; /* name: [node, the number of nodes in it, their bytes] */
	size_t nodes; /* as ITEMS_PER_VALUE weighs them */
	bool is_item; /* the next one is in a list */
	json_int_t bytes;
	struct error *err;
};

static int parse_locate(struct parse *parse, yaml_mark_t at)
{
	return error_prefix(parse->err, "%s:%zu:%zu", parse->document->name, at.line + 1,
			    at.column + 1);
}

#define parse_fail(parse, at, ...) \
	(error_format((parse)->err, __VA_ARGS__), parse_locate(parse, at))

/* libyaml's messages for three common slips do not point at the cause. */
static const char *parse_hint(const struct parse *parse, size_t line)
{
	const char *start = parse->text->data;
	const char *newline;
	size_t length;

	if (strstr(start, "\u00a0"))
		return " (the file has no-break spaces; make them plain ones)";
	for (; line && (newline = strchr(start, '\n')); line--)
		start = newline + 1;
	length = strcspn(start, "\n");
	if (memchr(start, '\t', strspn(start, " \t")))
		return " (indent with spaces, not tabs)";
	if (memmem(start, length, "]:", 2) || memmem(start, length, "::", 2))
		return " (put IPv6 addresses in quotes)";
	return "";
}

static int parse_next(struct parse *parse)
{
	const yaml_parser_t *parser = &parse->parser;
	yaml_mark_t at = { 0 };

	yaml_event_delete(&parse->event);
	if (yaml_parser_parse(&parse->parser, &parse->event))
		return 0;
	if (parser->error != YAML_READER_ERROR)
		return parse_fail(parse, parser->problem_mark, "%s%s%s%s",
				  parser->problem ?: "out of memory", parser->context ? " " : "",
				  parser->context ?: "",
				  parse_hint(parse, parser->problem_mark.line));
	for (size_t i = 0; i < parser->problem_offset && i < parse->text->size; i++) {
		at.line += parse->text->data[i] == '\n';
		at.column = parse->text->data[i] == '\n' ? 0 : at.column + 1;
	}
	return parse_fail(parse, at, "%s (save the file as UTF-8 text)", parser->problem);
}

static int parse_node(struct parse *parse, int depth, const yaml_mark_t *key_at, json_t **node);

static int parse_sequence(struct parse *parse, int depth, json_t *array)
{
	while (!parse_next(parse)) {
		json_t *item;

		if (parse->event.type == YAML_SEQUENCE_END_EVENT)
			return 0;
		parse->is_item = true;
		if (parse_node(parse, depth + 1, NULL, &item))
			break;
		json_array_append(array, item);
	}
	return -1;
}

static int parse_pair(struct parse *parse, int depth, json_t *object)
{
	yaml_mark_t at = parse->event.start_mark;
	const char *name;
	json_t *value;
	json_t *key;

	if (parse_node(parse, depth + 1, NULL, &key))
		return -1;
	name = json_string_value(key);
	if (!name)
		return parse_fail(parse, at, "a key must be a single word%s",
				  parse_hint(parse, at.line));
	if (parse_next(parse) || parse_node(parse, depth + 1, &at, &value))
		return -1;
	/* A key with no value may be a piece of a secret text that has commas. */
	if (json_object_get(object, name) && json_is_string(value) && !json_string_length(value))
		return parse_fail(parse, at, "repeated key");
	if (json_object_get(object, name))
		return parse_fail(parse, at, "repeated key \"%s\"", text_first_word(name).text);
	return json_object_set(object, name, value);
}

/* "<<: *defaults" supplies the keys that the mapping lacks. */
static int parse_merge(struct parse *parse, json_t *object)
{
	json_t *merged = json_object_get(object, "<<");
	size_t count = json_is_array(merged) ? json_array_size(merged) : merged != NULL;

	for (size_t i = 0; i < count; i++)
		if (json_object_update_missing(
			    object, json_is_array(merged) ? json_array_get(merged, i) : merged))
			return parse_fail(parse, parse->event.start_mark,
					  "\"<<\" takes a mapping or a list of them");
	json_object_del(object, "<<");
	return 0;
}

static int parse_mapping(struct parse *parse, int depth, json_t *object)
{
	while (!parse_next(parse)) {
		if (parse->event.type == YAML_MAPPING_END_EVENT)
			return parse_merge(parse, object);
		if (parse_pair(parse, depth, object))
			break;
	}
	return -1;
}

static int parse_alias(struct parse *parse, json_t **node)
{
	const char *name = (const char *)parse->event.data.alias.anchor;
	const json_t *anchor = json_object_get(parse->anchors, name);

	if (!anchor)
		return parse_fail(parse, parse->event.start_mark,
				  "no anchor of this name ends before it (put text that begins "
				  "with * in quotes)");
	parse->nodes += json_integer_value(json_array_get(anchor, 1));
	parse->bytes += json_integer_value(json_array_get(anchor, 2));
	if (parse->bytes > BYTES_MAX)
		return parse_fail(parse, parse->event.start_mark,
				  "more than the limit of %d MiB of text, with aliases expanded",
				  (int)(BYTES_MAX >> 20));
	/* A node of its own, so that it has its own place in the file. */
	*node = json_copy(json_array_get(anchor, 0));
	return 0;
}

/* Makes the node that the present event begins, with no children yet. */
static int parse_begin(struct parse *parse, json_t **node, const yaml_char_t **anchor)
{
	const yaml_event_t *event = &parse->event;

	switch (event->type) {
	case YAML_ALIAS_EVENT:
		return parse_alias(parse, node);
	case YAML_SEQUENCE_START_EVENT:
		*anchor = event->data.sequence_start.anchor;
		*node = json_array();
		return 0;
	case YAML_MAPPING_START_EVENT:
		*anchor = event->data.mapping_start.anchor;
		*node = json_object();
		return 0;
	default:
		*anchor = event->data.scalar.anchor;
		if (memchr(event->data.scalar.value, '\0', event->data.scalar.length))
			return parse_fail(parse, event->start_mark,
					  "text may not hold a NUL character");
		parse->bytes += (json_int_t)event->data.scalar.length;
		*node = json_string_nocheck((const char *)event->data.scalar.value);
		return 0;
	}
}

/* The node belongs to the document. */
static int parse_node(struct parse *parse, int depth, const yaml_mark_t *key_at, json_t **node)
{
	yaml_event_type_t type = parse->event.type;
	yaml_mark_t at = parse->event.start_mark;
	const yaml_char_t *anchor = NULL;
	size_t nodes_before = parse->nodes;
	json_int_t bytes_before = parse->bytes;
	char name[128];

	parse->nodes += parse->is_item && type == YAML_SCALAR_EVENT ? 1 : ITEMS_PER_VALUE;
	parse->is_item = false;
	if (depth > DEPTH_MAX)
		return parse_fail(parse, at, "nested deeper than the limit of %d levels",
				  DEPTH_MAX);
	if (parse_begin(parse, node, &anchor))
		return -1;
	*array_push(&parse->document->origins) =
		(struct origin){ *node, at, key_at ? *key_at : at };
	if (parse->nodes > (size_t)ITEMS_PER_VALUE * DOCUMENT_VALUES_MAX)
		return parse_fail(parse, at,
				  "more than the limit of %d values, with aliases expanded",
				  DOCUMENT_VALUES_MAX);
	snprintf(name, sizeof(name), "%s", anchor ? (const char *)anchor : "");
	if ((type == YAML_SEQUENCE_START_EVENT && parse_sequence(parse, depth, *node)) ||
	    (type == YAML_MAPPING_START_EVENT && parse_mapping(parse, depth, *node)))
		return -1;
	if (*name)
		json_object_set_new(parse->anchors, name,
				    json_pack("[OII]", *node,
					      (json_int_t)(parse->nodes - nodes_before),
					      parse->bytes - bytes_before));
	return 0;
}

static int parse_stream(struct parse *parse)
{
	while (!parse_next(parse)) {
		json_t *root;

		if (parse->event.type == YAML_STREAM_END_EVENT)
			return 0;
		if (parse->event.type != YAML_DOCUMENT_START_EVENT)
			continue;
		if (parse_next(parse))
			break;
		if (parse->event.type == YAML_SCALAR_EVENT && !parse->event.data.scalar.length)
			continue;
		if (parse->document->root)
			return parse_fail(
				parse, parse->event.start_mark,
				"a second YAML document begins here; only one is allowed");
		if (parse_node(parse, 0, NULL, &root))
			break;
		parse->document->root = root;
	}
	return -1;
}

int document_parse(struct document *document, const char *name, const struct buffer *text,
		   struct error *err)
{
	struct parse parse = {
		.document = document, .text = text, .anchors = json_object(), .err = err
	};
	int result;

	*document = (struct document){ .name = name };
	yaml_parser_initialize(&parse.parser);
	yaml_parser_set_input_string(&parse.parser, (const unsigned char *)text->data, text->size);
	result = parse_stream(&parse);
	yaml_event_delete(&parse.event);
	yaml_parser_delete(&parse.parser);
	json_decref(parse.anchors);
	return result;
}

void document_free(struct document *document)
{
	array_for_each(origin, &document->origins)
		json_decref(origin->node);
	free(document->origins.items);
	*document = (struct document){ 0 };
}

int document_locate(const struct document *document, const struct config_error *error)
{
	array_for_each(origin, &document->origins) {
		const yaml_mark_t *at = error->at_key ? &origin->key_at : &origin->at;

		if (origin->node == error->node)
			return error_prefix(error->err, "%s:%zu:%zu", document->name, at->line + 1,
					    at->column + 1);
	}
	return error_prefix(error->err, "%s", document->name);
}
