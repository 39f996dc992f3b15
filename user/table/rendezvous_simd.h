/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The inner loop of rendezvous hashing: the lowest draw of some backends, for a tile of keys. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TILE_KEYS 32
#define DRAW_MULTIPLIER 0x7feb352dU

struct contender {
	uint32_t salt;
	uint32_t multiplier; /* odd */
	uint32_t weight;
	uint16_t label;
};

/* Uniform, and independent between backends. Among equal weights the lowest wins. */
static inline uint32_t draw_of(const struct contender *contender, uint32_t key)
{
	uint32_t mixed = (key ^ contender->salt) * contender->multiplier;

	return (mixed ^ mixed >> 16) * DRAW_MULTIPLIER;
}

struct tile {
	uint32_t keys[TILE_KEYS];
	uint32_t bars[TILE_KEYS]; /* only a lower draw is of interest */
	uint32_t draws[TILE_KEYS];
	uint32_t winners[TILE_KEYS]; /* indexes into the contenders */
};

/* Sets `draws` and `winners` for the keys whose bar was beaten, and returns a bit for each. */
typedef uint32_t (*draws_function)(struct tile *tile, const struct contender *contenders,
				   uint32_t count);

/* The fastest that this CPU can run, unless `portable`. All give the same results. */
draws_function rendezvous_simd_choose(bool portable);
