/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A check as part of its service, whose ports and protocols give the check's defaults. */
#pragma once

#include "config/config.h"

/* With its type and port filled in. It borrows the service's texts. */
struct check check_resolve_for(const struct service *service, const struct hb_backend_key *backend);
/* The same by its port, which for one that is on its way out may no longer be the service's. */
struct check check_resolve_at(const struct service *service, uint16_t backend_port);
/* For the service as a whole: that of a backend without a port, or else of the first. */
struct check check_resolve(const struct service *service);
bool check_uses_tcp(const struct service *service, enum check_type type);
int check_validate(const struct service *service, struct error *err);
/* Restores the defaults of the keys that the check's type has no use for. */
void check_forget_unused(struct service *service);
/* A missing file is let pass if `tolerated`, an earlier form of the service, has the same check. */
int check_validate_ca_file(const struct service *service, const struct service *tolerated,
			   struct error *err);
