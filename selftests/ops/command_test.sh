#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
exec python3 -B "$(dirname "$0")/command.py" "$@"
