/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the daemon knows of devices and could not find out again. The program keeps it for the next
 * daemon, and for `halbach detach`.
 */
#pragma once

#include <linux/types.h>

#define HB_DEVICE_NOTES 1024

struct hb_device_note {
	__u32 ifindex; /* the note is free while the rest is 0 */
	__u16 offloads; /* that the daemon has turned off: enum offload */
	__u16 lacks_headroom; /* which is why it runs generic XDP */
};
