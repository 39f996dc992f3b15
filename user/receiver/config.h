/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A receiver's configuration: its VIPs, the sources that it trusts, and its UDP ports. */
#pragma once

#include "util/addr.h"

#define RECEIVER_PORT 6080
#define RECEIVER_VIPS_MAX 4096
#define RECEIVER_SOURCES_MAX 4096

struct receiver_source {
	struct hb_addr prefix;
	uint32_t length;
};

struct receiver_config {
	ARRAY(struct hb_addr) vips;
	ARRAY(struct receiver_source) sources;
	ARRAY(uint32_t) ports;
	uint32_t mtu; /* 0 for the device's */
};

/* Sorts the lists and drops repeats. The functions below rely on that. */
void receiver_config_normalise(struct receiver_config *config);
bool receiver_config_equal(const struct receiver_config *left, const struct receiver_config *right);
bool receiver_config_has_vip(const struct receiver_config *config, const struct hb_addr *vip);
struct receiver_config receiver_config_copy(const struct receiver_config *config);
/* An MTU that `more` has replaces the other. */
void receiver_config_add(struct receiver_config *config, const struct receiver_config *more);
void receiver_config_remove(struct receiver_config *config, const struct receiver_config *fewer);
/* The source that has all of that prefix, or null. */
const struct receiver_source *receiver_config_trusts(const struct receiver_config *config,
						     const struct receiver_source *source);
bool receiver_config_is_empty(const struct receiver_config *config);
void receiver_config_free(struct receiver_config *config);

struct short_text receiver_source_text(const struct receiver_source *source);
