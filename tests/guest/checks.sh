#!/usr/bin/env bash
# Runs in the guest: installs the previous release, upgrades it, and follows the rest of the manual.
# With names of steps as arguments, it runs only those.
source /mnt/scripts/helpers.sh
exec >/dev/console 2>&1

restarts() { unit_has "NRestarts=$1" && unit_has SubState=running; }
none_lost() { [ "$(as_service export plant/pump1 | tail -n +2 | wc -l)" = "$(wc -l </root/pump1.sent)" ]; }

set_up_a_broker() {
  mosquitto_passwd -c -b /etc/mosquitto/passwords watch secret
  chown mosquitto /etc/mosquitto/passwords
  printf '%s\n' 'listener 1883 127.0.0.1' 'allow_anonymous false' 'password_file /etc/mosquitto/passwords' \
    >/etc/mosquitto/conf.d/login.conf
  systemctl restart mosquitto
}

install_the_previous_release() {
  cd /mnt/old
  follow deploy.md "The service"
  await has 'mqtt_problem.*credentials.* 1'
}

give_it_a_password() {
  echo 'username = "watch"' >>"$config"
  install -D -m 600 <(echo secret) /etc/rbmwatch/credentials/mqtt-password
  follow deploy.md Passwords
  await has 'mqtt_connected 1'
}

learn_and_alert() {
  send pump1 500
  await has 'model_version.*pump1.* [1-9]'
  send pump1 60
  send pump1 40 0
  await has 'alert_firing.*pump1.* 1'
}

upgrade() {
  follow deploy.md Upgrading
  has 'alert_firing.*pump1.* 1'
  send pump1 200
  await has 'alert_firing.*pump1.* 0'
  await has 'trainings_total.*accepted.* [1-9]'
  fails has 'trainings_total.*failed.* [1-9]'
  restarts 0
}

warn_of_a_fault() {
  local since=@$EPOCHSECONDS
  send pump1 60
  send pump1 40 0
  await logged 'pump1.*flow' -p warning --since "$since"
}

use_the_commands() {
  as_service status
  as_service accept plant/pump1
  follow deploy.md Passwords 2
  none_lost
}

read_a_file_without_avx() {
  fails grep -q avx /proc/cpuinfo
  rbmwatch inspect /root/pump1.sent | grep flow
}

reload() {
  local pid
  pid=$(main_pid)
  printf '[log]\nlevel = "debug"\n' >>"$config"
  systemctl reload rbmwatch
  await logged 'was reloaded'
  echo 'levl = 1' >>"$config"
  systemctl reload rbmwatch
  await has 'reload_failed 1'
  sed -i /levl/d "$config"
  [ "$(main_pid)" = "$pid" ]
}

stay_down_after_status_78() {
  local since=@$EPOCHSECONDS
  echo 'levl = 1' >>"$config"
  fails systemctl restart rbmwatch
  sleep 20 # four times RestartSec
  sed -i /levl/d "$config"
  unit_has ExecMainStatus=78
  unit_has ActiveState=failed
  logged levl -p err --since "$since"
}

start_again() {
  send pump1 100
  systemctl start rbmwatch
}

outlive_a_killed_trainer() {
  send pump2 500
  await pkill -KILL --parent "$(main_pid)"
  await has 'trainings_total.*failed.* 1'
  as_service retrain plant/pump2
  await has 'model_version.*pump2.* [1-9]'
  restarts 0
}

come_back_after_a_crash() {
  kill -KILL "$(main_pid)"
  send pump1 100
  await restarts 1
}

come_back_after_a_standstill() {
  kill -STOP "$(main_pid)"
  send pump1 100
  await restarts 2
  logged 'Watchdog timeout'
  await none_lost
}

back_up_and_restore() {
  systemctl is-active rbmwatch
  follow deploy.md "Backing up" | tee /root/said
  sed -i "/^\[mqtt\]/a $(grep -o 'client_id = "[^"]*"' /root/said)" "$config"
  systemctl stop rbmwatch
  send pump1 100
  follow deploy.md Restoring
  await none_lost
}

run_a_second_instance() {
  SUDO_EDITOR="sed -i s|mqtt://10.0.0.[0-9]|mqtt://watch@localhost|g" follow scaling.md "A second instance"
  await unit_has 'StatusText=.*: connected' rbmwatch@shard0
  [ "$(mosquitto_sub -u watch -P secret -C 1 -W 60 -t rbmwatch/status/shard0)" = online ]
  systemctl stop rbmwatch@shard0
  unit_has Result=success rbmwatch@shard0
}

scraped() { promtool query instant http://127.0.0.1:9090 rbmwatch_model_version | grep pump1; }

# Without the manual's ARGS, Alertmanager does not start on a machine that has no network.
keep_prometheus_to_this_machine() {
  local file flags
  while IFS='`' read -r _ file _ flags _; do
    sed -i "s|^ARGS=\"|&$flags|" "$file"
  done < <(grep '^| `/etc/default/' docs/deploy.md)
  systemctl restart prometheus prometheus-alertmanager
  await curl -fso /dev/null http://127.0.0.1:9090/-/ready
  await curl -fso /dev/null http://127.0.0.1:9093/-/ready
  [ "$(ss -Hltunp | awk '/prometheus/ { print $5 }' | sort | xargs)" = '127.0.0.1:9090 127.0.0.1:9093' ]
}

be_scraped() {
  follow deploy.md "Prometheus and Alertmanager"
  await scraped
}

start_with_nothing_compiled() {
  local began
  systemctl stop rbmwatch prometheus prometheus-alertmanager
  rm -r "$generic" /var/cache/rbmwatch
  send pump3 500
  began=$SECONDS
  systemctl start --no-block rbmwatch
  await curl -fso /dev/null http://127.0.0.1:18726/-/healthy
  echo "healthy after $((SECONDS - began)) s"
  unit_has ActiveState=activating
  await restarts 0
  echo "started after $((SECONDS - began)) s"
  await has 'model_version.*pump3.* [1-9]'
  echo "trained after $((SECONDS - began)) s"
  send pump3 60
  send pump3 40 0
  await has 'alert_firing.*pump3.* 1'
  fails has 'trainings_total.*failed.* [1-9]'
  restarts 0
}

stop() {
  systemctl stop rbmwatch
  unit_has Result=success
  journalctl -b -u 'rbmwatch*'
  fails logged Traceback
}

[ $# != 0 ] || set -- set_up_a_broker install_the_previous_release give_it_a_password learn_and_alert \
  upgrade warn_of_a_fault use_the_commands read_a_file_without_avx reload stay_down_after_status_78 \
  start_again outlive_a_killed_trainer come_back_after_a_crash come_back_after_a_standstill back_up_and_restore \
  run_a_second_instance keep_prometheus_to_this_machine be_scraped start_with_nothing_compiled stop
run "$@"
