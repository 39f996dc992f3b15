// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/worker.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/thread.h"

#define JOB_MS_MAX (INT64_C(10) * 60 * 1000)

struct worker {
	pthread_t thread;
	sem_t wake;
	int finished; /* an eventfd */
	struct event *event;
	bool busy;
	int64_t began_ms;
	void (*job)(void *); /* null tells the thread to end */
	void (*done)(void *);
	void *context;
};

static void *worker_main(void *context)
{
	struct worker *worker = context;

	while (!sem_wait(&worker->wake) && worker->job) {
		worker->job(worker->context);
		eventfd_write(worker->finished, 1);
	}
	return NULL;
}

static void worker_finish(UNUSED int fd, UNUSED short what, void *context)
{
	struct worker *worker = context;
	eventfd_t count;

	eventfd_read(worker->finished, &count);
	worker->busy = false;
	worker->done(worker->context);
}

/* Signals are for the event loop: one would make the verifier give up. */
struct worker *worker_open(struct event_base *base, struct error *err)
{
	struct worker *worker = mem_alloc(1, sizeof(*worker));

	sem_init(&worker->wake, 0, 0);
	worker->finished = eventfd(0, EFD_CLOEXEC);
	if (worker->finished < 0 || thread_spawn(&worker->thread, worker_main, worker)) {
		error_format(err, "cannot start a thread: %m");
		free(worker);
		return NULL;
	}
	worker->event =
		event_new(base, worker->finished, EV_READ | EV_PERSIST, worker_finish, worker);
	event_add(worker->event, NULL);
	return worker;
}

void worker_close(struct worker *worker)
{
	if (!worker)
		return;
	while (worker->busy)
		worker_finish(worker->finished, EV_READ, worker);
	worker_start(worker, NULL, NULL, NULL);
	pthread_join(worker->thread, NULL);
	event_free(worker->event);
	close(worker->finished);
	free(worker);
}

bool worker_is_busy(const struct worker *worker)
{
	return worker->busy;
}

bool worker_is_stuck(const struct worker *worker)
{
	return worker->busy && clock_ms() - worker->began_ms >= JOB_MS_MAX;
}

void worker_start(struct worker *worker, void (*job)(void *), void (*done)(void *), void *context)
{
	worker->busy = true;
	worker->began_ms = clock_ms();
	worker->job = job;
	worker->done = done;
	worker->context = context;
	sem_post(&worker->wake);
}
