"""The keys that JSON from any vendor uses to say what a value is, when it was taken and how good it is."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from rbmwatch.decode.scalars import is_text, label
from rbmwatch.text import words
from rbmwatch.values import is_bad_quality, is_bad_status, is_called_bad, number

Object = dict[str, Any]
Roles = dict[str, list[str]]
# A quality among other fields: its key, the field that it is named after (none for all), and the test for bad.
_Verdict = tuple[str, str, Callable[[object], bool]]
_LONGEST_REMEMBERED = 1000  # characters, in all the keys of an object

# What a key is for, whatever its case. Earlier words win over later ones.
_VOCABULARY = {
    "time": "sourcetimestamp timestamp time datetime date_time @timestamp _time timestamp_ms time_ms time_stamp epoch "
    "unixtime unix_time event_time measured_at observed_at recorded_at created_at last_seen date servertimestamp "
    "lastseen ts _timestamp _ts",
    "maybe time": "t tst dt tm",  # or a temperature, or a difference of two
    "value": "value v val",
    "quality": "quality qualitycode quality_code opcquality qual q qc",
    "status": "statuscode status_code status",
    "name": "tag tagname tag_name name displayname metric sensor key n nodeid variable variablename tagid tag_id "
    "pointname datapoint parameter",
    "id": "id",
    "device": "device_id deviceid device_name devicename device asset_id assetid asset machine_id machineid machine "
    "applicationuri endpointurl server_name slave_name sensor_id sensorid",
    "about": "unit units u uom min max type datatype uatype alias description sourcepicoseconds serverpicoseconds lc",
    "error": "error",
    "failure": "err errcode error_code errorcode",
    "success": "success",
}
_ROLES = {word: (role, rank) for role, words in _VOCABULARY.items() for rank, word in enumerate(words.split())}


def _is_false(raw: object) -> bool:
    return raw is False


def _is_no(raw: object) -> bool:
    return number(raw) == 0


def _is_failure(raw: object) -> bool:
    return is_called_bad(raw) or abs(number(raw) or 0) > 0


BAD_BESIDE = {"quality": is_bad_quality, "status": is_bad_status, "error": is_called_bad}
BAD_BESIDE |= {"failure": _is_failure, "success": _is_no}
# Keys over a list of records that add nothing to the names inside.
WRAPPERS = re.compile("values|readings|data|metrics|samples|records|messages|(data)?items|measurements|rows|tags", re.I)
# The rest are matched against the end of a key's words.
_ID = "id|idx|uid|uuid|eui|imei|mac|sn|serial|addr|address|name|device|dev|node|slave|server|unit|channel|ch|host|from"
_ID += "|hostname|sender|src"
# On its own, each of these may also be a sensor or a switch.
_THING = "station|meter|sensor|probe|machine|pump|motor|fan|inverter|plc|source|room|location|site|zone"
DEVICE = re.compile(rf"(({_ID}|{_THING}) ?)?({_ID})|({_ID}|{_THING}) ?(no|nr|num|number)")
MACHINE = re.compile(rf"(?!unit$)({DEVICE.pattern}|{_THING})")  # Beside a value, a unit is one of measure.
_ENTRY = re.compile(
    r"(.* )?(name|tag|var|variable|label|key|path|point|param|parameter|signal|item|property|measurement|quantity"
    r"|reg|register|obis|addr|address|channel|ch|port|index|idx|phase|description|alias)( ?id)?"
)
TAG = re.compile("(reg|register|obis|oid|tag|var|variable|param|parameter|label|property)( ?(id|no|name|alias))?")
_VERDICT = re.compile(
    r"(?i)(?=.*(?:quality|code|valid|good))(.{0,64}?)[._ ]?"
    r"(?:(?P<quality>(?:opc|data|tag|value)?_?quality_?(?:code|string|flag)?)"
    r"|(?P<status>status_?code)|(?:is_?)?(?:(?P<valid>valid)|(?P<good>good)))"
)
# Here a number may be a measurement: of air quality, or of good parts.
_BAD_AMONG = {"quality": is_called_bad, "status": is_bad_status, "valid": _is_no, "good": _is_false}
STATE = re.compile(
    r"(.* )?(mode|state|status|step|stage|cycle|direction|dir|action|event|alarm|error|result|health|quality"
    r"|message|msg|comment|note|seq|sequence|packet|time|date)( (id|name|no|code|text))?"
)
_DATA_VALUE = frozenset(("Value", "Body", "StatusCode", "SourceTimestamp"))


def role_of(key: str) -> str:
    return _ROLES.get(key.lower(), ("", 0))[0]


def roles_in(body: Object) -> Roles:
    """
    >>> roles_in({"Value": 4, "time": 0, "SourceTimestamp": 0, "flow": 1})
    {'time': ['SourceTimestamp', 'time'], 'value': ['Value']}
    """
    roles = _meaning_of(body)[0].copy()
    if "name" in roles and "value" not in roles and not isinstance(body.get("data", {}), (dict, list)):
        roles["value"] = ["data"]
    return roles


def roles_in_entry(body: Object) -> Roles:
    """In a list of values, a sensor's id names the value and not a device."""
    roles = roles_in(body)
    if "value" in roles and roles.get("device", [""])[-1].lower().startswith("sensor"):
        roles["name"] = roles.get("name", []) + roles["device"][-1:]
        roles["device"] = roles["device"][:-1]
    return roles


