// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/journal.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/events.h"
#include "util/file.h"
#include "util/thread.h"

/* So much may be appended before the file is written afresh, with only the events that are kept. */
#define APPENDED_MAX (1U << 20)
/* To see whether the file is still there. */
#define LOOK_MS 5000

struct journal {
	char *path;
	pthread_t thread;
	int wake; /* an eventfd */
	atomic_bool ending;
	uint64_t last_id; /* in the file */
	size_t room; /* 0 while the file may lack something */
};

static bool journal_append(struct journal *journal)
{
	int fd = open(journal->path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
	char *text = events_text_after(&journal->last_id);
	size_t size = strlen(text);
	bool done = fd >= 0 && size < journal->room && write(fd, text, size) == (ssize_t)size;

	journal->room = done ? journal->room - size : 0;
	if (fd >= 0)
		close(fd);
	free(text);
	return done;
}

static void journal_rewrite(struct journal *journal)
{
	struct error retried;
	char *text;

	journal->last_id = 0;
	text = events_text_after(&journal->last_id);
	if (!file_replace(journal->path, text, strlen(text), 0600, &retried))
		journal->room = APPENDED_MAX;
	free(text);
}

static void *journal_main(void *context)
{
	struct journal *journal = context;

	for (bool last = false; !last;) {
		last = journal->ending;
		if (!journal_append(journal))
			journal_rewrite(journal);
		if (!journal->ending &&
		    poll(&(struct pollfd){ journal->wake, .events = POLLIN }, 1, LOOK_MS) > 0)
			eventfd_read(journal->wake, &(eventfd_t){ 0 });
	}
	return NULL;
}

struct journal *journal_open(const char *directory, struct error *err)
{
	struct journal *journal = mem_alloc(1, sizeof(*journal));
	struct buffer text = { 0 };
	struct error absent;

	journal->path = mem_format("%s/events.jsonl", directory);
	file_read(journal->path, INPUT_MAX, &text, &absent);
	events_restore(text.data);
	free(text.data);
	journal->wake = eventfd(0, EFD_CLOEXEC);
	if (journal->wake >= 0 && !thread_spawn(&journal->thread, journal_main, journal)) {
		events_signal_to(journal->wake);
		return journal;
	}
	error_format(err, "cannot start a thread: %m");
	free(journal->path);
	free(journal);
	return NULL;
}

void journal_close(struct journal *journal)
{
	if (!journal)
		return;
	events_signal_to(-1);
	journal->ending = true;
	eventfd_write(journal->wake, 1);
	pthread_join(journal->thread, NULL);
	close(journal->wake);
	free(journal->path);
	free(journal);
}
