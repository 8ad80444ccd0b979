import json
import re
import subprocess
import urllib.request

from tests.harness.processes import program, until
from tests.harness.prometheus import DEPLOY, Alertmanager, shipped
from tests.harness.receiver import Receiver

RULES = [rule for group in shipped("prometheus/rbmwatch.rules.yml")["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"] for rule in RULES if "alert" in rule}


def paged(receiver):
    return [alert for message in receiver.taken() for alert in message["alerts"]]


def test_the_configuration_is_valid_and_the_rules_pass_their_tests():
    for command in (["check", "config", "prometheus.yml"], ["test", "rules", "rbmwatch.rules.test.yml"]):
        subprocess.run([program("promtool"), *command], cwd=DEPLOY / "prometheus", check=True)


def test_each_rule_is_tested_firing_and_quiet_and_has_a_runbook_entry():
    checks = [
        check for test in shipped("prometheus/rbmwatch.rules.test.yml")["tests"] for check in test["alert_rule_test"]
    ]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == ALERTS
    assert {check["alertname"] for check in checks if "exp_alerts" not in check} == ALERTS
    assert set(re.findall(r"^### (\w+)$", (DEPLOY.parent / "docs/runbook.md").read_text(), re.MULTILINE)) == ALERTS


def test_the_rules_use_metrics_that_the_daemon_has(plant):
    used = {name for rule in RULES for name in re.findall(r"\b(?:rbmwatch|process)_\w+", rule["expr"])}
    missing = used - set(plant.prometheus.api("label/__name__/values"))
    assert missing == {"rbmwatch_alert_broker_connected"}  # this daemon has one broker


def test_a_fault_pages_with_the_blamed_sensor_and_a_first_day_alert_does_not(plant):
    (page, *_) = until(lambda: paged(plant.receiver), "the page")
    assert (page["labels"]["alertname"], page["labels"]["severity"]) == ("RbmwatchAnomaly", "warning")
    assert page["annotations"]["summary"] == f"{plant.mature} is not behaving as usual; look at flow first"
    # It opened and closed before Prometheus had even started.
    (short,) = until(lambda: [one for one in plant.alertmanager.alerts() if one["labels"]["asset"] == plant.young])
    assert (short["labels"]["severity"], short["receivers"]) == ("info", [{"name": "nobody"}])
    assert {alert["labels"]["asset"] for alert in paged(plant.receiver)} == {plant.mature}


def test_an_outage_is_one_page_and_hides_no_other_instance(tmp_path):
    heard = [
        ("BrokerLost", "cut-off", ""),
        ("Limit", "", "freezer"),
        ("NoData", "deaf", ""),
        ("Down", "dead", ""),
        ("AssetStale", "", "pump"),
    ]
    held = [("NoData", "cut-off", "")]
    assert {f"Rbmwatch{name}" for name, *_ in heard + held} <= ALERTS

    def key(alert):
        labels = alert["labels"]
        return labels["alertname"].removeprefix("Rbmwatch"), labels.get("instance", ""), labels.get("asset", "")

    alerts = [{"labels": {"alertname": f"Rbmwatch{n}", "instance": i, "asset": a}} for n, i, a in heard + held]
    with Receiver() as receiver, Alertmanager(tmp_path, receiver.url) as manager:
        request = urllib.request.Request(
            f"{manager.url}/api/v2/alerts", json.dumps(alerts).encode(), {"Content-Type": "application/json"}
        )
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        until(lambda: set(map(key, paged(receiver))) >= set(heard), "the pages")
        assert {key(alert) for alert in manager.alerts() if alert["status"]["inhibitedBy"]} == set(held)
