-- SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
-- Has wrk print its figures as JSON, with the machine's CPU times from just before and after.

local function cpu_times()
	return io.lines("/proc/stat")()
end

local before

function setup()
	before = cpu_times()
end

function done(summary)
	local errors = summary.errors
	print(string.format(
		'{"requests": %d, "bytes": %d, "microseconds": %d, "failed": %d, "cpu": ["%s", "%s"]}',
		summary.requests, summary.bytes, summary.duration,
		errors.connect + errors.read + errors.write + errors.status + errors.timeout,
		before, cpu_times()))
end
