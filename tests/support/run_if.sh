#!/bin/sh
# run_if.sh CONDITION REASON COMMAND...: runs the command, or says why not and exits with 77 (skipped).
if ! sh -c "$1" >/dev/null 2>&1; then
    echo "Skipped: $2."
    exit 77
fi
shift 2
exec "$@"
