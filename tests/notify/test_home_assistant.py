import json
import re
import signal

from hypothesis import given
from hypothesis import strategies as st
from jinja2 import Template

from rbmwatch.config.load import validated
from rbmwatch.mqtt.names import asset_topic
from rbmwatch.notify.discovery import device_id, sensors
from rbmwatch.store import Store
from tests.harness.daemon import Recording
from tests.harness.faults import dry
from tests.harness.mqtt import Mosquitto, Probe
from tests.harness.processes import until

DISCOVERY_TOPIC = re.compile(r"homeassistant/(sensor|binary_sensor|button)/[a-zA-Z0-9_-]+/config")
PUMP = "plant/Kühl pump"


def entities(last):
    """What Home Assistant would show, by its documented rules, given the last payload on each topic."""

    def value(source, key):
        payload = last.get(source[key])
        parsed = json.loads(payload) if payload and payload.startswith("{") else None
        template = Template(source.get("value_template", "{{ value }}"))
        return payload and template.render(value=payload, value_json=parsed)

    shown = {}
    for config in (json.loads(text) for topic, text in last.items() if text and DISCOVERY_TOPIC.fullmatch(topic)):
        assert len(config["availability"]) == 1 or config["availability_mode"] == "all"
        available = all(value(source, "topic") == "online" for source in config["availability"])
        state = value(config, "state_topic") if "state_topic" in config else "ready"
        shown[config["device"]["name"], config["name"]] = state if available else "unavailable"
    return shown


def config_of(probe, asset, name):
    last = {topic: payload for topic, payload in list(probe.messages) if DISCOVERY_TOPIC.fullmatch(topic)}
    configs = [json.loads(payload) for payload in last.values() if payload]
    return next((one for one in configs if (one["device"]["name"], one["name"]) == (asset, name)), None)


def attributes(probe, asset):
    config = config_of(probe, asset, "Problem")
    return json.loads((config and probe.last(config["json_attributes_topic"])) or "{}")


def seen(probe):
    return entities({topic: payload.decode(errors="replace") for topic, payload in list(probe.messages)})


@given(st.text(min_size=1, max_size=256))
def test_any_name_gives_valid_topics_and_ids_of_its_own(asset):
    messages = sensors(asset, asset_topic("rbmwatch/state", asset), validated({}))
    assert all(DISCOVERY_TOPIC.fullmatch(message.topic) and message.retain for message in messages)
    assert len({json.loads(message.payload)["unique_id"] for message in messages}) == 3
    alike = [(asset + "/", "a"), (asset + " ", "a"), (asset + "/", "b")]
    assert len({device_id(*one) for one in alike}) == 3


def test_what_each_state_looks_like():
    settings = validated({"mqtt": {"instance": "east", "prefix": "site/watch"}})
    last = {one.topic: one.payload.decode() for one in sensors("a", "site/watch/state/a", settings)}
    last |= {"site/watch/status/east": "online", f"site/watch/score/{device_id('a', 'site/watch')}": "0.5"}
    for state, problem, score in [
        ("learning", "OFF", "unavailable"),
        ("normal", "OFF", "0.5"),
        ("alerting", "ON", "0.5"),
        ("stale", "ON", "unavailable"),
        ("off", "OFF", "unavailable"),
    ]:
        assert list(entities(last | {"site/watch/state/a": state}).values()) == [problem, state, score]


def test_an_asset_is_a_device_from_opting_in_until_it_is_forgotten(start_daemon, mosquitto):
    daemon, recording = start_daemon(topics=["#"]), Recording()
    with Probe(mosquitto.port, "#") as probe:
        probe.publish(PUMP, *recording.take(450))
        daemon.wait_for("model_version", 1, asset=PUMP)
        probe.publish(PUMP, *recording.take(60), *dry(recording.take(40)))
        until(lambda: probe.last(f"rbmwatch/state/{PUMP}") == "alerting", "the alert")
        assert not seen(probe)
        daemon.config.write_text("alerts.home_assistant = true")
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: seen(probe).get((PUMP, "Score")) not in (None, "unavailable"), "the score")
        assert float(seen(probe)[PUMP, "Score"]) > 1
        shown = attributes(probe, PUMP)
        assert shown["sensor"] in shown["summary"] and shown["alert"] in [alert["id"] for alert in probe.alerts()]
        assert len(seen(probe)) == 3  # and no buttons
        assert daemon.metric("assets") == 1  # it does not take its own announcements for readings

        with Probe(mosquitto.port, "#") as late:
            until(lambda: seen(late).get((PUMP, "Problem")) == "ON", "a late subscriber to find the device")
        daemon.kill()
        until(lambda: set(seen(probe).values()) == {"unavailable"}, "the will")
        daemon.start()
        until(lambda: seen(probe)[PUMP, "State"] == "alerting", "the device to come back")
        assert daemon.stop() == 0
        daemon.cli("forget", PUMP)
        daemon.start()
        until(lambda: not seen(probe), "the device to go")
        until(lambda: not any(probe.last(topic) for topic, _ in list(probe.messages) if "/attributes/" in topic))


