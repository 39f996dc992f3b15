// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What a failover would cost, and sync's peers. Their faults are among the daemon's warnings. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/doctor/doctor.h"
#include "cli/output.h"

static void examine_peer(const json_t *peer, json_t *findings)
{
	char *differing = field_list(peer, "differing");

	if (!*field_text(peer, "reason"))
		find(findings, "sync", field_text(peer, "address"),
		     mem_format("%s, with a lag of %s%s%.200s", field_text(peer, "state"),
				duration_text(field_number(peer, "lag_ms")).text,
				*differing ? "; the fingerprint or the settings differ in " : "",
				differing),
		     .fix = mem_format("%s", *differing ? "make each change on all balancers" : ""),
		     .note = true);
	free(differing);
}

void doctor_examine_sync(const json_t *status, json_t *findings)
{
	const char *failover = field_text(status, "failover");
	const char *remedy = strrchr(failover, ';');
	const json_t *sync = json_object_get(status, "sync");
	const char *key_file = field_text(sync, "key_file");
	const json_t *peer;
	struct stat file;
	size_t i;

	if (remedy)
		find(findings, "failover", "halbachd",
		     mem_format("%.*s", (int)(remedy - failover), failover),
		     .fix = mem_format("%s", remedy + 2), .note = true);
	json_array_foreach(json_object_get(sync, "peers"), i, peer)
		examine_peer(peer, findings);
	if (*field_text(sync, "unlisted"))
		find(findings, "sync", field_text(sync, "unlisted"),
		     mem_format("it has asked for this balancer's flows, and is not listed"),
		     .fix = mem_format("if it is a balancer, add that address to sync.peers"),
		     .note = true);
	if (*key_file && !stat(key_file, &file) && file.st_mode & S_IROTH)
		find(findings, "sync", key_file, mem_format("every user may read the key"),
		     .fix = mem_format("chmod 600 that file"), .note = true);
}
