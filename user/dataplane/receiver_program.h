/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The receiver's program. Its maps are written once, and are the only record of its set-up. */
#pragma once

#include <linux/bpf.h>

#include "dataplane/receiver_config.h"
#include "dataplane/tc.h"
#include "receiver.h"

/* A device without a receiver has an empty one, whose `program_fd` is -1. */
struct receiver {
	struct tc_filter filter;
	struct receiver_config config;
	struct rx_state state;
	int program_fd;
	uint8_t tag[BPF_TAG_SIZE]; /* a digest of the code */
};

static inline bool receiver_exists(const struct receiver *receiver)
{
	return receiver->program_fd >= 0;
}

/* Reads what is attached to the device. Close it, also after a failure. */
int receiver_open(struct netlink *netlink, uint32_t ifindex, struct receiver *receiver,
		  struct error *err);
/* Loads a program for its `config` and `state`, which carries on the counters of `before`. */
int receiver_load(struct receiver *receiver, const struct receiver *before, struct error *err);
bool receiver_equal(const struct receiver *left, const struct receiver *right);
int receiver_count(const struct receiver *receiver, uint64_t counts[RX_COUNTER_COUNT],
		   struct error *err);
void receiver_close(struct receiver *receiver);
