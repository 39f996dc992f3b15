/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a service's policies need of its other settings. */
#pragma once

#include "config/config.h"

int policy_validate_service(const struct service *service, struct config_error *error);
int policy_validate_prefixes(const struct config *config, struct config_error *error);
