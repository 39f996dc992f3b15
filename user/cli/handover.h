/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Without the program, a host that has a VIP resets its connections. So before `detach`, keepalived
 * gets time to move the VIP to a peer that knows them.
 */
#pragma once

#include "cli/command.h"

/* Returns whether it has withdrawn the balancer, which the second then takes back. */
bool handover_begin(const struct invocation *call);
void handover_end(const struct invocation *call);
