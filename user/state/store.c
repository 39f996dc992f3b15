// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/store.h"

#include <errno.h>
#include <glob.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/json.h"
#include "state/migrate_v1.h"
#include "state/serialize.h"
#include "util/clock.h"
#include "util/events.h"
#include "util/log.h"

#define STATE_MAX (256U << 20)
#define PRIVATE_FILE 0600
#define PRIVATE_DIRECTORY 0700

/* What `state.json` holds or held. */
struct stored_text {
	char *text;
	struct short_text copy; /* the name of the file's copy, or "" */
	bool old_format;
};

struct store {
	char *directory;
	char *path;
	char *spare_path;
	int lock;
	struct stored_text confirmed;
	bool from_later_release;
	bool disowned; /* the directory could not be locked again, and may be another daemon's */
	struct stored_text pending;
};

/* Gives the descriptor that holds the lock, or -1. */
static int directory_claim(const char *directory, struct error *err)
{
	char *path = mem_format("%s/lock", directory);
	int lock =
		file_make_directory(directory, PRIVATE_DIRECTORY, err) ? -1 : file_lock(path, err);

	if (lock < 0 && errno == EWOULDBLOCK)
		error_format(err, "another halbachd is using the state directory %s", directory);
	free(path);
	return lock;
}

struct store *store_open(const char *directory, struct error *err)
{
	int lock = directory_claim(directory, err);
	struct store *store;

	if (lock < 0)
		return NULL;
	store = mem_alloc(1, sizeof(*store));
	*store = (struct store){ .directory = mem_format("%s", directory),
				 .path = mem_format("%s/state.json", directory),
				 .spare_path = mem_format("%s/spare.json", directory),
				 .lock = lock };
	return store;
}

void store_close(struct store *store)
{
	if (!store)
		return;
	close(store->lock);
	free(store->confirmed.text);
	free(store->pending.text);
	free(store->directory);
	free(store->path);
	free(store->spare_path);
	free(store);
}

/* Named by its content, so that writing a new copy cannot harm the one in use. */
static struct short_text copy_name(const struct buffer *text)
{
	uint8_t digest[crypto_generichash_BYTES_MIN];
	char hex[2 * sizeof(digest) + 1];
	struct short_text name;

	crypto_generichash(digest, sizeof(digest), (const uint8_t *)text->data, text->size, NULL,
			   0);
	snprintf(name.text, sizeof(name.text), "file-%s.yaml",
		 sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest)));
	return name;
}

static int copy_read(const char *path, const char *name, struct buffer *text, struct error *err)
{
	if (file_read(path, INPUT_MAX, text, err))
		return -1;
	if (!strcmp(copy_name(text).text, name))
		return 0;
	free(text->data);
	return error_set(err, "%s is damaged", path);
}

/* The file itself stands in for a damaged copy, if it is still the same. */
static struct config_file *store_load_file(struct store *store, json_t *stored,
					   const json_t *interfaces, struct error *err)
{
	struct buffer text = { 0 };
	const char *path = NULL;
	struct error ignored;
	const char *copy;
	char *copy_path;
	int result;

	if (json_is_null(stored))
		return config_file_parse(NULL, text, interfaces, err);
	if (json_unpack(stored, "{ss ss}", "path", &path, "copy", &copy) || strchr(copy, '/')) {
		error_format(err, "\"file\" is damaged");
		return NULL;
	}
	snprintf(store->confirmed.copy.text, sizeof(store->confirmed.copy.text), "%s", copy);
	copy_path = mem_format("%s/%s", store->directory, copy);
	result = copy_read(copy_path, copy, &text, err);
	if (result && !copy_read(path, copy, &text, &ignored)) {
		log_line("%s; restoring it from %s", err->text, path);
		file_replace(copy_path, text.data, text.size, PRIVATE_FILE, &ignored);
		result = 0;
	}
	free(copy_path);
	return result ? NULL : config_file_parse(path, text, interfaces, err);
}

