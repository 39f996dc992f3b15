# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Single packets, run through the loaded programs with BPF_PROG_TEST_RUN."""
