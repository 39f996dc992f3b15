// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/export.h"

#include <sys/param.h>

#include "dataplane/sync/flow_notes.h"
#include "dataplane/sync/provenance.h"

/* For one of this balancer's own. */
static bool flow_is_news(const struct turn *turn, const struct noted_flow *flow)
{
	const struct hb_backend *backend =
		&turn->program->globals->backends[hb_flow_backend(flow->entry)];

	if (!(flow->note & HB_NOTE_SENT))
		return true;
	return noted_flow_has_advanced(flow) &&
	       (noted_flow_tag(flow) == NOTE_CONTESTED ||
		hb_flow_age(noted_flow_time(flow), turn->now) >=
			export_refresh_ticks(backend->idle[hb_flow_is_udp(flow->entry)]));
}

static struct wire_flow flow_describe(const struct turn *turn, const struct noted_flow *flow)
{
	const struct hb_globals *globals = turn->program->globals;
	const uint32_t id = hb_flow_backend(flow->entry);
	const bool may_disagree =
		hb_flow_may_be_exception(flow->entry, &globals->exceptions, turn->now) ||
		globals->backend_info[id].former ||
		!catalog_has_table(turn->catalog, turn->program,
				   turn->catalog->backends[id].service);

	return (struct wire_flow){
		noted_flow_hash(flow) | hb_flow_state(flow->entry),
		noted_flow_is_foreign(flow) ? tag_origin(globals, noted_flow_tag(flow))->incarnation
					    : turn->program->config.incarnation,
		id | (may_disagree ? WIRE_FLOW_FLAG : 0),
		MAX(hb_flow_age(flow->entry, turn->now), 0) |
			(flow->entry & HB_FLOW_DATA ? WIRE_FLOW_FLAG : 0),
	};
}

static bool flow_is_due(const struct turn *turn, const struct noted_flow *flow,
			enum export_kind kind)
{
	const struct flow_table *table = &turn->program->flows;
	const bool foreign = noted_flow_is_foreign(flow);

	/* It was open, and is now something that peers do not keep. */
	if (!hb_flow_phase(flow->entry))
		return kind == EXPORT_NEWS && !(uint32_t)flow->note;
	if (foreign && tag_is_disowned(turn->program->globals, noted_flow_tag(flow))) {
		noted_flow_write_entry(table, flow, 0);
		return false;
	}
	if (!turn->catalog->backends[hb_flow_backend(flow->entry)].service)
		return false;
	return kind == EXPORT_DUMP || (!foreign && flow_is_news(turn, flow));
}

void export_set(const struct turn *turn, uint32_t set, enum export_kind kind,
		struct records *records)
{
	const struct flow_table *table = &turn->program->flows;

	if (flow_set_is_empty(&table->sets[set]))
		return;
	for (uint32_t position = 0; position < HB_SET_ENTRIES; position++) {
		struct noted_flow flow;

		if (!table->sets[set].entries[position])
			continue;
		flow = noted_flow_read(table, set, position);
		if (!flow.entry || !noted_flow_has_note(table, &flow) ||
		    !flow_is_due(turn, &flow, kind))
			continue;
		if (kind == EXPORT_NEWS) {
			/* A contest stays open until a later packet has been told of. */
			const uint16_t tag = flow.note & (HB_NOTE_SENT | HB_NOTE_FOREIGN)
						     ? 0
						     : noted_flow_tag(&flow);

			if (!noted_flow_write_note(table, &flow,
						   note_pack(noted_flow_hash(&flow), flow.entry,
							     HB_NOTE_SENT, tag)))
				continue;
			/* The program may have renewed a note that looked no different. */
			if (noted_flow_read(table, set, position).entry != flow.entry)
				__atomic_and_fetch(&table->notes[set].notes[position],
						   ~(__u64)HB_NOTE_SENT, __ATOMIC_RELAXED);
		}
		*array_push(&records->flows) = flow_describe(turn, &flow);
	}
}
