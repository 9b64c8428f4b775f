#!/bin/sh
# What `sandq shell` starts in the sandbox.
if command -v bash >/dev/null 2>&1; then
    exec bash
fi
exec sh