def is_data_value(body: Object) -> bool:
    """Whether this is a wrapper around one value, such as OPC UA's, where it may be absent."""
    if body.keys() == {"code", "data"}:  # a value with an HTTP status
        return not isinstance(body["data"], (dict, list))
    return not _DATA_VALUE.isdisjoint(body) and all(key == "Body" or role_of(key) for key in body)


def repeats(name: str, level: str) -> bool:
    """Whether a name in a payload only says again what the topic's last level says.

    >>> repeats("Line2.Supply Temp", "supply_temp"), repeats("temp", "p")
    (True, False)
    """
    ending = words(level.lower()).split()
    return words(name.lower()).split()[-len(ending) :] == ending


def name_in(body: Object, roles: Roles) -> str:
    return next(filter(None, (label(body[key]) for key in roles.get("name") or roles.get("id", []))), "")


@lru_cache(maxsize=4096)
def says(pattern: re.Pattern[str], path: str) -> bool:
    """
    >>> [says(DEVICE, path) for path in ("slaveId", "meta.node", "batch_id", "flow")]
    [True, True, False, False]
    """
    return bool(pattern.fullmatch(words(path.rpartition(".")[2][:64])))


def verdicts_in(body: Object) -> list[_Verdict]:
    return _meaning_of(body)[1]


def _meaning_of(body: Object) -> tuple[Roles, list[_Verdict]]:
    small = len("".join(body)) < _LONGEST_REMEMBERED
    return (_meaning if small else _meaning.__wrapped__)(tuple(body))


@lru_cache(maxsize=4096)
def _meaning(keys: tuple[str, ...]) -> tuple[Roles, list[_Verdict]]:
    roles: Roles = {}
    for (role, _), key in sorted([(_ROLES[word], key) for key in keys if (word := key.lower()) in _ROLES]):
        roles.setdefault(role, []).append(key)
    known = {"", *keys}
    found = [said for said in map(_VERDICT.fullmatch, keys) if said and said[1] in known]
    return roles, [(s[0], s[1], _BAD_AMONG[s.lastgroup or ""]) for s in found]


def naming_key(items: list[Object], timed: bool) -> str:
    """The key that names the entries of a list. Entries with times may be one sensor's history, so need a clear one."""
    keys = [key for key in items[0] if not says(STATE, key) and all(label(item.get(key)) for item in items)]
    if timed:
        return next((key for key in keys if says(_ENTRY, key) and not role_of(key)), "")
    keys = [key for key in keys if len({item[key] for item in items}) == len(items)]
    texts = [key for key in keys if all(is_text(item[key]) for item in items)]
    clear = [key for key in keys if says(MACHINE, key) and (key in texts or says(DEVICE, key))]
    clear = [key for key in keys if says(_ENTRY, key)] or clear
    leading = [key for key in texts if key.lower() == "type" or (key == next(iter(items[0])) and not role_of(key))]
    return next(iter(clear or leading), "")
