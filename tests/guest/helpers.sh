# shellcheck shell=bash
# What the scripts in the guest share. They run as root.
config=/etc/rbmwatch/rbmwatch.toml
generic=/opt/rbmwatch/lib/python3.11/site-packages/generic-processor.pth
export SUDO_EDITOR=true SYSTEMD_PAGER=cat

# run STEP...: each function in turn, in the new clone. A failure ends only its own step.
run() {
  local step failed=()
  cd /mnt/new || exit
  for step; do
    echo "== $step, at $SECONDS s"
    (
      set -Eeuo pipefail
      trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl -n 30 -u "rbmwatch*"' ERR
      "$step"
    )
    # shellcheck disable=SC2181  # inside a condition, bash would ignore `set -e`
    [ $? = 0 ] || failed+=("$step")
  done
  if [ ${#failed[@]} = 0 ]; then echo "All steps passed, in $SECONDS s"; else echo "Failed: ${failed[*]}"; fi
}

# follow PAGE HEADING [N]: run the first or Nth block of commands after that heading of the manual.
follow() {
  local commands
  commands=$(awk -v heading="$2" -v n="${3:-1}" '/^#/ && index($0, heading) { under = 1 }
    /^```/ { on = under && /sh$/ && ++seen == n; next } on' "/mnt/new/docs/$1")
  bash -exc "${commands:?}"
}

await() {
  local deadline=$((SECONDS + 900))
  until "$@"; do
    [ $SECONDS -lt $deadline ] || { echo "timed out: $*"; return 1; }
    sleep 5
  done
}

fails() { ! "$@"; }
as_service() { sudo -u rbmwatch rbmwatch "$@"; }
unit_has() { systemctl show "${2:-rbmwatch}" | grep -x "$1" >/dev/null; }
main_pid() { systemctl show --value -p MainPID rbmwatch; }
logged() { journalctl -q -b -u rbmwatch "${@:2}" | grep -- "$1" >/dev/null; }
has() { curl -s http://127.0.0.1:18726/metrics | grep -E "^rbmwatch_$1" >/dev/null; }

# readings FIRST COUNT FACTOR: a pump's, five minutes apart, with its flow multiplied by the factor.
readings() {
  [ -e /root/epoch ] || date -d '20 days ago' +%s >/root/epoch
  awk -v epoch="$(cat /root/epoch)" -v first="$1" -v count="$2" -v factor="$3" 'BEGIN {
    srand(first + 1)
    for (n = first; n < first + count; n++) {
      speed = 900 + 250 * (int(n / 40) % 3) + 9 * rand()
      printf "{\"time\": %d, \"speed\": %f, \"flow\": %f, \"current\": %f}\n",
        epoch + 300 * n, speed, factor * speed / 40 + rand(), speed / 200 + rand() / 5
    } }'
}

# send ASSET COUNT [FACTOR]: publish its next readings.
send() {
  local sent=/root/$1.sent
  touch "$sent"
  readings "$(wc -l <"$sent")" "$2" "${3:-1}" | tee -a "$sent" | mosquitto_pub -u watch -P secret -q 1 -l -t "plant/$1"
}
