/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What NAT needs of a configuration, and what needs NAT. An error names the setting at fault. */
#pragma once

#include "config/config.h"

int nat_validate_sources(const struct config *config, struct config_error *error);
int nat_validate_service(const struct service *service, struct config_error *error);
