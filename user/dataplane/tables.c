// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/tables.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "dataplane/ids/backends.h"
#include "dataplane/bpf_util.h"
#include "dataplane/exceptions.h"

#define SWAP_THREAD_STACK (256 << 10)
#define HANDSHAKE_MS 500
#define OPEN_TRIES 8
/* In place of the next table's id. */
#define TABLE_LEAVING UINT32_MAX

static int table_map(int fd, size_t bytes, struct table_view *view, struct error *err)
{
	view->head = array_map(fd, bytes, err);
	if (!view->head)
		return -1;
	view->slots = (uint16_t *)(view->head + 1);
	view->bytes = bytes;
	return 0;
}

static enum program_map outer_for(uint32_t value_size)
{
	if (value_size == HB_CHUNK_SIZE)
		return MAP_SIZED_TABLES;
	return value_size == sizeof(struct hb_table) ? MAP_TABLES : MAP_HOP_TABLES;
}

/* A table may be swapped out, and freed, between reading its id and opening it. */
static int table_open_map(const volatile struct hb_service_record *record)
{
	for (int try = 1;; try++) {
		uint32_t next = try % 2 ? 0 : record->next_table;
		int fd = bpf_map_get_fd_by_id(next ?: record->table);

		if (fd >= 0 || errno != ENOENT || try == OPEN_TRIES)
			return fd;
	}
}

int table_open(const struct program *program, uint32_t service, struct table_view *view,
	       struct error *err)
{
	const volatile struct hb_service_record *record = &program->services[service];
	struct bpf_map_info info = { 0 };
	uint32_t size = sizeof(info);
	int result;
	int fd;

	*view = (struct table_view){ 0 };
	fd = table_open_map(record);
	if (fd < 0 && errno == ENOENT && (!record->table || record->next_table == TABLE_LEAVING))
		return 0;
	if (fd < 0)
		return error_set(err, "cannot open a service's table: %m");
	bpf_obj_get_info_by_fd(fd, &info, &size);
	view->outer = outer_for(info.value_size);
	result = table_map(fd, (size_t)info.value_size * info.max_entries, view, err);
	close(fd);
	return result;
}

/* Like table_open(), but it gives nothing if a swap was cut short and the table is in doubt. */
static int table_open_known(const struct program *program, uint32_t service,
			    struct table_view *view, struct error *err)
{
	*view = (struct table_view){ 0 };
	return program->services[service].next_table ? 0 : table_open(program, service, view, err);
}

void table_close(struct table_view *view)
{
	if (view->head)
		munmap(view->head, view->bytes);
	view->head = NULL;
}

/* Gives its descriptor, or -1. */
static int table_create(const struct hb_service *head, struct table_view *view, struct error *err)
{
	uint32_t size = hb_table_entries(head);
	bool sized = head->size != HB_TABLE_SLOTS;
	size_t whole = head->flags & HB_SERVICE_HOPS ? sizeof(struct hb_hop_table)
						     : sizeof(struct hb_table);
	size_t element = sized ? HB_CHUNK_SIZE : whole;
	size_t elements = howmany(sizeof(struct hb_service) + size * sizeof(*view->slots), element);
	int fd = array_create("hb_table", element, elements,
			      BPF_F_MMAPABLE | (sized ? BPF_F_INNER_MAP : 0), err);

	*view = (struct table_view){ .outer = outer_for(element) };
	if (fd < 0 || !table_map(fd, element * elements, view, err))
		return fd;
	close(fd);
	return -1;
}

static void table_fill(const struct table_view *view, const struct plan_service *service,
		       const uint16_t *indexes)
{
	size_t count = service->backends.count;
	uint16_t *ids = mem_alloc(count + 1, sizeof(*ids));

	for (size_t i = 0; i < count; i++)
		ids[i] = service->backends.items[i].id;
	*view->head = service->head;
	for (uint32_t slot = 0, size = hb_table_entries(&service->head); slot < size; slot++)
		view->slots[slot] = ids[MIN(indexes[slot], count)];
	free(ids);
}

/* Returns whether any slot moves. */
static bool table_mark_moves(struct hb_exceptions *exceptions, const struct plan_service *service,
			     const struct table_view *old, const struct table_view *new)
{
	bool rehashed = !old->head ||
			memcmp(old->head, new->head, offsetof(struct hb_service, fingerprint)) != 0;
	bool moves = false;

	if (rehashed) {
		exceptions_mark_service(exceptions, service->id);
		array_for_each(backend, &service->backends)
			exceptions_mark_backend(exceptions, backend->id);
		return true;
	}
	for (uint32_t slot = 0, size = new->head->size; slot < size; slot++) {
		if (old->slots[slot] != new->slots[slot] && old->slots[slot]) {
			exceptions_mark_slot(exceptions, service->id, slot);
			exceptions_mark_backend(exceptions, old->slots[slot]);
			moves = true;
		}
	}
	return moves;
}

/* From each map of maps that may hold the service's old table, but for `kept`. */
static void staging_remove(struct staging *staging, uint32_t service, const struct table_view *old,
			   enum program_map kept)
{
	for (enum program_map outer = MAP_TABLES; outer <= MAP_SIZED_TABLES; outer++)
		if (outer != kept && (!old->head || old->outer == outer))
			*array_push(&staging->removals) = (struct swap){ outer, service, .fd = -1 };
}

