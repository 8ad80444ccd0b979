import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from numba.core import caching

import rbmwatch
from rbmwatch.config.load import SYSTEM_CONFIG, SYSTEM_STATE, load
from rbmwatch.errors import ConfigError
from tests.harness.daemon import RBMWATCH, Daemon, Recording, cli
from tests.harness.faults import dry
from tests.harness.processes import program, until
from tests.harness.prometheus import DEPLOY

EXECUTABLE = "/opt/rbmwatch/bin/rbmwatch"
PUMP = "plant/pump1"


def text_of(unit):
    return (DEPLOY / "systemd" / re.sub(r"@\w+", "@", unit)).read_text()


def directives(unit):
    found, instance = defaultdict(list), unit.removesuffix(".service").partition("@")[2]
    for key, value in re.findall(r"^(\w+)=(.*)", text_of(unit).replace("%i", instance), re.MULTILINE):
        found[key].append(value)
    return found


def environment(unit):
    return dict(entry.split("=") for entry in directives(unit)["Environment"])


@pytest.mark.parametrize("unit", ["rbmwatch.service", "rbmwatch@east.service"])
def test_systemd_finds_the_unit_sound_and_well_confined(unit, tmp_path):
    (tmp_path / unit).write_text(text_of(unit).replace(EXECUTABLE, sys.executable))
    analyze = program("systemd-analyze")
    verdict = subprocess.run([analyze, "verify", "--recursive-errors=no", tmp_path / unit], capture_output=True)
    assert (verdict.returncode, verdict.stdout, verdict.stderr) == (0, b"", b"")
    subprocess.run([analyze, "security", "--offline=true", "--threshold=20", tmp_path / unit], check=True)


def test_the_template_differs_only_in_paths_and_name():
    plain, template = directives("rbmwatch.service"), directives("rbmwatch@east.service")
    differing = {key for key in plain | template if plain[key] != template[key]}
    assert differing == {"Description", "SyslogIdentifier", "ExecStart", "StateDirectory", "Environment"}


def test_commands_outside_the_unit_find_its_configuration_state_and_kernels():
    unit, own = directives("rbmwatch.service"), environment("rbmwatch.service")
    assert unit["ExecStart"] == [f"{EXECUTABLE} run --config {SYSTEM_CONFIG}"]
    assert own["RBMWATCH_STATE__DIR"] == str(SYSTEM_STATE) == f"/var/lib/{unit['StateDirectory'][0]}"
    _, user, _, _, home = shlex.split((DEPLOY / "systemd/sysusers.conf").read_text(), comments=True)
    assert ([user], home) == (unit["User"], f"/var/cache/{unit['CacheDirectory'][0]}")
    assert own["NUMBA_CACHE_DIR"] == f"{home}/.cache/numba"


def test_the_example_instances_agree_with_the_template_and_keep_apart():
    shards = {path.stem: load(path) for path in (DEPLOY / "nats").glob("*.toml")}
    for name, settings in shards.items():
        own = environment(f"rbmwatch@{name}.service")
        assert own["RBMWATCH_MQTT__INSTANCE"] == settings.mqtt.instance
        (folder,) = directives(f"rbmwatch@{name}.service")["StateDirectory"]
        assert own["RBMWATCH_STATE__DIR"] == str(settings.state.dir) == f"/var/lib/{folder}"
    assert len({one.http.listen for one in shards.values()}) == len({one.mqtt.topics for one in shards.values()}) == 2


@pytest.mark.parametrize("config", [None, "[mqtt]\nbrokr = 1", "[mqtt", '[http]\nusername = "without-a-password"'])
def test_a_bad_configuration_ends_with_the_status_that_is_not_restarted(config, mosquitto, tmp_path):
    if config:
        (tmp_path / "rbmwatch.toml").write_text(config)
    assert directives("rbmwatch.service")["RestartPreventExitStatus"] == [str(ConfigError.exit_status)]
    flags = ["--state-dir", tmp_path / "state", "--broker", mosquitto.url, "--listen", "127.0.0.1:0"]
    cli("run", "--config", tmp_path / "rbmwatch.toml", *flags, status=ConfigError.exit_status)


@pytest.fixture
def read_only_install(tmp_path):
    """A copy of the package that cannot be written, and a cache folder with the kernels that are compiled already."""
    source, install, cache = Path(rbmwatch.__file__).parent, tmp_path / "install", tmp_path / "cache"
    shutil.copytree(source, install / "rbmwatch")
    locator = getattr(caching, "UserProvidedCacheLocator", None) or caching._UserProvidedCacheLocator  # Numba 0.61
    for compiled in (install / "rbmwatch").rglob("*.nb[ic]"):
        folder = cache / locator.get_suitable_cache_subpath(str(compiled.parent))
        folder.mkdir(parents=True, exist_ok=True)
        compiled.rename(folder / compiled.name)
    subprocess.run(["chmod", "-R", "a-w", install], check=True)
    yield install, cache
    subprocess.run(["chmod", "-R", "u+w", install], check=True)


def test_the_daemon_and_its_operators_work_unprivileged_from_a_read_only_install(
    read_only_install, mosquitto, probe, tmp_path
):
    install, cache = read_only_install
    # Root without capabilities is bound by file modes like anyone, and can still reach an interpreter under /root.
    drop = [] if os.getuid() else [program("setpriv"), "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]
    assert subprocess.run([*drop, "touch", install / "rbmwatch/x"], capture_output=True).returncode
    outside = {"PATH": os.defpath, "HOME": str(install / "no-home"), "PYTHONPATH": str(install)}
    credentials = tmp_path / "credentials"
    credentials.mkdir()
    unit = directives("rbmwatch.service")
    for loaded, standby in zip(unit["LoadCredential"], unit["SetCredential"], strict=True):
        name, content = standby.split(":")
        assert loaded.startswith(f"{name}:")
        (credentials / name).write_text(content.encode().decode("unicode_escape"))
    inside = outside | {"NUMBA_CACHE_DIR": str(cache), "CREDENTIALS_DIRECTORY": str(credentials)}
    daemon, recording = Daemon(tmp_path / "daemon", mosquitto.url, env=inside, cwd=install), Recording()
    daemon.command[:0] = drop

    def operator(*words):
        command = [*drop, *RBMWATCH, *words, "--config", daemon.config, "--state-dir", daemon.state]
        done = subprocess.run(command, env=outside, cwd=install, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    with daemon:
        probe.publish(PUMP, *recording.take(450))
        daemon.wait_for("model_version", 1, asset=PUMP)
        probe.publish(PUMP, *recording.take(60), *dry(recording.take(40)))
        until(probe.alerts, "the alert")
        assert "accepted" in operator("accept", PUMP)
        assert daemon.stop() == 0
    assert PUMP in operator("status")  # alone, it loads the kernels itself, and has nowhere to cache them
