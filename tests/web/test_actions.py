"""Who may act over HTTP, and what acting does."""

import re
import time

import pytest

from rbmwatch.commands import Silence
from rbmwatch.credentials import LINK_LIFE
from tests.web.site import basic

DEEDS = ("ack", "accept", "confirm", "undo")


def clog(site, name="a"):
    site.learn(name)(60, clogged=True)
    return site.api("asset", name=name)["alerts"][0]["id"]


def paths(alert):
    return [*(f"/api/alerts/{alert}/{deed}" for deed in DEEDS), "/api/silence?name=a&for=1h"]


def test_each_action_is_done_logged_and_offered_only_when_it_fits(site, caplog):
    alert, key = clog(site), site.source.credentials.operator_key()
    caplog.set_level("INFO")
    for deed, offers in (
        ("ack", ["confirm", "accept", "undo"]),
        ("undo", ["ack", "confirm", "accept"]),
        ("confirm", ["ack", "accept", "undo"]),
        ("accept", ["confirm", "undo"]),
    ):
        assert site.post(f"/api/alerts/{alert}/{deed}", Authorization=f"Bearer {key}").status == 200
        (shown,) = site.api("asset", name="a")["alerts"]
        assert shown["offers"] == offers
        assert f"{deed} of alert {alert}, from the operator's link at 127.0.0.1" in caplog.text
    assert [action["name"] for action in shown["actions"]] == ["ack", "undo", "confirm", "accept"]
    assert shown["resolution"] == "accepted"
    assert key not in caplog.text
    for path, status in (
        (f"/api/alerts/{alert}/ack", 409),
        ("/api/alerts/a/ack", 404),
        ("/api/silence?name=b&for=1h", 404),
        ("/api/silence?name=a&for=soon", 400),
        ("/api/silence?name=a&for=999d", 409),
    ):
        assert site.post(path, X_Rbmwatch_Key=key).status == status, path


def test_neither_the_viewer_nor_a_get_nor_another_site_can_act(unserved):
    with unserved.served() as site:
        alert, key = clog(site), site.source.credentials.operator_key()
    login = basic("ops:sesame")
    with unserved.served(username="ops", password="sesame") as site:
        for path in paths(alert):
            for headers in (
                {},
                {"Authorization": login},
                {"X_Rbmwatch_Key": "sesame"},
                {"Authorization": basic(f"ops:{key}")},  # these two a browser would send again by itself
                {"Cookie": f"key={key}"},
            ):
                assert site.post(path, **headers).status == 403
            for method in ("GET", "HEAD", "OPTIONS"):
                answer = site.ask(path, method, Authorization=login, X_Rbmwatch_Key=key, Origin="http://other.example")
                assert (answer.status, answer.headers["Allow"]) == (405, "POST")
                assert "Access-Control-Allow-Origin" not in answer.headers
        for path in ("/", "/api/fleet", "/api/asset?name=a", "/api/key", "/metrics"):
            assert key.encode() not in site.ask(path, Authorization=login).body
        assert (site.rig.store.alert(alert).actions, site.rig.asset().record.silenced_until) == ((), 0)
        assert site.post(paths(alert)[0], Authorization=login, X_Rbmwatch_Key=key).status == 200


def test_a_notifications_link_works_for_its_alert_alone_until_it_expires(site, monkeypatch):
    own, other = clog(site, "a"), clog(site, "b")
    key = site.source.credentials.alert_key(own)
    for path in paths(other):
        assert b"one alert alone" in site.post(path, X_Rbmwatch_Key=key).body
    assert site.post(f"/api/alerts/{own}/ack", X_Rbmwatch_Key=key).status == 200
    assert site.rig.store.alert(own).actions[0].origin == "a notification's link at 127.0.0.1"
    assert site.rig.store.alert(other).actions == ()
    later = time.time() + LINK_LIFE + 5
    monkeypatch.setattr(time, "time", lambda: later)
    answer = site.post(f"/api/alerts/{own}/undo", X_Rbmwatch_Key=key)
    assert (answer.status, b"expired" in answer.body) == (403, True)


@pytest.mark.parametrize("mended", [False, True])
def test_a_silence_covers_an_alert_that_is_open_already(site, mended):
    def heard():
        metrics = site.ask("/metrics").body.decode()
        series = re.findall(r"(?m)^rbmwatch_alert(?:_recent|_firing)?\{.* 1.0$", metrics)
        return len(series), site.api("fleet")["attention"]

    feed = site.learn()
    feed(30, clogged=True)
    assert heard() == (2, 1)
    site.rig.command(Silence("a", 3600))
    assert heard() == (0, 0)
    feed(70, clogged=not mended)
    assert heard() == (0, 0)
    site.rig.command(Silence("a", 0))
    assert heard() == ((0, 0) if mended else (2, 1))
