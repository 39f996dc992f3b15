// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/yaml.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <yaml.h>

#include "util/text.h"

#define FLOW_ITEMS_MAX 8

/* Whether every YAML reader takes the text as text, and not as a number, a truth value or null. */
static bool text_can_be_bare(const char *text)
{
	static const char *const reserved[] = { "true", "false", "yes", "no",  "on",
						"off",	"y",	 "n",	"null" };
	struct in_addr address;
	struct error ignored;
	uint32_t ms;

	for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
		if (!strcasecmp(text, reserved[i]))
			return false;
	return isalpha((unsigned char)*text) || inet_pton(AF_INET, text, &address) == 1 ||
	       (strcmp(text, "0") != 0 && !duration_parse(text, &ms, &ignored));
}

static int add_scalar(yaml_document_t *yaml, const char *text, bool bare)
{
	return yaml_document_add_scalar(yaml, NULL, (const yaml_char_t *)text, -1,
					bare ? YAML_ANY_SCALAR_STYLE
					     : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
}

static bool fits_on_a_line(const json_t *array)
{
	const json_t *item;
	size_t i;

	json_array_foreach(array, i, item)
		if (json_is_object(item) || i >= FLOW_ITEMS_MAX)
			return false;
	return true;
}

static int add_node(yaml_document_t *yaml, json_t *node, bool in_list)
{
	const char *key;
	json_t *child;
	char *text;
	size_t i;
	int id;

	switch (json_typeof(node)) {
	case JSON_OBJECT:
		id = yaml_document_add_mapping(
			yaml, NULL, in_list ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
		json_object_foreach(node, key, child) {
			int name = add_scalar(yaml, key, text_can_be_bare(key));

			yaml_document_append_mapping_pair(yaml, id, name,
							  add_node(yaml, child, false));
		}
		return id;
	case JSON_ARRAY:
		id = yaml_document_add_sequence(yaml, NULL,
						fits_on_a_line(node) ? YAML_FLOW_SEQUENCE_STYLE
								     : YAML_BLOCK_SEQUENCE_STYLE);
		json_array_foreach(node, i, child)
			yaml_document_append_sequence_item(yaml, id, add_node(yaml, child, true));
		return id;
	case JSON_STRING:
		return add_scalar(yaml, json_string_value(node),
				  text_can_be_bare(json_string_value(node)));
	default:
		text = json_dumps(node, JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
		id = add_scalar(yaml, text, true);
		free(text);
		return id;
	}
}

int document_write(const json_t *root, FILE *to, struct error *err)
{
	yaml_document_t yaml;
	yaml_emitter_t emitter;
	int result = 0;

	yaml_document_initialize(&yaml, NULL, NULL, NULL, true, true);
	add_node(&yaml, (json_t *)root, false);
	yaml_emitter_initialize(&emitter);
	yaml_emitter_set_output_file(&emitter, to);
	yaml_emitter_set_unicode(&emitter, true);
	yaml_emitter_set_width(&emitter, -1);
	if (!yaml_emitter_dump(&emitter, &yaml) || !yaml_emitter_flush(&emitter))
		result = error_set(err, "cannot write YAML: %s", emitter.problem);
	yaml_emitter_delete(&emitter);
	return result;
}
