"""What differs between vendors, as data. The first row that fits a message reads it; users' rows come before these."""

from typing import Any

from rbmwatch.decode.scalars import Skip

_Z2M = "#/zigbee2mqtt*"
_Z2M_FIELDS = {
    "ignore": "battery battery_low battery_state battery_voltage voltage_battery update update_available update-* "
    "device device-* device_temperature elapsed power_outage_* power_on_behavior* child_lock led_* indicator_* "
    "backlight_* *_calibration *_precision *sensitivity *_timeout countdown* action action_* color color-* "
    "color_options color_temp_startup level_config schedule* trigger_count",
    "ignore_above": {"voltage": 1000},  # a battery's, in millivolts
}
_TASMOTA_FIELDS = {
    "prefix": "tasmota",
    "ignore": "Yesterday TotalStartTime *Unit ESP32*.Temperature Device Endpoint Battery* LastSeen* Meter_number",
}
_TASMOTA_SWITCHES = {"prefix": "tasmota", "keep": "POWER POWER? POWER?? Dimmer Dimmer? FanSpeed"}
_SHELLY_PARTS = "switch:*|cover:*|light:*|rgb*:*|cct:*|input:*|em*:*|pm1:*|temperature:*|humidity:*|illuminance:*"
_SHELLY_PARTS += "|voltmeter:*|smoke:*|flood:*|thermostat:*|number:*|boolean:*|bthome*:*|devicepower:*|script:*"
_SHELLY_FIELDS = {
    "ignore": "source by_minute minute_ts tF timer_* move_* transition pos_control errors flags events *_updated_ts "
    "sys wifi eth cloud mqtt ble ws knx matter zigbee *_ui devicepower:* script:* bthomedevice:*"
}
_ENTITIES = "binary_sensor|switch|number|select|text_sensor|input_number|input_boolean"
# A plant has fans and valves too, so these count as ESPHome's only under a name that looks like a node's.
_ACTUATORS, _NODE = "fan|cover|valve|lock|light|climate", "{asset...:esp*|*-*|*_*}"
_ENTITY_FIELDS = {
    "bare": True,
    "ignore": "*wifi* *wi-fi* *uptime* *rssi* *linkquality *signal_strength *heap* *loop_time *esphome_version *ssid "
    "*ip_address *mac_address *_battery",
    "dead": {"*temp*": [-127]},
}
_HOME_ASSISTANT = "#/homeassistant*|home-assistant*|home_assistant*|ha|hass|hassio|*statestream"
_HEX12, _HEX16 = "?" * 12, "?" * 16
_CHIRPSTACK = "#/application/+/device"
_LORAWAN_FIELDS = {
    "ignore": "bat batv bat_v bat_mv bat_status batt battery battery_level battery_voltage batterylevel batteryvoltage "
    "battery_percent* vdd snr fcnt f_cnt fport f_port *firmware* *_version sensor_model bytes raw",
    "dead": {"*temp*": [327.67, -327.67, -327.68, 3276.7, -3276.8, 6553.5, 655.35, -127], "*hum*": [3276.7, 6553.5]},
}
_RTL_433_FIELDS = {
    "ignore": "time model type subtype channel protocol mic mod freq freq1 freq2 snr noise battery* newbattery "
    "message_type msg_type sequence_num flags test button transmit data raw* code* firmware exception rid sid"
}
_RTL_433_EVENTS = {"device": "type model subtype channel id", **_RTL_433_FIELDS}


def _row(name: str, topics: str = "#", /, **rest: Any) -> dict[str, Any]:
    lists = ("when", "envelope", "time", "device", "label", "keep", "ignore")
    return {"name": name, "topics": topics.split()} | {k: v.split() if k in lists else v for k, v in rest.items()}


def _tasmota(prefix: str, last: str) -> str:
    """Under the default full topic, and with the device first."""
    return f"#/{prefix}/{{asset...}}/{last} {{asset...}}/{prefix}/{last}"


