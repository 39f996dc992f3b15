/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads a running receiver of version 2, which release 0.1.0 sets up, into the current types. */
#pragma once

#include "receiver/receiver.h"

bool receiver_v2_matches(int program_fd);
/*
 * Fills in the state, the VIPs, the sources and the sightings, given `receiver->program_fd`.
 * All that it has counted goes into `state.earlier_counts`. Returns -1 with errno set on failure.
 */
int receiver_v2_read(struct receiver *receiver);
/* Reads only `state->earlier_counts` again. */
int receiver_v2_read_counts(int program_fd, struct rx_state *state);