def test_buttons_act_on_the_alert_that_was_shown_and_only_while_they_are_turned_on(start_daemon, mosquitto):
    off = 'alerts.home_assistant = true\nassets."*".limits.x.max = 5\n'
    daemon = start_daemon(f"{off}alerts.home_assistant_buttons = true", topics=["#"])

    def press(*buttons):
        home.publish(buttons[0]["command_topic"], *(button["payload_press"] for button in buttons))

    def deeds():
        with Store(daemon.state) as store:
            return sorted((one.asset, act.name, act.origin) for one in store.alerts() for act in one.actions)

    with Probe(mosquitto.port, "#") as home:
        for asset, x in (("a", 9), ("b", 9), ("c", 9), ("well", 1)):
            home.publish(asset, {"x": x, "y": 1})
        until(lambda: [seen(home).get((asset, "Acknowledge")) for asset in "abc"] == ["ready"] * 3, "the buttons")
        until(lambda: attributes(home, "well"))
        assert (attributes(home, "well")["summary"], seen(home)["well", "Acknowledge"]) == (None, "unavailable")
        home.publish("rbmwatch/press", "accept c", "forget c", "", b"\xff")
        late = config_of(home, "b", "Confirm as fault")
        press(config_of(home, "a", "Acknowledge"), config_of(home, "b", "Accept as normal"), late)
        press(config_of(home, "a", "Silence for a day"))
        done = [("a", "ack", "Home Assistant"), ("a", "silence", "Home Assistant"), ("b", "accept", "Home Assistant")]
        until(lambda: deeds() == done and attributes(home, "a")["acknowledged"], "the presses")
        until(lambda: seen(home)["b", "Acknowledge"] == "unavailable")

        for entity in [json.loads(text) for topic, text in list(home.messages) if DISCOVERY_TOPIC.fullmatch(topic)]:
            for attribute, value in (("state", "1"), ("acknowledged", "true")):  # as statestream repeats them
                home.publish(f"hass/{entity['default_entity_id'].replace('.', '/')}/{attribute}", value)
        kept = config_of(home, "c", "Accept as normal")
        home.publish("last", {"x": 1, "y": 1})
        until(lambda: ("last", "State") in seen(home))
        assert daemon.metric("assets") == 5

        assert daemon.stop() == 0
        daemon.config.write_text(off)
        press(kept)
        daemon.start()
        until(lambda: len(seen(home)) == 15, "the buttons to go")
        press(kept)
        home.publish("very/last", {"x": 1, "y": 1})
        until(lambda: ("very/last", "State") in seen(home))
        assert deeds() == done


def test_a_restarted_home_assistant_is_told_again_and_its_statestream_is_not_watched(start_daemon, tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\nretain_available false") as broker, Probe(broker.port) as plant:
        daemon = start_daemon("alerts.home_assistant = true", broker=broker.url, topics=["plant/#", "hass/#"])
        plant.publish(PUMP, {"x": 1, "y": 1})
        until(lambda: plant.last(f"rbmwatch/state/{PUMP}"))
        with Probe(broker.port, "#") as home:
            home.publish("homeassistant/status", "online")
            until(lambda: seen(home).get((PUMP, "State")) == "learning", "the device")
            configs = [json.loads(text) for topic, text in home.messages if DISCOVERY_TOPIC.fullmatch(topic)]
            own = {config["default_entity_id"] for config in configs}
            earlier = {"binary_sensor.plant_kuhl_pump_problem", "sensor.plant_kuhl_pump_score_2"}
            for entity in (*own, *earlier, "binary_sensor.boiler_problem"):
                home.publish(f"hass/{entity.replace('.', '/')}/state", "1")
        daemon.wait_for("messages_received_total", 7)
        assert daemon.metric("assets") == 2
        assert daemon.metric("readings_total", asset="ha/binary_sensor/boiler_problem") is not None
