// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/device_changes.h"

#include "net/ethtool.h"

static bool note_is_free(const struct hb_device_note *note)
{
	return !note->offloads && !note->lacks_headroom;
}

struct hb_device_note *device_note_find(const struct program *program, uint32_t ifindex)
{
	for (size_t i = 0; i < HB_DEVICE_NOTES; i++) {
		struct hb_device_note *note = &program->globals->devices[i];

		if (note->ifindex == ifindex && !note_is_free(note))
			return note;
	}
	return NULL;
}

struct hb_device_note *device_note_open(const struct program *program, uint32_t ifindex)
{
	struct hb_device_note *note = device_note_find(program, ifindex);

	for (size_t i = 0; !note && i < HB_DEVICE_NOTES; i++)
		if (note_is_free(&program->globals->devices[i]))
			note = &program->globals->devices[i];
	if (note)
		note->ifindex = ifindex;
	return note;
}

/* All are read and noted first, since a bond turns its members' LRO off with its own. */
void device_offloads_turn_off(const struct program *program, struct device_offloads_list *list,
			      json_t *lines)
{
	array_for_each(each, list) {
		struct hb_device_note *note;

		each->offloads &= ~each->tolerated & offloads_read(each->link->name);
		if (each->offloads && (note = device_note_open(program, each->link->ifindex)))
			note->offloads |= each->offloads;
	}
	array_for_each(each, list) {
		struct hb_device_note *note = device_note_find(program, each->link->ifindex);
		uint32_t changed = each->offloads && note
					   ? offloads_set(each->link->name, each->offloads, false)
					   : 0;

		each->offloads &= ~changed;
		if (note)
			note->offloads &= ~each->offloads;
		/* Or the kernel would remember the wish, and grant it when nobody puts it back. */
		if (each->offloads)
			offloads_set(each->link->name, each->offloads, true);
		if (changed)
			json_array_append_new(
				lines,
				json_sprintf("%s: turned %s off until the program is detached, "
					     "since XDP would lose traffic by it",
					     each->link->name, offloads_text(changed, "").text));
	}
}

static uint32_t offloads_listed(const struct device_offloads_list *list, uint32_t ifindex)
{
	uint32_t offloads = 0;

	for (size_t i = 0; list && i < list->count; i++)
		if (list->items[i].link->ifindex == ifindex)
			offloads |= list->items[i].offloads;
	return offloads;
}

/* Members come last, since they cannot have LRO while their bond lacks it. */
void device_offloads_restore(const struct program *program, const struct links *links,
			     const struct device_offloads_list *kept, json_t *lines)
{
	for (size_t i = 0; i < 2 * (size_t)HB_DEVICE_NOTES; i++) {
		struct hb_device_note *note = &program->globals->devices[i % HB_DEVICE_NOTES];
		uint32_t due = note->offloads & ~offloads_listed(kept, note->ifindex);
		const struct link *link = due ? links_find_index(links, note->ifindex) : NULL;

		if (!due || (link && link->master && i < HB_DEVICE_NOTES))
			continue;
		if (link && offloads_set(link->name, due, true))
			json_array_append_new(lines,
					      json_sprintf("%s: turned %s back on", link->name,
							   offloads_text(due, "").text));
		note->offloads &= ~due;
	}
}
