// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/setting.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "util/shared.h"

#define SHOWN_ITEMS_MAX 64

#define settings_for_each(setting, table) \
	for (const struct setting *setting = (table); setting->key; setting++)

/* Every ARRAY has this layout. It is copied in and out, since its items have other types. */
struct items {
	char *items;
	size_t count;
};

static void *setting_place(const struct setting *setting, const void *object)
{
	return (char *)object + setting->offset;
}

static struct items items_get(const struct setting *setting, const void *object)
{
	struct items list;

	memcpy(&list, setting_place(setting, object), sizeof(list));
	return list;
}

static void items_put(const struct setting *setting, void *object, struct items list)
{
	memcpy(setting_place(setting, object), &list, sizeof(list));
}

static size_t setting_size(const struct setting *setting)
{
	return setting->type->item_size ? sizeof(struct items)
					: setting->type->single_size ?: sizeof(uint32_t);
}

static void setting_clear(const struct setting *setting, void *object)
{
	if (setting->type->seal)
		shared_release(items_get(setting, object).items);
	else if (setting->type->item_size)
		free(items_get(setting, object).items);
	memset(setting_place(setting, object), 0, setting_size(setting));
}

/* Sets a single value, or adds to a set or a list. */
static int setting_add_text(const struct setting *setting, void *object, const char *text,
			    struct error *err)
{
	const struct value_type *type = setting->type;
	uint32_t *number = setting_place(setting, object);
	struct items list;
	uint32_t choice;

	switch (type->shape) {
	case SHAPE_SINGLE:
		return type->parse(setting, text, number, err);
	case SHAPE_SET:
		if (type->parse(setting, text, &choice, err))
			return -1;
		*number |= 1U << choice;
		return 0;
	case SHAPE_TEXT:
		items_put(setting, object,
			  (struct items){ mem_format("%s", text), strlen(text) + 1 });
		return type->parse(setting, text, NULL, err);
	default:
		list = items_get(setting, object);
		if (list.count == setting->max)
			return error_set(err, "more than the limit of %u", setting->max);
		list.items = mem_grow(list.items, list.count++, type->item_size);
		items_put(setting, object, list);
		return type->parse(setting, text, list.items + (list.count - 1) * type->item_size,
				   err);
	}
}

const struct setting *setting_find(const struct setting *table, const char *key)
{
	while (strcmp(table->key, key) != 0)
		table++;
	return table;
}

void setting_reset(const struct setting *setting, void *object)
{
	struct error never;

	setting_clear(setting, object);
	if (setting->initial)
		setting_add_text(setting, object, setting->initial, &never);
}

/* "80, 443". */
static int setting_add_each(const struct setting *setting, void *object, const char *text,
			    struct error *err)
{
	char *copy;
	char *rest;
	int result = 0;

	for (const char *at = text; (at = strstr(at, ",0")); at++)
		if (at > text && isdigit((unsigned char)at[-1]) && isdigit((unsigned char)at[2]))
			return error_set(err,
					 "\"%.64s\": a comma separates values, so write a number "
					 "without one",
					 text);
	rest = copy = mem_format("%s", text);
	for (const char *item; !result && (item = text_next_item(&rest));)
		result = setting_add_text(setting, object, item, err);
	free(copy);
	return result;
}

static int setting_add(const struct setting *setting, void *object, const json_t *value, bool split,
		       struct config_error *error)
{
	char *text;
	int result;

	config_error_at_value(error, value);
	if (json_is_array(value) || json_is_object(value))
		return error_set(error->err, "expected a single value%s",
				 setting->type->nesting_hint ?: "");
	if (json_is_string(value))
		return (split ? setting_add_each : setting_add_text)(
			setting, object, json_string_value(value), error->err);
	text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
	result = setting_add_text(setting, object, text, error->err);
	free(text);
	return result;
}

static bool setting_takes_several(const struct setting *setting)
{
	return setting->type->shape == SHAPE_SET || setting->type->shape == SHAPE_LIST;
}

