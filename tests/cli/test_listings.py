import pytest

from rbmwatch.cli import discovery
from rbmwatch.cli.output import print_alerts
from rbmwatch.commands import Relearn
from rbmwatch.config.load import validated
from rbmwatch.events import Alert
from tests.harness.daemon import Recording


@pytest.mark.parametrize(
    ("verdict", "marks"),
    [
        ("accepted", "(accepted)"),
        (None, "(acceptance taken back)"),
        ("confirmed", "(acceptance taken back) (confirmed)"),
    ],
)
def test_an_alert_reads_accepted_only_while_it_is(verdict, marks, capsys):
    print_alerts([Alert("ab12", "pump", "anomaly", "warning", 1.0, "low", 2.0, verdict=verdict, resolution="accepted")])
    assert capsys.readouterr().out.endswith(f"low {marks}\n")


def test_discover_shows_sensors_as_the_daemon_would_name_them(monkeypatch):
    message = ("pump", b'{"P101_FLOW": 4, "P101_AMPS": 9, "rpm": 900}', 1.8e9)
    monkeypatch.setattr(discovery, "_heard", lambda *_: (one for one in [message]))
    own = {"rename": {"P101_FLOW": "flow", "P101_AMPS": "current"}, "exclude": ["current"]}
    inventory, ignored = discovery.listen(validated({"assets": {"pump": own}}), 1)
    assert list(inventory.assets["pump"].sensors) == ["flow", "rpm"]
    assert [(entry["field"], *entry) for entry in ignored] == [
        ("P101_AMPS", "topic", "field", "reason", "detail", "count")
    ]


def test_relearn_offers_no_way_back_where_there_is_no_model(make_rig):
    rig = make_rig()
    rig.live(Recording().take(5), asset="pump", train=False)
    assert "rollback" not in rig.command(Relearn("pump")).message
