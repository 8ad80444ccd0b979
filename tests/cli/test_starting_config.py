import tomllib

from hypothesis import example, given
from hypothesis import strategies as st

from rbmwatch.cli.discovery import starting_config
from rbmwatch.cli.inventory import Inventory
from rbmwatch.config.load import validated


@given(st.lists(st.text(min_size=1), unique=True, max_size=3))
@example(["\x1b[2J", "a\x7f\n[b]", 'c."d"\\e', "e\n"])
def test_any_names_are_read_back_and_the_password_is_left_out(names):
    inventory = Inventory()
    for name in names:
        inventory.add(name, name, 1, (0.0, 0.0), (0.0, 0.0))
    text = starting_config(validated({"mqtt": {"broker": "mqtt://m%1Be:s3cret@127.0.0.1"}}), inventory)
    written = tomllib.loads(text)
    assert written.get("assets", {}) == {name: {"exclude": []} for name in names}
    assert written["mqtt"] == {"broker": "mqtt://127.0.0.1", "topics": ["#"], "username": "m\x1be"}
    assert "s3cret" not in text


def test_what_made_the_assets_is_kept():
    family = {"name": "logger", "device": "node", "dead": {"temp*": [-999]}}
    settings = validated({"decode": {"groups": {"cold room": ["probe/+"]}, "families": [family]}})
    inventory = Inventory()
    inventory.add("cold room", "temp", 1, (0.0, 0.0), None)
    written = validated(tomllib.loads(starting_config(settings, inventory)))
    assert (written.decode.model_dump(), list(written.assets)) == (settings.decode.model_dump(), ["cold room"])
