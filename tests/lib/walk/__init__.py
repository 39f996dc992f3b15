# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A seeded random walk through changes, judged by a model of what the docs promise.

    services    services as plain data, and which of them takes over from which
    overlay     what commands have changed, and how it follows an edited file
    model       the state that each step should lead to
    serving     who gets new flows and who keeps old ones, in such a state
    edits       random rearrangements of services
    steps       the kinds of step, each as a new model and an action on the balancer
    requests    the commands and API calls behind those actions
    checked     the backends' side of the health checks
    flows       open flows, and where each must go
    walker      takes the steps and compares
"""
