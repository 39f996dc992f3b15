/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `halbach capture`: copies of the packets for VIPs, each with what became of it. */
#pragma once

#include "address.h"

#define HB_CAPTURE_SIZE 2048
/* A second's worth at the default rate. */
#define HB_CAPTURE_RING_SIZE (2 << 20)

/* `hb_capture`: set by the command. */
struct hb_capture {
	/*
	 * Of CLOCK_MONOTONIC, or 0 when off. The command renews it, so a capture ends with its
	 * command.
	 */
	__u64 until_ns;
	__u64 interval_ns; /* the mean time between copies */
	__u64 next_ns; /* by when the copies made so far are within the rate */
	__u64 missed;
	struct hb_addr client; /* with family 0, any */
	__be32 client_mask[4];
	__u16 service; /* or 0 for any */
	__u16 drops_only;
};

enum hb_fate {
	HB_FATE_FORWARDED,
	HB_FATE_ANSWERED,
	HB_FATE_PASSED,
	HB_FATE_SLOW_PATH,
	HB_FATE_DROPPED, /* plus the reason */
};

/* `hb_captured`: a ring of these, each cut to its frame. */
struct hb_captured {
	__u64 time_ns;
	__u32 ifindex;
	__u32 length; /* of the frame as it came */
	__u16 service;
	__u16 backend;
	__u32 fate;
	__u8 frame[HB_CAPTURE_SIZE];
};
