/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Threads that leave all signals to the main one. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* Gives 0, or an error number that is in errno too. */
static inline int thread_spawn(pthread_t *thread, void *(*run)(void *), void *context)
{
	sigset_t before;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return errno;
}
