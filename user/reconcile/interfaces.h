/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps the program on the configured interfaces, unless the operator has taken it off. */
#pragma once

#include "dataplane/xdp/attach.h"
#include "dataplane/device_changes.h"
#include "dataplane/xdp/iface_lock.h"
#include "reconcile/net_snapshot.h"

enum interface_state {
	INTERFACE_MISSING,
	INTERFACE_BLOCKED,
	INTERFACE_DETACHED,
	INTERFACE_ATTACHED,
};

struct interface {
	char name[IFNAMSIZ];
	uint32_t ifindex; /* of the link that is claimed, which is below any VLANs; or 0 */
	enum interface_state state;
	bool was_attached; /* so if the program is gone, someone took it off */
	enum xdp_mode mode;
	uint32_t program;
	bool shared;
	bool lacks_headroom; /* which is why it is in generic mode */
	struct error reason;
};

struct interface_list {
	struct interface *items;
	size_t count;
};

struct interfaces {
	struct interface_list list;
	struct iface_locks locks;
};

extern const char *const interface_state_names[];

int interfaces_open(struct interfaces *interfaces, struct error *err);
void interfaces_close(struct interfaces *interfaces);

/* Refuses interfaces that `config` adds to `previous` but that cannot be used. */
int interfaces_check(const struct interfaces *interfaces, const struct config *config,
		     const struct config *previous, const struct links *links, struct error *err);
/* At start: locks the interfaces, and finds the program whose state to take over, or 0. */
int interfaces_adopt(struct interfaces *interfaces, const struct config *config,
		     const struct config *previous, const struct links *links, uint32_t *program,
		     struct error *err);
/* Only a failure of something that `previous` did not ask for is an error. */
int interfaces_attach(struct interfaces *interfaces, const struct config *config,
		      const struct config *previous, struct links *links,
		      const struct program *program, struct error *err);
void interfaces_release_others(struct interfaces *interfaces, const struct config *config,
			       struct links *links);
/* Undoes interfaces_attach(). `config` is the one before it; `before` may be null. */
void interfaces_put_back(struct interfaces *interfaces, const struct config *config,
			 const struct interface_list *before, struct links *links,
			 const struct program *program);
int interfaces_detach(struct interfaces *interfaces, struct links *links, struct error *err);
/*
 * After any of those: turns off the offloads that would lose traffic, and puts the others back.
 * Gives those that stay on; the caller frees the list. `lines`, which may be null, gets the
 * changes.
 */
struct device_offloads_list interfaces_sync_offloads(const struct interfaces *interfaces,
						     const struct links *links,
						     const struct program *program, json_t *lines);
/* Whether one has the program, or none has been tried yet. */
bool interfaces_are_wanted(const struct interfaces *interfaces);
