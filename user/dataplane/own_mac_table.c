// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/own_mac_table.h"

#include "util/mem.h"

static bool entries_share_mac(__u64 left, __u64 right)
{
	return !((left ^ right) >> HB_MAC_PORT_BITS);
}

/* An entry that moves to its home also stays where it was, or a packet could miss both. */
static bool entry_add(struct hb_own_macs *table, __u64 entry)
{
	__u64 *places = &table->entries[hb_mac_home(entry)];
	bool placed = false;

	for (size_t i = 0; i < HB_MAC_PLACES; i++) {
		if (places[i] ? !entries_share_mac(places[i], entry) : placed)
			continue;
		if (places[i] != entry)
			__atomic_store_n(&places[i], entry, __ATOMIC_RELAXED);
		placed = true;
	}
	return placed;
}

size_t own_macs_add(struct hb_own_macs *table, const __u64 *entries, size_t count)
{
	size_t unplaced = 0;

	for (size_t i = 0; i < count; i++)
		unplaced += !entry_add(table, entries[i]);
	return unplaced;
}

void own_macs_remove_others(struct hb_own_macs *table, const __u64 *entries, size_t count)
{
	for (size_t i = 0; i < ARRAY_SIZE(table->entries); i++)
		if (table->entries[i] &&
		    mem_index(&table->entries[i], entries, count, sizeof(*entries)) == count)
			__atomic_store_n(&table->entries[i], 0, __ATOMIC_RELAXED);
}
