// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/sync_driver.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "util/shared.h"

int sync_driver_open(struct sync_driver *driver, struct error *err)
{
	*driver = (struct sync_driver){ .changed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	return driver->changed < 0 ? error_set(err, "cannot make an eventfd: %m") : 0;
}

void sync_driver_close(struct sync_driver *driver)
{
	exchange_close(driver->exchange);
	if (driver->changed > 0)
		close(driver->changed);
}

void sync_driver_follow(struct sync_driver *driver, struct dataplane *dataplane,
			const struct applied_state *applied)
{
	const struct sync_setup *setup = &applied->net.sync;
	const bool linked = applied_is_linked(applied);

	if (driver->exchange && exchange_follow(driver->exchange, setup, linked))
		return;
	exchange_close(driver->exchange);
	driver->error = (struct error){ "" };
	driver->exchange = setup->runs ? exchange_open(dataplane, setup, linked, driver->changed,
						       &driver->error)
				       : NULL;
}

void sync_driver_tell_counts(const struct sync_driver *driver, const struct flow_counts *counts)
{
	if (driver->exchange)
		exchange_tell_counts(driver->exchange, counts);
}

const struct sync_status *sync_driver_status(const struct sync_driver *driver)
{
	return driver->exchange ? exchange_status(driver->exchange) : NULL;
}

const struct blocks *sync_driver_heard_blocks(const struct sync_driver *driver)
{
	const struct sync_status *status = sync_driver_status(driver);
	const struct blocks *heard =
		status && status->heard_blocks->all.count ? status->heard_blocks : NULL;

	shared_add_reference(heard);
	shared_release(status);
	return heard;
}
