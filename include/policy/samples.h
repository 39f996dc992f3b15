/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Samples of the packets to VIPs, for `halbach top --clients`. They are a ring in the global
 * variable. Each CPU adjusts its gap, so it takes about as many samples at any rate of packets.
 */
#pragma once

#include "policy/policy.h"

#define HB_SAMPLES 16384
#define HB_SAMPLE_TIME_SHIFT 22
#define HB_SAMPLE_SECOND (1 << (HB_FINE_SECOND_SHIFT - HB_SAMPLE_TIME_SHIFT))

struct hb_sample {
	struct hb_addr client;
	__u32 time;
	__u32 packets; /* that it stands for; 0 while it is being written */
	__u16 length;
	__u16 service; /* or 0 */
};

struct hb_samples {
	__u32 since;
	__u32 until; /* then the program stops by itself */
	__u32 taken;
	__u32 unused[13];
	struct hb_sample ring[HB_SAMPLES];
};