static int store_decode(struct store *store, json_t *state, struct model **model, struct error *err)
{
	json_int_t format = json_integer_value(json_object_get(state, "format"));
	struct config_file *file;
	json_int_t offset;
	const char *boot;

	store->from_later_release = format > STORE_FORMAT;
	if (store->from_later_release)
		return error_set(
			err, "it has format %lld, from a later release; this one reads format %d",
			format, STORE_FORMAT);
	if (format < 1)
		return error_set(err, "it is damaged");
	store->confirmed.old_format = format < STORE_FORMAT;
	if (format == 1)
		migrate_v1(state);
	if (!json_unpack(state, "{s{ss sI}}", "clock", "boot", &boot, "offset", &offset))
		clock_steady_resume(boot, offset);
	file = store_load_file(store, json_object_get(state, "file"),
			       json_object_get(state, "interfaces"), err);
	if (!file)
		return -1;
	*model = model_new(file);
	return serialize_read(*model, state, err);
}

static int store_read(struct store *store, const char *path, struct model **model,
		      struct error *err)
{
	struct buffer text;
	json_error_t syntax;
	json_t *state;
	int result;

	if (file_read(path, STATE_MAX, &text, err))
		return -1;
	free(store->confirmed.text);
	store->confirmed.text = text.data;
	state = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &syntax);
	result = state ? store_decode(store, state, model, err)
		       : error_set(err, "it is damaged: %s", json_error_hide_text(&syntax));
	json_decref(state);
	if (result) {
		shared_release(*model);
		*model = NULL;
	}
	return result;
}

/* Gives a damaged file the content of the good one. The daemon can run even if that fails. */
static void store_mend(const struct store *store, const char *path)
{
	struct buffer text = { 0 };
	struct error ignored;

	if (file_read(path, STATE_MAX, &text, &ignored) ||
	    strcmp(text.data, store->confirmed.text) != 0)
		file_replace(path, store->confirmed.text, strlen(store->confirmed.text),
			     PRIVATE_FILE, &ignored);
	free(text.data);
}

int store_load(struct store *store, struct model **model, struct error *err)
{
	struct error ignored;

	*model = NULL;
	if (access(store->path, F_OK) && access(store->spare_path, F_OK) && errno == ENOENT)
		return 0;
	if (!store_read(store, store->path, model, err)) {
		store_mend(store, store->spare_path);
		return 0;
	}
	if (store->from_later_release || store_read(store, store->spare_path, model, &ignored))
		return error_prefix(err,
				    "cannot use %s (restore it, or move the directory away to "
				    "start from the file alone)",
				    store->path);
	log_line("%s: %s; restoring it from %s", store->path, err->text, store->spare_path);
	store_mend(store, store->path);
	return 0;
}

bool store_has_old_format(const struct store *store)
{
	return store->confirmed.old_format;
}

static int store_write_copy(const struct store *store, const struct config_file *file,
			    struct error *err)
{
	char *path = mem_format("%s/%s", store->directory, store->pending.copy.text);
	int result = file_replace(path, file->text.data, file->text.size, PRIVATE_FILE, err);

	free(path);
	return result;
}

static int store_write(const struct store *store, const struct stored_text *stored,
		       struct error *err)
{
	size_t size = strlen(stored->text);

	return file_replace(store->spare_path, stored->text, size, PRIVATE_FILE, err)
		       ?: file_replace(store->path, stored->text, size, PRIVATE_FILE, err);
}

static bool store_differs(const struct store *store)
{
	return store->pending.text && strcmp(store->pending.text, store->confirmed.text ?: "") != 0;
}

static int store_stat(const struct store *store, const char *name, struct stat *status)
{
	char *path = mem_format("%s/%s", store->directory, name);
	int result = stat(path, status);

	free(path);
	return result;
}

