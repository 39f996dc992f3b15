/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The systemd unit that brings a device's receiver up again after a reboot. */
#pragma once

#include "receiver/config.h"

struct receiver_unit {
	char *text; /* null if there is no unit; the holder frees it */
	bool enabled;
	bool foreign; /* its path belongs to another network namespace, so it was not read */
};

/* The caller frees it. */
char *receiver_unit_path(const char *device);

/* An enabled unit that runs this executable. */
int receiver_unit_compose(const char *device, const struct receiver_config *config,
			  struct receiver_unit *unit, struct error *err);
int receiver_unit_read(const char *device, struct receiver_unit *unit, struct error *err);
/* Makes the files agree with `unit`, by writing or removing them. */
int receiver_unit_write(const char *device, const struct receiver_unit *unit, struct error *err);
/* Has a running systemd read its units again, or restarting one would run its old command. */
void receiver_unit_reload(void);

bool receiver_unit_equal(const struct receiver_unit *left, const struct receiver_unit *right);
/* Whether a reboot would bring that configuration up. */
bool receiver_unit_restores(const struct receiver_unit *unit, const char *device,
			    const struct receiver_config *config);
/* What a unit that has a text would bring up. Free `config`, also after a failure. */
int receiver_unit_parse(const struct receiver_unit *unit, struct receiver_config *config,
			struct error *err);
/* A copy of a unit that parses, with that configuration and all else as it was. */
struct receiver_unit receiver_unit_edit(const struct receiver_unit *unit,
					const struct receiver_config *config);
