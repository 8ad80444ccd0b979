import signal

from rbmwatch.demo.pump import Pump
from tests.harness.daemon import RBMWATCH
from tests.harness.processes import Server, fetch, free_port, until


def test_the_clog_leaves_every_sensor_inside_its_usual_range():
    pump = Pump()
    normal, clogged = [pump.read() for _ in range(1200)], [pump.read(clogged=True) for _ in range(200)]
    for sensor in normal[0]:
        usual = [reading[sensor] for reading in normal]
        assert all(min(usual) < reading[sensor] < max(usual) for reading in clogged)


def test_the_demo_names_the_sensor_and_stops_on_ctrl_c(tmp_path):
    port = free_port()
    with Server([*RBMWATCH, "demo", "--listen", f"127.0.0.1:{port}"], port, tmp_path / "demo.log") as demo:
        until(lambda: "ALERT" in demo.log)
        assert "ALERT plant/pump1: flow is " in demo.log.partition("clogs")[2]
        assert "plant/pump1" in fetch(f"http://127.0.0.1:{port}/metrics")[1]
        assert f"http://127.0.0.1:{port}/#key=" in demo.log
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(30) == 0
        assert "Traceback" not in demo.log
