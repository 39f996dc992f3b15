/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A configuration as a document: the form that the file, the API and `config show` share. */
#pragma once

#include "config/config.h"

/* Reads and validates a file's text into an initialised configuration. */
int config_parse(struct config *config, const char *name, const struct buffer *text,
		 struct error *err);
/* The same for a tree, but without validation. */
int config_read(struct config *config, const json_t *root, struct config_error *error);
/* Initialises the configuration, which must be freed whatever happens, and reads a file into it. */
int config_load(struct config *config, const char *path, struct error *err);
/* Names from the command line replace the file's interfaces. One of the two must give some. */
int config_use_interfaces(struct config *config, const char *path, const json_t *names,
			  struct error *err);
/* Only what differs from the defaults. */
json_t *config_write(const struct config *config);
json_t *service_write(const struct service *service);

/* Sets what `values` has. If that includes `backends`, they are added to those already there. */
int service_read(struct service *service, const json_t *values, enum backend_source source,
		 struct config_error *error);

/* An item of a list of backends: an address, perhaps with a port and settings. */
int backend_read_key(const json_t *item, struct hb_backend_key *key, struct config_error *error);
int backend_read(struct backend_config *backend, const json_t *item, struct config_error *error);
/* Adds or updates each. One item may stand for a list; the same backend twice is an error. */
int backends_read(struct service *service, const json_t *list, enum backend_source source,
		  struct config_error *error);
json_t *backends_write(const struct service *service);

/* For the body of a request. */
int json_parse(const char *text, size_t size, size_t values_max, json_t **value, struct error *err);
/* The message without the text that it quotes, which may be a secret. */
const char *json_error_hide_text(json_error_t *syntax);
