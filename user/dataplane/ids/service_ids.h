/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Gives services their ids. The service that takes over another's ports takes its id too, whatever
 * its name, and so has the same backends and flows in the kernel.
 */
#pragma once

#include "dataplane/plan.h"
#include "dataplane/program.h"
#include "util/succession.h"

/* By service id, as a service map lists them. The caller frees the result. */
struct port_owners service_ids_read(const struct hb_service_map *map, uint32_t slots);
/* The same of a plan whose services have their ids. */
struct port_owners service_ids_planned(const struct plan *plan);
/* Gives the successions from ids to indexes in the plan. The caller frees them. */
struct successions service_ids_assign(const struct program *program,
				      const struct port_owners *installed, struct plan *plan);
