/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Settings, described by tables. One table drives the file, the API, the flags, the help, the
 * overlay and the reports of change for its kind of object.
 */
#pragma once

#include "config/yaml.h"
#include "util/text.h"

struct setting;

enum value_shape {
	SHAPE_SINGLE, /* a uint32_t, unless its type has another size */
	SHAPE_SET, /* a uint32_t with a bit for each choice */
	SHAPE_LIST, /* an ARRAY of items */
	SHAPE_TEXT, /* an ARRAY of char, with its NUL; empty if there is no text */
};

/* value.h has them all. */
struct value_type {
	enum value_shape shape;
	size_t item_size;
	const char *placeholder;
	int (*parse)(const struct setting *setting, const char *text, void *item,
		     struct error *err);
	json_t *(*format)(const struct setting *setting, const void *item);
	const char *nesting_hint; /* follows the complaint about a list or mapping in its place */
	bool may_hold_commas; /* so an item of a list is not split at them */
	size_t single_size;
	/* If a list has this, it makes the items a shared object, which copies have in common. */
	void *(*seal)(void *items, size_t *count);
};

struct setting {
	/* "idle.tcp" is `tcp` inside `idle`. A plain value for a group sets its shorthand. */
	const char *key; /* null ends a table */
	const char *flag; /* without the dashes */
	const struct value_type *type;
	size_t offset;
	const char *initial; /* the default, as a user would write it; null if there is none */
	uint32_t min; /* of a number or a duration, or the length of a text or list */
	uint32_t max;
	const char *const *choices; /* by value; "" where a value cannot be chosen */
	bool shorthand;
	const char *blank_error; /* for a key with nothing after it, if that is no empty list */
	bool secret; /* never shown in messages */
	const char *help;
};

/* The object must be zeroed. */
void settings_init(const struct setting *table, void *object);
/* Gives a struct copy of an object its own lists and texts. */
void settings_unshare(const struct setting *table, void *object);
void settings_free(const struct setting *table, void *object);

/*
 * Sets those that `values` has, nested or with dotted keys; null restores a default. The keys in
 * `others`, a list that ends in null, are left to the caller.
 */
int settings_read(const struct setting *table, void *object, const json_t *values,
		  const char *const *others, struct config_error *error);
/* Adds to `values`, nested, those that differ from `base`; all of them if that is null. */
void settings_write(const struct setting *table, const void *object, const void *base,
		    json_t *values);

/* The key must be in the table. */
const struct setting *setting_find(const struct setting *table, const char *key);
void setting_reset(const struct setting *setting, void *object);
bool setting_equal(const struct setting *setting, const void *left, const void *right);
/* Null, the JSON value, for a text that is not set. */
json_t *setting_value(const struct setting *setting, const void *object);
/* Whether it is a list that is too long to show among other things; then gives its length. */
size_t setting_bulk(const struct setting *setting, const void *object);
/* "TIME", or "gue|ipip|l2". */
struct short_text setting_placeholder(const struct setting *setting);
