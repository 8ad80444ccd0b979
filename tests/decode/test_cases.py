"""The cases of payloads.jsonl: model-written messages in each vendor's shape, with the right reading of each."""

from datetime import datetime

import pytest

from rbmwatch.events import Samples
from tests.decode.reading import CASES, NOW, decoder, lives, payload_of, rows, settled

# A case calls a bare number "value" until its topic names it.
BARE = {
    "z2m-attribute-output": ("zigbee2mqtt/cellar_climate", "temperature"),
    "tasmota-power-scalar": ("tasmota/sump_pump", "POWER"),
    "shelly1-power": ("shellies/shellyplug-s-0A1B2C", "relay/0/power"),
    "esphome-scalar": ("heatpump-node", "return_temperature"),
    "ha-statestream-number": ("ha/sensor/garage_temperature", "garage_temperature"),
    "homie-float": ("homie/ahu-3", "supply/temperature"),
    "rtl433-per-key": ("rtl_433/shedpi/Nexus-TH/2/173", "temperature_C"),
    "victron-value": ("victron/00aa11bb22cc", "battery/512/Dc/0/Voltage"),
    "victron-min-max": ("victron/00aa11bb22cc", "vebus/276/Ac/ActiveIn/CurrentLimit"),
    "bare-decimal-comma": ("scada/kiln", "temp"),
    "collectd-time-value": ("collectd/gw2/sensors-coretemp", "temperature-temp1"),
}
# The component is in the topic here and in the payload of a notification; both must give one name.
PREFIX = {"shelly2-status": "switch:0."}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case, reader = CASES[name], decoder()
    for earlier in case.get("after", ()):
        reader.decode(CASES[earlier]["topic"], payload_of(CASES[earlier]), NOW)
    decoded = settled(reader, case["topic"], payload_of(case))

    got = [
        (asset, time, present, samples.historical)
        for (asset, time, values), samples in zip(
            rows(decoded), (one for one in decoded if isinstance(one, Samples)), strict=True
        )
        if (present := {sensor: value for sensor, value in values.items() if value is not None})
    ]
    wanted = [reading for reading in case.get("readings", [case]) if reading["sensors"]]
    wanted.sort(key=lambda reading: reading["time"])
    left_out = case.get("diagnostic", []) + case.get("sentinels", [])
    assert len(got) == len(wanted)
    for (asset, time, values, historical), reading in zip(got, wanted, strict=True):
        sensors = {PREFIX.get(name, "") + k: v for k, v in reading["sensors"].items() if k not in left_out}
        if name in BARE:
            assert asset == BARE[name][0]
            sensors = {BARE[name][1]: sensors["value"]}
        assert values == pytest.approx(sensors, rel=1e-12)
        assert time == (reading["time"] and datetime.fromisoformat(reading["time"]).timestamp())
        assert asset.endswith(reading.get("device", ""))
        assert historical == reading.get("historical", False)
    if "liveness" in case:
        assert {online for _, online in lives(decoded)} == {case["liveness"] == "online"}
    elif "BIRTH" not in case["topic"]:
        assert not lives(decoded)