int table_stage(const struct program *program, const struct plan_service *service,
		const uint16_t *indexes, struct staging *staging, struct error *err)
{
	const struct hb_service_record *record = &program->services[service->id];
	struct table_view old;
	struct table_view new;
	int fd;

	if (table_open_known(program, service->id, &old, err))
		return -1;
	fd = table_create(&service->head, &new, err);
	if (fd < 0) {
		table_close(&old);
		return -1;
	}
	table_fill(&new, service, indexes);
	if (old.head && old.bytes == new.bytes && !memcmp(old.head, new.head, new.bytes)) {
		close(fd);
	} else {
		*array_push(&staging->installs) = (struct swap){ new.outer, service->id, .fd = fd };
		if (record->table || record->next_table) {
			staging_remove(staging, service->id, &old, new.outer);
			staging->slots_move |= table_mark_moves(&program->globals->exceptions,
								service, &old, &new);
		}
	}
	table_close(&new);
	table_close(&old);
	return 0;
}

int table_stage_existing(uint32_t service, uint32_t id, struct staging *staging, struct error *err)
{
	struct bpf_map_info info = { 0 };
	int fd = bpf_map_get_fd_by_id(id);

	if (fd < 0)
		return error_set(err, "cannot open a service's table: %m");
	bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) });
	*array_push(&staging->installs) = (struct swap){ outer_for(info.value_size), service, fd };
	return 0;
}

int table_stage_removal(const struct program *program, uint32_t service, struct staging *staging,
			struct error *err)
{
	struct table_view old;

	if (table_open_known(program, service, &old, err))
		return -1;
	staging_remove(staging, service, &old, MAP_COUNT);
	table_close(&old);
	/* From here on the record may name a table that is gone. */
	program->services[service].next_table = TABLE_LEAVING;
	return 0;
}

struct swapping {
	const struct program *program;
	const struct swaps *swaps;
	atomic_size_t next;
	atomic_int error;
};

static void *swaps_work(void *context)
{
	struct swapping *work = context;

	for (size_t i; (i = work->next++) < work->swaps->count;) {
		const struct swap *swap = &work->swaps->items[i];
		int outer = work->program->maps[swap->outer];

		if (swap->fd < 0 ? bpf_map_delete_elem(outer, &swap->key) && errno != ENOENT
				 : bpf_map_update_elem(outer, &swap->key, &swap->fd, BPF_ANY))
			work->error = errno;
	}
	return NULL;
}

int swaps_apply(const struct program *program, const struct swaps *swaps, struct error *err)
{
	struct swapping work = { .program = program, .swaps = swaps };
	pthread_t threads[SWAPS_AT_ONCE];
	pthread_attr_t attributes;
	size_t started = 0;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SWAP_THREAD_STACK);
	/* However few threads start, this one does what is left. */
	while (started < SWAPS_AT_ONCE && work.next + 1 < swaps->count &&
	       started + 1 < swaps->count &&
	       !pthread_create(&threads[started], &attributes, swaps_work, &work))
		started++;
	pthread_attr_destroy(&attributes);
	swaps_work(&work);
	while (started)
		pthread_join(threads[--started], NULL);
	return work.error ? error_set(err, "cannot swap a BPF map in: %s", strerror(work.error))
			  : 0;
}

/* No service has id 0, so replacing its table does nothing but wait. */
int packets_await(const struct program *program, struct error *err)
{
	struct swap swap = { MAP_SIZED_TABLES, 0,
			     array_create("hb_table", HB_CHUNK_SIZE, 1,
					  BPF_F_MMAPABLE | BPF_F_INNER_MAP, err) };
	int result;

	if (swap.fd < 0)
		return -1;
	result = swaps_apply(program, &(struct swaps){ &swap, 1 }, err);
	close(swap.fd);
	return result;
}

int staging_apply(const struct program *program, const struct staging *staging, struct error *err)
{
	array_for_each(swap, &staging->installs)
		program->services[swap->key].next_table = map_id(swap->fd);
	if (swaps_apply(program, &staging->installs, err) ||
	    swaps_apply(program, &staging->removals, err))
		return -1;
	array_for_each(swap, &staging->installs) {
		struct hb_service_record *record = &program->services[swap->key];

		record->table = record->next_table;
		__atomic_store_n(&record->next_table, 0, __ATOMIC_RELEASE);
	}
	return 0;
}

int staging_prepare(const struct program *program, struct staging *staging, struct error *err)
{
	int flags = staging->slots_move ? program_flush_logs(program, err) : 0;

	if (flags > 0 && flags & HB_FLUSH_LOGGING)
		flags = packets_await(program, err) ?: program_flush_logs(program, err);
	staging->slots_move = false;
	if (flags < 0)
		return -1;
	return flags & HB_FLUSH_FLOODED ? HANDSHAKE_MS : 0;
}

/* Moves the swaps of one service to the end of `to`. */
static void swaps_move(struct swaps *from, struct swaps *to, uint32_t service)
{
	size_t kept = 0;

	array_for_each(swap, from) {
		if (swap->key == service)
			*array_push(to) = *swap;
		else
			from->items[kept++] = *swap;
	}
	from->count = kept;
}

struct staging staging_split(struct staging *staging)
{
	struct staging part = { 0 };

	while (staging->installs.count && part.installs.count < SWAPS_AT_ONCE) {
		struct swap swap = staging->installs.items[--staging->installs.count];

		*array_push(&part.installs) = swap;
		swaps_move(&staging->removals, &part.removals, swap.key);
	}
	return part;
}

void staging_drop(struct staging *staging, uint32_t service)
{
	struct staging dropped = { 0 };

	swaps_move(&staging->installs, &dropped.installs, service);
	swaps_move(&staging->removals, &dropped.removals, service);
	staging_clear(&dropped);
}

void staging_clear(struct staging *staging)
{
	array_for_each(swap, &staging->installs)
		close(swap->fd);
	free(staging->installs.items);
	free(staging->removals.items);
	*staging = (struct staging){ 0 };
}
