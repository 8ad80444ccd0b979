#!/usr/bin/env bash
# Runs on the guest's disk before it boots, at the host's speed: installs the libraries, and compiles the kernels of
# both releases for any processor. Emulated, that would take hours. The last step of checks.sh starts without them.
set -euo pipefail
source /mnt/scripts/helpers.sh

python3 -m venv /opt/rbmwatch
echo 'import os; os.environ["NUMBA_CPU_NAME"] = "generic"' >"$generic"
{ readings 0 700 1; readings 700 40 0; } >/tmp/pump.jsonl
for clone in old new; do
  /opt/rbmwatch/bin/pip install --quiet "/mnt/$clone"
  NUMBA_CACHE_DIR=/var/cache/rbmwatch/.cache/numba /opt/rbmwatch/bin/rbmwatch backtest /tmp/pump.jsonl
done
/opt/rbmwatch/bin/pip uninstall --quiet --yes rbmwatch
