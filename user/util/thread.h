/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Threads that leave all signals to the main one, and a lock that they take in turn. */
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

/* A lock that one thread cannot keep from another by taking it again at once. Zero it to begin. */
struct fair_lock {
	pthread_mutex_t queue;
	pthread_mutex_t held;
};

static inline void fair_lock_take(struct fair_lock *lock)
{
	pthread_mutex_lock(&lock->queue);
	pthread_mutex_lock(&lock->held);
	pthread_mutex_unlock(&lock->queue);
}

static inline void fair_lock_release(struct fair_lock *lock)
{
	pthread_mutex_unlock(&lock->held);
}
