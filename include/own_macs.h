/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The MAC addresses whose frames are this host's. A switch floods frames for other hosts too, and a
 * NIC in promiscuous mode hands them over.
 *
 * An entry is one word, and 0 when free: the address above 16 bits of the ifindex that its frames
 * come in on, or of zeros if they may come by any. It is in one of a few places from its home on.
 */
#pragma once

#include "hash.h"

#define HB_MAC_HOMES 256
#define HB_MAC_HOME_STEP 4
#define HB_MAC_PLACES 16
#define HB_MAC_PORT_BITS 16
#define HB_MAC_PORT_MAX ((1 << HB_MAC_PORT_BITS) - 1)

struct hb_own_macs {
	__u64 entries[HB_MAC_HOMES * HB_MAC_HOME_STEP + HB_MAC_PLACES];
};

/* `first` is the frame's first eight bytes. */
HB_INLINE __u64 hb_mac_entry(__u64 first)
{
	return first << HB_MAC_PORT_BITS;
}

/* By the address's last byte. */
HB_INLINE __u64 hb_mac_home(__u64 entry)
{
	return (entry >> 56) * HB_MAC_HOME_STEP;
}
