// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/rendezvous_simd.h"

static uint32_t draws_portable(struct tile *tile, const struct contender *contenders,
			       uint32_t count)
{
	uint32_t beaten = 0;

	for (int at = 0; at < TILE_KEYS; at++) {
		/* With the index below the draw, one minimum keeps both and needs no branch. */
		uint64_t best = (uint64_t)tile->bars[at] << 32;

		for (uint32_t i = 0; i < count; i++) {
			uint64_t entry =
				(uint64_t)draw_of(&contenders[i], tile->keys[at]) << 32 | i;

			best = entry < best ? entry : best;
		}
		tile->draws[at] = best >> 32;
		tile->winners[at] = best;
		beaten |= (uint32_t)(tile->draws[at] != tile->bars[at]) << at;
	}
	return beaten;
}

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8
#define VECTORS (TILE_KEYS / LANES)

__attribute__((target("avx2"))) static uint32_t
draws_avx2(struct tile *tile, const struct contender *contenders, uint32_t count)
{
	const __m256i *keys = (const __m256i *)tile->keys;
	const __m256i *bars = (const __m256i *)tile->bars;
	__m256i winners[VECTORS] = { 0 };
	__m256i best[VECTORS];
	uint32_t unbeaten = 0;

#pragma GCC unroll 4
	for (int v = 0; v < VECTORS; v++)
		best[v] = _mm256_loadu_si256(&bars[v]);
	for (uint32_t i = 0; i < count; i++) {
		__m256i multiplier = _mm256_set1_epi32((int)contenders[i].multiplier);
		__m256i salt = _mm256_set1_epi32((int)contenders[i].salt);
		__m256i index = _mm256_set1_epi32((int)i);

#pragma GCC unroll 4
		for (int v = 0; v < VECTORS; v++) {
			__m256i mixed =
				_mm256_mullo_epi32(_mm256_loadu_si256(&keys[v]) ^ salt, multiplier);
			__m256i draw = _mm256_mullo_epi32(mixed ^ _mm256_srli_epi32(mixed, 16),
							  _mm256_set1_epi32(DRAW_MULTIPLIER));
			__m256i lower = _mm256_min_epu32(draw, best[v]);

			/*
			 * Indexes only rise, so the last one that lowered the minimum is the
			 * greatest.
			 */
			winners[v] = _mm256_max_epu32(
				winners[v],
				_mm256_andnot_si256(_mm256_cmpeq_epi32(lower, best[v]), index));
			best[v] = lower;
		}
	}
#pragma GCC unroll 4
	for (int v = 0; v < VECTORS; v++) {
		__m256i same = _mm256_cmpeq_epi32(best[v], _mm256_loadu_si256(&bars[v]));

		_mm256_storeu_si256((__m256i *)tile->draws + v, best[v]);
		_mm256_storeu_si256((__m256i *)tile->winners + v, winners[v]);
		unbeaten |= (uint32_t)_mm256_movemask_ps(_mm256_castsi256_ps(same)) << LANES * v;
	}
	return ~unbeaten;
}
#endif

draws_function rendezvous_simd_choose(__attribute__((unused)) bool portable)
{
#ifdef __x86_64__
	if (!portable && __builtin_cpu_supports("avx2"))
		return draws_avx2;
#endif
	return draws_portable;
}
