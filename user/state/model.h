/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Everything that decides what should run. A change is made to a copy, which replaces the model
 * only once it is stored and forwarding.
 */
#pragma once

#include "config/blocks.h"
#include "config/config.h"
#include "util/shared.h"

/* Slow start raises a weight in this many steps. */
#define RAMP_STEPS TABLE_WEIGHT_SCALE

/* The last good file. Copies of a model share it. */
struct config_file {
	char *path; /* null if there never was one */
	struct buffer text;
	struct config config;
};

enum backend_status {
	BACKEND_STARTING,
	BACKEND_UP,
	BACKEND_DOWN,
	BACKEND_DRAINING,
	BACKEND_REMOVING,
};

/* A backend in one service: configured, or on its way out. */
struct backend_state {
	union {
		struct hb_backend_key key; /* the same as `config.key` */
		struct backend_config config;
	};
	uint16_t port; /* service_backend_port(), when it was last listed */
	bool drained; /* by command */
	bool removing;
	bool held_back; /* by either of those or by its configuration, when last settled */
	/* One change added some backends and removed others, which may have to serve on. */
	bool handover;
	int64_t remove_at; /* by clock_steady_ms(), like `since` */
	int64_t since;
	enum backend_status status;
	enum health health;
	int64_t health_since;
	int64_t awaited_ms; /* while starting, only a check that began after this counts */
	int64_t inherited_ms; /* the wall time when it last took over another service's flows */
	uint32_t health_changes; /* since the daemon started */
	uint32_t ramp; /* from 1 to RAMP_STEPS */
};

/* What model_recall() takes. The time of a drain or removal is in the state directory. */
static inline int64_t backend_recalled_since(const struct backend_state *backend)
{
	return backend->held_back ? backend->health_since : backend->since;
}

struct pool {
	char name[SERVICE_NAME_SIZE];
	ARRAY(struct backend_state) backends; /* by key */
};

/* It outlasts its backend's absence, so that a flap in discovery cannot end a drain. */
struct drain {
	char service[SERVICE_NAME_SIZE];
	struct hb_backend_key key;
	int64_t since;
	bool ended; /* it goes when the model is settled */
};

struct model {
	struct config_file *file;
	ARRAY(struct drain) drains; /* once settled, by service and then key */
	int64_t next_step_at; /* of any slow start, or the end of a block; or 0 */
	const struct blocks *blocks;
	bool withdrawn; /* by command */
	struct config running; /* the file with what commands changed */
	/* By name. Once settled, there is one for each running service. */
	ARRAY(struct pool) pools;
};

/* What the command line says about the file. */
struct file_options {
	const char *path;
	bool required;
	json_t *interfaces; /* these replace the file's; may be empty */
};

extern const char *const backend_status_names[];

/* Takes over `text`. With no path it is the configuration that the command line alone gives. */
struct config_file *config_file_parse(const char *path, struct buffer text,
				      const json_t *interfaces, struct error *err);

/* Models and files are shared objects (util/shared.h). This takes over the reference to `file`. */
struct model *model_new(struct config_file *file);
struct model *model_copy(const struct model *model);

/* Runs `file`, whose reference it takes over, with `overlay` on top. */
int model_rebase(struct model *model, struct config_file *file, const json_t *overlay,
		 struct error *err);
/* Validates what is to run and brings the pools in line with it. */
int model_settle(struct model *model, struct error *err);

/* Gives a backend the health that an earlier daemon had found. Settle the model afterwards. */
void model_recall(struct model *model, const char *service, const struct hb_backend_key *key,
		  enum health health, int64_t since);
/* For a backend of a settled model, which stays settled. */
void model_set_health(struct model *model, const struct service *service,
		      struct backend_state *backend, enum health health);

void model_merge_blocks(struct model *model, struct block_array *changes, int64_t now);

struct pool *model_pool(const struct model *model, const char *service);
struct backend_state *pool_find(const struct pool *pool, const struct hb_backend_key *key);
/* Finds the backend, or adds it, and its pool if need be. */
struct backend_state *model_add_backend(struct model *model, const char *service,
					const struct hb_backend_key *key);

/* For a backend that is not drained. Settle the model before the next function is used. */
void model_drain(struct model *model, const char *service, const struct hb_backend_key *key,
		 int64_t since);
/* Returns whether it was drained. */
bool model_undrain(struct model *model, const char *service, const struct hb_backend_key *key);
/* Drops the service's drains and its pool, so that no other service inherits them. */
void model_forget(struct model *model, const char *service);