/* Whether it stands for an empty list: as a key with nothing after it does, or a flag with "". */
static bool value_is_blank(const json_t *value)
{
	const char *text =
		json_string_value(json_array_size(value) == 1 ? json_array_get(value, 0) : value);

	return text && !*text;
}

static int setting_fill(const struct setting *setting, void *object, const json_t *value,
			struct config_error *error)
{
	bool several = setting_takes_several(setting);
	const json_t *item;
	size_t i;

	if (!several || !json_is_array(value))
		return setting_add(setting, object, value, several, error);
	if (json_array_size(value) < setting->min)
		return config_error_set(error, value, "the list is empty");
	json_array_foreach(value, i, item)
		if (setting_add(setting, object, item, !setting->type->may_hold_commas, error))
			return -1;
	return 0;
}

static int setting_read(const struct setting *setting, void *object, const json_t *value,
			struct config_error *error)
{
	struct items list;
	int result;

	if (setting->blank_error && json_is_string(value) && value_is_blank(value))
		return config_error_set(error, value, "%s", setting->blank_error);
	if (json_is_null(value) || (setting->type->seal && value_is_blank(value))) {
		setting_reset(setting, object);
		return 0;
	}
	setting_clear(setting, object);
	result = setting_fill(setting, object, value, error);
	if (setting->type->seal) {
		list = items_get(setting, object);
		list.items = setting->type->seal(list.items, &list.count);
		items_put(setting, object, list);
	}
	return result;
}

/* The rest of the setting's key, if it is inside `group`. Every setting is inside "". */
static const char *setting_key_in(const struct setting *setting, const char *group)
{
	size_t length = strlen(group);

	if (!length)
		return setting->key;
	return !strncmp(setting->key, group, length) && setting->key[length] == '.'
		       ? setting->key + length + 1
		       : NULL;
}

/* Inside { }, a comma ends a value. `cut` is the setting that the key may be from, or null. */
static int settings_refuse_key(const struct setting *table, const char *group, const char *key,
			       const struct setting *cut, const char *const *others,
			       struct error *err)
{
	struct suggestion suggestion = { .typed = key };
	ARRAY(char *) names = { 0 };

	settings_for_each(setting, table) {
		const char *rest = setting_key_in(setting, group);

		if (rest)
			*array_push(&names) = mem_format("%.*s", (int)strcspn(rest, "."), rest);
	}
	array_for_each(name, &names)
		suggestion_consider(&suggestion, *name);
	for (; others && *others; others++)
		suggestion_consider(&suggestion, *others);
	if (suggestion.best)
		error_format(err, "unknown key \"%.64s\"%s", key,
			     suggestion_text(&suggestion).text);
	else if (cut && cut->secret)
		error_format(err, "the text of \"%s\" ends at a comma; put it in quotes",
			     setting_key_in(cut, group));
	else
		error_format(err, "unknown key \"%s\"%s", text_first_word(key).text,
			     cut && setting_takes_several(cut) ? " (inside { }, put a list in [ ])"
							       : "");
	array_for_each(name, &names)
		free(*name);
	free(names.items);
	return -1;
}

static bool is_listed(const char *const *list, const char *word)
{
	for (; list && *list; list++)
		if (!strcmp(*list, word))
			return true;
	return false;
}

static int settings_read_group(const struct setting *table, void *object, const char *group,
			       const json_t *values, const char *const *others,
			       struct config_error *error)
{
	const struct setting *previous = NULL;
	const char *key;
	json_t *value;

