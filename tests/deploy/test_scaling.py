import json
from contextlib import ExitStack

from tests.harness.daemon import Daemon, Recording
from tests.harness.faults import dry
from tests.harness.mqtt import Probe
from tests.harness.nats import cluster
from tests.harness.processes import Server, fetch, free_port, program, until

ASSETS = [f"pump{number}" for number in range(4)]


def counts(daemon, metric="readings_total"):
    lines = fetch(f"{daemon.url}/metrics")[1].splitlines()
    return {line.split('"')[1]: float(line.split()[-1]) for line in lines if line.startswith(f"rbmwatch_{metric}{{")}


def test_two_instances_share_a_nats_cluster_and_outlive_a_node(tmp_path):
    recording = Recording()
    with ExitStack() as stack:
        nodes = stack.enter_context(cluster(tmp_path))
        probe, daemons = stack.enter_context(Probe(nodes[2].port)), []
        for shard, name in enumerate(("shard0", "shard1")):
            others = [node.url for node in nodes if node is not nodes[shard]]
            config = f'[mqtt]\ninstance = "{name}"\nfallbacks = {json.dumps(others)}\n[training]\nmin_readings = 150'
            daemon = Daemon(tmp_path / name, nodes[shard].url, config, topics=[f"shard/{shard}/{{asset}}/data"])
            stack.callback(lambda daemon=daemon: print(daemon.log))
            daemons.append(stack.enter_context(daemon))
            until(lambda name=name: probe.last(f"rbmwatch/status/{name}") == "online", f"{name} to be online")
            assert "with MQTT 3.1.1" in daemon.log

        def both(metric="readings_total"):
            return counts(daemons[0], metric) | counts(daemons[1], metric)

        def send(readings):
            for asset in ASSETS:
                probe.publish(f"plant/{asset}/data", *readings)

        send(recording.take(160))
        until(lambda: both() == dict.fromkeys(ASSETS, 160), "every reading")
        owned = [set(counts(daemon)) for daemon in daemons]
        assert all(owned) and not owned[0] & owned[1]
        until(lambda: len(both("model_version")) == len(ASSETS), "every model")

        # The probe may be cut off too, and with a node down NATS may refuse it a new subscription at QoS 1.
        probe.client.on_connect = lambda client, *_: client.subscribe("rbmwatch/#", 0)
        nodes[0].kill()  # the first instance's own
        send(recording.take(10) + dry(recording.take(30)))
        until(lambda: both() == dict.fromkeys(ASSETS, 200), "what was sent during the elections")
        until(lambda: {alert["asset"] for alert in probe.alerts()} == set(ASSETS), "an alert for each asset")
        assert [set(counts(daemon)) for daemon in daemons] == owned
        assert len({row["time"] for row in daemons[0].export(min(owned[0]))}) == 200
        until(lambda: probe.last("rbmwatch/status/shard0") == "online", "the instance to be online")


def test_nats_may_hang_up_on_a_name_or_deny_a_subscription(tmp_path):
    port, file = free_port(), tmp_path / "nats.conf"
    file.write_text(f"""
        server_name: alone
        listen: "127.0.0.1:{free_port()}"
        mqtt {{ listen: "127.0.0.1:{port}" }}
        jetstream {{ store_dir: "{tmp_path}" }}
        authorization {{ users: [{{ user: all, password: x, permissions: {{ subscribe: {{ deny: "vault.*" }} }} }}] }}
        no_auth_user: all
    """)
    config = 'decode.groups."hall 2.1" = ["room/+"]\nassets."*".limits."room/temperature".max = 8'
    daemon = Daemon(tmp_path / "daemon", f"mqtt://127.0.0.1:{port}", config, topics=["room/+", "vault/+"])
    state = "rbmwatch/state/hall%202%2E1"
    nats = Server([program("nats-server"), "-c", file], port, tmp_path / "nats.log")
    with nats, daemon, Probe(port) as probe:
        # A cluster that is electing denies subscriptions in the same way, and grants them later.
        until(lambda: nats.log.count("Subscription Violation") > 1, "the daemon to ask again")
        assert daemon.log.count("connected to") == 1
        probe.publish("room/temperature", "12")
        until(lambda: probe.last(state) == "alerting" and probe.alerts(asset="hall 2.1"), "the escaped topics")
        connections = daemon.log.count("connected to")
        daemon.cli("forget", "hall 2.1")
        until(lambda: probe.last(state) == "", "the state to be cleared")
        assert daemon.metric("mqtt_problem", reason="subscription") == 1
        assert daemon.log.count("connected to") == connections


def test_an_asset_moves_with_its_model_history_and_open_alert(start_daemon, probe, tmp_path):
    old, new = (start_daemon(f'[mqtt]\ninstance = "{name}"', name, topics=[f"{name}/{{asset}}"]) for name in "ab")
    recording, parcel = Recording(), tmp_path / "pump.parcel"
    probe.publish("a/pump", *recording.take(450))
    old.wait_for("model_version", 1, asset="pump")
    probe.publish("a/pump", *recording.take(60), *dry(recording.take(40)))
    (alert,) = until(probe.alerts, "the alert")
    # The broker turns to the new instance first, so it has begun the asset afresh by the time the parcel comes.
    probe.publish("b/pump", *dry(recording.take(5)))
    new.wait_for("readings_total", 5, asset="pump")
    old.cli("pack", "pump", parcel)
    old.cli("forget", "pump")
    new.cli("unpack", parcel)
    assert old.metric("readings_total", asset="pump") is None
    assert new.metric("model_version", asset="pump") == new.metric("alert_firing", asset="pump") == 1
    until(lambda: probe.last("rbmwatch/state/pump") == "alerting", "the state to be announced again")

    probe.publish("b/pump", *recording.take(100))
    until(lambda: new.metric("alert_firing", asset="pump") == 0, "the alert to close")
    new.wait_for("readings_total", 655, asset="pump")
    assert [one["id"] for one in new.json("alerts")["alerts"]] == [alert["id"]]
    assert len({row["time"] for row in new.export("pump")}) == 655


def test_a_shared_filter_works_and_round_robin_splits_an_asset(start_daemon, probe):
    recording, topics = Recording(), ["$share/watchers/plant/{asset}"]
    one = start_daemon('[mqtt]\ninstance = "one"', "one", topics=topics)
    probe.publish("plant/pump", *recording.take(20))
    one.wait_for("readings_total", 20, asset="pump")
    two = start_daemon('[mqtt]\ninstance = "two"', "two", topics=topics)
    probe.publish("plant/pump", *recording.take(20))
    until(lambda: [counts(one), counts(two)] == [{"pump": 30}, {"pump": 10}], "Mosquitto to deal the readings out")
