/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Numeric settings of IPv4 on a device: net.ipv4.conf.DEVICE.NAME. The device may be "all". */
#pragma once

#include "util/error.h"

int sysctl_read(const char *device, const char *name, int *value, struct error *err);
int sysctl_write(const char *device, const char *name, int value, struct error *err);
