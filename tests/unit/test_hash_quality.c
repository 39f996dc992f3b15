// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A weak hash skews load, so the flow hash must look random on the inputs that networks produce. */
#include <math.h>

#include "tables.h"

#define SAMPLES 4000
#define BUCKETS 1009
#define FLOWS 60000

/* The hashed words: addresses, ports, protocol. */
struct input {
	uint32_t word[10];
};

static uint64_t hash_of(const struct hb_key *key, const struct input *input, bool ipv6,
			bool source_only)
{
	const struct hb_tuple tuple = { input->word, input->word + 4, input->word[8],
					input->word[9], ipv6 };

	return source_only ? hb_hash_source(key, &tuple) : hb_hash_tuple(key, &tuple);
}

static struct hb_key key_number(int number)
{
	struct table_key key;
	char *text = mem_format("halbach%.0d", number);

	table_key_derive(text, &key);
	free(text);
	return key.flows;
}

static void assert_avalanche(bool ipv6, bool source_only, int word, int bit)
{
	struct hb_key key = key_number(0);
	int flips[64] = { 0 };
	uint64_t seed = 32 * word + bit;

	for (int sample = 0; sample < SAMPLES; sample++) {
		struct input input;
		uint64_t difference;

		for (size_t i = 0; i < ARRAY_SIZE(input.word); i++)
			input.word[i] = random_next(&seed);
		input.word[9] &= 0xff;
		difference = hash_of(&key, &input, ipv6, source_only);
		input.word[word] ^= 1U << bit;
		difference ^= hash_of(&key, &input, ipv6, source_only);
		for (int out = 0; out < 64; out++)
			flips[out] += difference >> out & 1;
	}
	/* Five sigmas, for 35,000 pairs of bits. */
	for (int out = 0; out < 64; out++)
		assert_in_range(flips[out], SAMPLES / 2 - 158, SAMPLES / 2 + 158);
}

TEST(every_input_bit_flips_every_output_bit_half_the_time)
{
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		for (int word = 0; word < 10; word++) {
			for (int bit = 0;
			     bit < (word == 9 ? 8 : 32) && (ipv6 || word >= 8 || word % 4 == 0);
			     bit++) {
				assert_avalanche(ipv6, false, word, bit);
				if (word < 4)
					assert_avalanche(ipv6, true, word, bit);
			}
		}
	}
}

/* Too even is as suspect as too lumpy: it is a pattern that some table size would line up with. */
static void assert_chi_square(const uint32_t *counts, size_t buckets, double total)
{
	double sum = 0;

	for (size_t i = 0; i < buckets; i++)
		sum += pow(counts[i] - total / buckets, 2) / (total / buckets);
	assert_true(fabs(sum - (buckets - 1.0)) < 4.5 * sqrt(2.0 * buckets));
}

/* Counts up in one word, in network order, `shift` bits from its end. */
static void assert_even(bool ipv6, bool source_only, int word, int shift)
{
	for (int number = 0; number < 8; number++) {
		struct hb_key key = key_number(number);
		uint32_t slots[BUCKETS] = { 0 };
		uint32_t low[256] = { 0 };

		for (uint32_t i = 0; i < FLOWS; i++) {
			struct input input = { { htonl(0x20010db8), [4] = htonl(0xc000020a),
						 [8] = htonl(80), [9] = IPPROTO_TCP } };
			uint64_t hash;

			input.word[word] ^= htonl(i << shift);
			hash = hash_of(&key, &input, ipv6, source_only);
			slots[hb_hash_reduce(hash, BUCKETS)]++;
			low[hash % 256]++;
		}
		assert_chi_square(slots, BUCKETS, FLOWS);
		assert_chi_square(low, 256, FLOWS);
	}
}

TEST(sequential_ports_spread_evenly)
{
	assert_even(false, false, 8, 16);
	assert_even(true, false, 8, 16);
	assert_even(false, false, 8, 0);
}

TEST(sequential_addresses_spread_evenly)
{
	for (int source_only = 0; source_only < 2; source_only++) {
		assert_even(false, source_only, 0, 0);
		assert_even(false, source_only, 0, 8);
	}
}

TEST(the_hosts_of_one_ipv6_network_spread_evenly)
{
	for (int source_only = 0; source_only < 2; source_only++)
		for (int word = 1; word < 4; word++)
			assert_even(true, source_only, word, 0);
}

TEST(backends_numbered_in_a_row_get_even_shares)
{
	for (enum table_algorithm algorithm = TABLE_MAGLEV; algorithm <= TABLE_RING; algorithm++) {
		struct test_table *table = test_table_new(algorithm, 256, 655373);
		/* What perfectly random hashes would give: exact, binomial, and 160 arcs. */
		double expected = (double[]){ 0, sqrt(256.0 / 655373), sqrt(1.0 / 160) }[algorithm];
		double squares = 0;

		test_table_build(table);
		for (size_t i = 0; i < 256; i++)
			squares += pow(table->owned[i] / (655373.0 / 256) - 1, 2);
		assert_true(fabs(sqrt(squares / 256) - expected) < 0.15 * expected + 0.0002);
		test_table_free(table);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_input_bit_flips_every_output_bit_half_the_time),
		cmocka_unit_test(sequential_ports_spread_evenly),
		cmocka_unit_test(sequential_addresses_spread_evenly),
		cmocka_unit_test(the_hosts_of_one_ipv6_network_spread_evenly),
		cmocka_unit_test(backends_numbered_in_a_row_get_even_shares),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
