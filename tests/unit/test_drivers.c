// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the doctor says to do, for devices as their drivers would describe them. */
#include "net/drivers.h"
#include "unit.h"

TEST(each_refusal_has_its_command)
{
	static const struct {
		struct driver_device device;
		const char *advice;
	} cases[] = {
		{ { "e", 9001, .driver = { .name = "ena", .combined = 8, .combined_max = 8 } },
		  "ethtool -L e combined 4 && ip link set e mtu 3498" },
		{ { "e", 1500, .driver = { .name = "ena", .combined = 4, .combined_max = 8 } },
		  "" },
		{ { "e", 1460,
		    .driver = { .name = "gve", .rx = 4, .rx_max = 4, .tx = 4, .tx_max = 4 } },
		  "ethtool -L e rx 2 tx 2" },
		{ { "e", 8896,
		    .driver = { .name = "gve", .rx = 2, .rx_max = 4, .tx = 2, .tx_max = 4 } },
		  "ip link set e mtu 2032" },
		{ { "e", 1500, OFFLOAD_LRO | OFFLOAD_GRO, .driver = { .name = "hv_netvsc" } },
		  "ethtool -K e lro off" },
		{ { "e", 9000, OFFLOAD_GRO_HW,
		    .driver = { .name = "mlx5_core", .combined = 63, .combined_max = 63 } },
		  "ethtool -K e rx-gro-hw off && ethtool --set-priv-flags e rx_striding_rq off" },
		{ { "e", 9000, .virtual_functions = 2, .driver = { .name = "ixgbe" } },
		  "echo 0 > /sys/class/net/e/device/sriov_numvfs && ip link set e mtu 3050" },
		{ { "e", 9000,
		    .driver = { .name = "bnxt_en",
				.combined_max = 32,
				.rx = 8,
				.rx_max = 16,
				.tx = 8,
				.tx_max = 16 } },
		  "ethtool -L e rx 0 tx 0 combined 8" },
		{ { "e", 9000, .virtual_functions = 2,
		    .driver = { .name = "other", .combined = 8, .combined_max = 8 } },
		  "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *advice = driver_advice(&cases[i].device);

		assert_string_equal(advice ?: "", cases[i].advice);
		free(advice);
	}
}

TEST(headroom_is_known_or_a_setting)
{
	char *advice = driver_headroom_advice(
		&(struct driver_device){ "e", .driver = { .name = "i40e" } });

	assert_string_equal(advice, "ethtool --set-priv-flags e legacy-rx off");
	free(advice);
	assert_true(driver_lacks_headroom(&(struct driver_info){ .name = "gve" }));
	assert_false(driver_lacks_headroom(&(struct driver_info){ .name = "i40e" }));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_refusal_has_its_command),
		cmocka_unit_test(headroom_is_known_or_a_setting),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
