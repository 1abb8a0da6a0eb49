#!/bin/sh
# Usage: run_state.sh <checkout_sha|-> <overlay_sha|-> <junit_out> <test_files...>
exec /opt/foresight/foresight run-state "$@"
