#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What makes "make bench" fail. It runs on the host, and measures nothing.
exec python3 -B "${0%/*}/bench_gate.py"