	if (!json_is_object(values))
		return config_error_set(error, values,
					"expected keys with values, like {key: value}");
	json_object_foreach((json_t *)values, key, value) {
		const struct setting *found = NULL;
		bool nested = false;

		if (is_listed(others, key))
			continue;
		settings_for_each(setting, table) {
			bool inside = !*group && *key && setting_key_in(setting, key);

			nested |= inside;
			if (!strcmp(setting_key_in(setting, group) ?: ".", key) ||
			    (inside && setting->shorthand && !json_is_object(value)))
				found = setting;
		}
		if (!found && !nested) {
			bool alone = json_is_string(value) && !json_string_length(value);

			config_error_at_key(error, value);
			return settings_refuse_key(table, group, key, alone ? previous : NULL,
						   others, error->err);
		}
		if (found ? setting_read(found, object, value, error)
			  : settings_read_group(table, object, key, value, NULL, error))
			return error_prefix(error->err, "%s", key);
		previous = found;
	}
	return 0;
}

int settings_read(const struct setting *table, void *object, const json_t *values,
		  const char *const *others, struct config_error *error)
{
	return settings_read_group(table, object, "", values, others, error);
}

json_t *setting_value(const struct setting *setting, const void *object)
{
	const struct value_type *type = setting->type;
	const uint32_t *number = setting_place(setting, object);
	struct items list = type->item_size ? items_get(setting, object) : (struct items){ 0 };
	json_t *array;

	if (type->shape == SHAPE_SINGLE)
		return type->format(setting, number);
	if (type->shape == SHAPE_TEXT)
		return list.count ? type->format(setting, list.items) : json_null();
	array = json_array();
	for (uint32_t choice = 0; type->shape == SHAPE_SET && setting->choices[choice]; choice++)
		if (*number >> choice & 1)
			json_array_append_new(array, type->format(setting, &choice));
	for (size_t i = 0; i < list.count; i++)
		json_array_append_new(array,
				      type->format(setting, list.items + i * type->item_size));
	return array;
}

void settings_write(const struct setting *table, const void *object, const void *base,
		    json_t *values)
{
	settings_for_each(setting, table) {
		const char *dot = strchr(setting->key, '.');
		json_t *group = values;

		if (base && setting_equal(setting, object, base))
			continue;
		if (dot && !(group = json_object_getn(values, setting->key, dot - setting->key))) {
			group = json_object();
			json_object_setn_new(values, setting->key, dot - setting->key, group);
		}
		json_object_set_new(group, dot ? dot + 1 : setting->key,
				    setting_value(setting, object));
	}
}

bool setting_equal(const struct setting *setting, const void *left, const void *right)
{
	struct items a;
	struct items b;

	if (!setting->type->item_size)
		return !memcmp(setting_place(setting, left), setting_place(setting, right),
			       setting_size(setting));
	a = items_get(setting, left);
	b = items_get(setting, right);
	return a.count == b.count &&
	       (!a.count || a.items == b.items ||
		!memcmp(a.items, b.items, a.count * setting->type->item_size));
}

void settings_init(const struct setting *table, void *object)
{
	settings_for_each(setting, table)
		setting_reset(setting, object);
}

void settings_unshare(const struct setting *table, void *object)
{
	settings_for_each(setting, table) {
		struct items list =
			setting->type->item_size ? items_get(setting, object) : (struct items){ 0 };

		if (setting->type->seal) {
			shared_add_reference(list.items);
		} else if (list.items) {
			list.items = mem_copy(list.items, list.count, setting->type->item_size);
			items_put(setting, object, list);
		}
	}
}

void settings_free(const struct setting *table, void *object)
{
	settings_for_each(setting, table)
		setting_clear(setting, object);
}

size_t setting_bulk(const struct setting *setting, const void *object)
{
	const size_t count = setting->type->seal ? items_get(setting, object).count : 0;

	return count > SHOWN_ITEMS_MAX ? count : 0;
}

struct short_text setting_placeholder(const struct setting *setting)
{
	struct short_text out = { "" };
	size_t length = 0;

	if (setting->type->placeholder)
		snprintf(out.text, sizeof(out.text), "%s", setting->type->placeholder);
	for (const char *const *choice = setting->choices;
	     choice && *choice && length < sizeof(out.text); choice++)
		if (**choice)
			length += snprintf(out.text + length, sizeof(out.text) - length, "%s%s",
					   length ? "|" : "", *choice);
	return out;
}