/* If the directory has been removed, replaced or emptied, takes it again and counts on nothing. */
static int store_reclaim(struct store *store, struct error *err)
{
	struct stat present;
	struct stat held;
	bool locked = !store_stat(store, "lock", &present) && !fstat(store->lock, &held) &&
		      present.st_dev == held.st_dev && present.st_ino == held.st_ino;
	int lock = locked ? store->lock : directory_claim(store->directory, err);

	if (lock < 0)
		return -1;
	if (!locked)
		close(store->lock);
	store->lock = lock;
	if (store->confirmed.text &&
	    (!locked || stat(store->path, &present) || stat(store->spare_path, &present) ||
	     store_stat(store, store->confirmed.copy.text, &present))) {
		event_note("problem", NULL,
			   "the state directory %s has lost its files; writing them afresh",
			   store->directory);
		free(store->confirmed.text);
		store->confirmed = (struct stored_text){ 0 };
	}
	return 0;
}

int store_save(struct store *store, const struct model *model, struct error *err)
{
	const struct config_file *file = model->file;
	struct short_text copy = file->path ? copy_name(&file->text) : (struct short_text){ "" };
	struct clock_origin origin = clock_steady_origin();
	json_t *state;

	store->disowned = store_reclaim(store, err);
	if (store->disowned)
		return -1;
	state = serialize_write(model);
	json_object_set_new(
		state, "clock",
		json_pack("{ss sI}", "boot", origin.boot, "offset", (json_int_t)origin.offset_ms));
	json_object_set_new(state, "format", json_integer(STORE_FORMAT));
	json_object_set_new(state, "file",
			    file->path ? json_pack("{ss ss}", "path", file->path, "copy", copy.text)
				       : json_null());
	store->pending = (struct stored_text){ json_object_get(state, "file")
						       ? json_dumps(state, JSON_INDENT(1))
						       : NULL,
					       .copy = copy };
	json_decref(state);
	if (!store->pending.text)
		return error_set(err, "cannot store the state: the file's path must be UTF-8");
	if (file->path && strcmp(copy.text, store->confirmed.copy.text) != 0 &&
	    store_write_copy(store, file, err))
		return -1;
	return store_differs(store) ? store_write(store, &store->pending, err) : 0;
}

/* Removes the copies that `state.json` does not name. */
static void store_tidy(struct store *store)
{
	char *pattern = mem_format("%s/file-*.yaml*", store->directory);
	glob_t found;

	if (!glob(pattern, GLOB_NOSORT, NULL, &found))
		for (size_t i = 0; i < found.gl_pathc; i++)
			if (strcmp(basename(found.gl_pathv[i]), store->confirmed.copy.text) != 0)
				unlink(found.gl_pathv[i]);
	globfree(&found);
	free(pattern);
}

void store_confirm(struct store *store)
{
	free(store->confirmed.text);
	store->confirmed = store->pending;
	store->pending = (struct stored_text){ 0 };
	store_tidy(store);
}

void store_undo(struct store *store)
{
	struct error err;

	if (store->disowned)
		return;
	if (!store->confirmed.text) {
		unlink(store->spare_path);
		unlink(store->path);
	}
	if (store->confirmed.text && store_differs(store) &&
	    store_write(store, &store->confirmed, &err))
		log_line("%s", err.text);
	else
		store_tidy(store);
	free(store->pending.text);
	store->pending = (struct stored_text){ 0 };
}

void store_upgrade(struct store *store, const struct model *model)
{
	struct error err;

	if (!store_has_old_format(store))
		return;
	if (store_save(store, model, &err)) {
		log_line("the state directory keeps its old format until the next change: %s",
			 err.text);
		store_undo(store);
		return;
	}
	store_confirm(store);
}

int store_refresh(struct store *store, const struct model *model, struct error *err)
{
	if (store_reclaim(store, err))
		return -1;
	if (store->confirmed.text)
		return 0;
	if (store_save(store, model, err)) {
		store_undo(store);
		return -1;
	}
	store_confirm(store);
	return 0;
}