FAMILIES = (
    _row("Homie", "{asset:homie}/5/{asset}/$state {asset...}/$state|$online", kind="liveness"),
    _row("MQTT", "#/$*/#", kind="metadata"),
    _row("MQTT", "#/set|get|SET #/cmd|cmnd|command|commands/#", kind="command"),
    _row("MQTT", "#/log|logs|logging|debug", kind="log"),
    _row("MQTT", "#/config", kind="metadata"),
    _row("Zigbee2MQTT", f"{_Z2M}/bridge/#", kind="metadata"),
    _row("Zigbee2MQTT", f"{_Z2M}/#/set|get/#", kind="command"),
    _row("Zigbee2MQTT", f"{_Z2M}/#/availability", kind="liveness"),
    _row("Zigbee2MQTT", f"{_Z2M}/#", **_Z2M_FIELDS),
    _row("Tasmota", _tasmota("tele", "LWT"), kind="liveness", prefix="tasmota"),
    _row("Tasmota", _tasmota("tele", "SENSOR|RESULT"), when="ZbReceived", envelope="ZbReceived.*", **_TASMOTA_FIELDS),
    _row("Tasmota", _tasmota("tele", "SENSOR"), **_TASMOTA_FIELDS),
    _row("Tasmota", _tasmota("stat", "STATUS8|STATUS10"), envelope="StatusSNS", **_TASMOTA_FIELDS),
    _row("Tasmota", _tasmota("stat", "STATUS11"), envelope="StatusSTS", **_TASMOTA_SWITCHES),
    _row("Tasmota", _tasmota("tele|stat", "STATE|RESULT"), **_TASMOTA_SWITCHES),
    _row("Tasmota", _tasmota("stat", "{sensor:POWER|POWER?|POWER??}"), bare=True, prefix="tasmota"),
    _row(
        "Tasmota",
        _tasmota("tele|stat", "INFO?|STATUS|STATUS?|STATUS??|UPTIME|HASS_STATE|MARGINS|LOGGING|UPGRADE|BUTTON?")
        + " tasmota/discovery/#",
        kind="metadata",
    ),
    _row("Shelly", "shellies/announce shellies/+/announce|info|ext_temperatures*|ext_humidities", kind="metadata"),
    _row("Shelly", "shellies/+/input_event|longpush/#", kind="event"),
    _row("Shelly", "#/rpc", when="src id method|result|error", kind="command"),
    _row("Shelly", "{asset...}/events/rpc", when="method params", envelope="params", **_SHELLY_FIELDS),
    _row("Shelly", f"{{asset...}}/status/{{sensor:{_SHELLY_PARTS}}}", **_SHELLY_FIELDS),
    _row("Shelly", "shelly*/status/+ shelly*/announce", kind="metadata"),
    _row("Shelly", "#/status/sys|wifi|eth|cloud|mqtt|ws", when="ram_free|sta_ip|ip|connected", kind="metadata"),
    _row("Shelly", "{asset...}/status", when="sys mqtt", **_SHELLY_FIELDS),
    _row("MQTT", "#/LWT|lwt|online", bare=True, kind="liveness"),
    _row(
        "Shelly",
        "{asset:shellies}/{asset}/{sensor...}",
        ignore="temperature_f ext_temperature_f/* temperature_status battery charger error act_reasons unit "
        "overpower_value has_timer timer_* source",
        dead={"ext_temperature/*": [999], "ext_humidity/*": [999]},
    ),
    _row(
        "Home Assistant",
        f"{_HOME_ASSISTANT}/{{asset:sensor|{_ENTITIES}|fan|cover|valve|lock|light}}/{{asset,sensor}}/state",
        prefix="ha",
        **_ENTITY_FIELDS,
    ),
    _row(
        "Home Assistant",
        f"{_HOME_ASSISTANT}/{{asset:climate|water_heater|weather}}/{{asset}}/"
        "{sensor:*temperature|*humidity|pressure|wind_speed}",
        prefix="ha",
        bare=True,
    ),
    _row(
        "Home Assistant",
        f"{_HOME_ASSISTANT}/sensor|{_ENTITIES}|{_ACTUATORS}|water_heater|weather|automation|script|scene|sun"
        "|person|zone|device_tracker|media_player|update|button|event|input_*/+/+ "
        "#/last_updated|last_changed|last_reported|friendly_name|unit_of_measurement|device_class|state_class"
        "|supported_features|attribution|restored",
        bare=True,
        kind="metadata",
    ),
    _row("Home Assistant", when="event_type event_data", kind="event"),
    _row("ESPHome", "esphome/discover|ping/#", kind="metadata"),
    _row(
        "ESPHome",
        f"{{asset...}}/sensor/{{sensor}}/state {{asset...}}/{{sensor:{_ENTITIES}}}/{{sensor}}/state "
        f"{_NODE}/{{sensor:{_ACTUATORS}}}/{{sensor}}/state {_NODE}/{_ACTUATORS}/{{sensor}}/{{sensor}}/state",
        **_ENTITY_FIELDS,
    ),
    _row("ESPHome", f"{_NODE}/{{sensor:light}}/{{sensor}}/state", when="state", keep="state brightness"),
    _row(
        "Homie",
        "{asset:homie}/5/{asset}/{sensor}/{sensor} {asset:homie}/{asset}/{sensor}/{sensor}",
        bare=True,
        dead={"*temp*": [-127]},
    ),
    _row(
        "The Things Network",
        when="end_device_ids uplink_message",
        prefix="ttn",
        label="end_device_ids.application_ids.application_id end_device_ids.device_id",
        envelope="uplink_message.decoded_payload",
        time="received_at uplink_message.received_at",
        **_LORAWAN_FIELDS,
    ),
    _row("The Things Network", "v3/+/devices/+/down/#", kind="command"),
    _row("The Things Network", when="end_device_ids", kind="event"),
    _row(
        "ChirpStack", f"{_CHIRPSTACK}/{_HEX16}/event/join|ack|txack|status|log|error|location|integration", kind="event"
    ),
    _row("ChirpStack", f"#/gateway/{_HEX16}/event|state/+", kind="metadata"),
    _row(
        "ChirpStack",
        f"{_CHIRPSTACK}/{{asset}}/event/up {_CHIRPSTACK}/{{asset}}/rx",
        when="deviceInfo|devEUI|object|objectJSON",
        prefix="chirpstack",
        label="deviceInfo.applicationName deviceInfo.deviceName applicationName deviceName",
        envelope="object objectJSON",
        time="time publishedAt rxInfo.0.time rxInfo.0.nsTime",
        **_LORAWAN_FIELDS,
    ),
    _row("ThingsBoard", "v1/gateway/telemetry", prefix="thingsboard", envelope="*"),
    _row("ThingsBoard", "v1/gateway/rpc v1/devices/me/rpc/#", kind="command"),
    _row(
        "ThingsBoard",
        "v1/gateway/attributes|connect|disconnect|claim/# v1/devices/me/attributes|claim/#",
        kind="metadata",
    ),
    _row(
        "rtl_433",
        "{asset:rtl_433*}/{asset}/events {asset:rtl_433*}/events #/rtl_433*/#/events",
        when="model",
        **_RTL_433_EVENTS,
    ),
    _row("rtl_433", "#/rtl*433*|RTL*433*/#", when="time model", **_RTL_433_EVENTS),
    _row("rtl_433", when="time model id|rid|sid mic|battery_ok|rid", **_RTL_433_EVENTS),
    _row("rtl_433", "#/rtl_433*/#/states|events", kind="metadata"),
    _row(
        "rtl_433",
        "{asset:rtl_433*}/{asset}/devices/{asset...}/{sensor} {asset:rtl_433*}/devices/{asset...}/{sensor} "
        "#/rtl_433*/#",
        bare=True,
        **_RTL_433_FIELDS,
    ),
    _row("Victron", f"#/R|W/{_HEX12}/+/?|??|???|????/+/# #/R/{_HEX12}/keepalive", kind="command"),
    _row(
        "Victron",
        f"#/N/{_HEX12}/heartbeat|keepalive|full_publish_completed "
        f"#/N/{_HEX12}/settings|platform|logger|modbus*|fronius|adc|ble|digitalinputs|vecan|hub4|modem/#",
        kind="metadata",
    ),
    _row(
        "Victron",
        f"#/N/{{asset:{_HEX12}}}/{{sensor}}/{{sensor:?|??|???|????}}/{{sensor...}}",
        prefix="victron",
        ignore="value Mgmt/* History/* Settings/* Devices/* Interfaces/* Debug/* Link/* Capabilities/* Product* "
        "Firmware* Hardware* *Instance CustomName Connected UpdateIndex Position NrOf* NumberOf* *Type *IsAdjustable",
    ),
    _row("Neuron", "#/neuron/+/heartbeat|state #/neuron/+/read|write/#", kind="metadata"),
    _row(
        "Neuron",
        when="node|node_name group|group_name values|tags",
        device="node node_name",
        envelope="values tags",
        failed="errors",
    ),
    _row("Domoticz", when="idx nvalue|svalue", device="idx", ignore="unit Battery *Type Color LevelOffHidden"),
    _row("Meshtastic", when="from to sender payload", device="from", envelope="payload", ignore="hardware role"),
    _row("ifm", when="code cid data", envelope="data.payload data", ignore="/timer* pdin pdout code"),
    _row("Z-Wave JS", "#/status", when="value status nodeId", kind="liveness"),
    _row("ebusd", "ebusd/global|scan*/#", kind="metadata"),
    _row("Zigbee2MQTT", when="linkquality", **_Z2M_FIELDS),
    _row("plain"),
)

# These hold under every family. They are few and exact, since a plant's sensor may be called almost anything.
EVERYWHERE = {
    Skip.IDENTIFIER: "id *_id *-id uuid guid mac mac_address serial serialnumber serial_number serial_no imei imsi "
    "iccid deveui dev_eui deviceid sensorid nodeid messageid msgid clientid ssid bssid seq seqno seq_no "
    "sequence_number sequencenumber idx hwid sn serialno slaveid unitid chipid *[0-9]id "
    "addr slave_addr* device_addr* modbus_addr*",
    Skip.DIAGNOSTIC: "rssi *_rssi linkquality link_quality lqi wifi_signal free_heap freeheap firmware "
    "firmware_version fw_version",
    Skip.TIME: "*timestamp last_seen lastseen last_update last_updated",
}
DEAD_EVERYWHERE = {"*ds18*": (-127.0,)}
CEILINGS_EVERYWHERE = {"time": 1e9, "ts": 1e9}  # above which they are epochs, not durations or temperatures
