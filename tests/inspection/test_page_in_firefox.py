"""The page in Firefox, which is driven by its own protocol, Marionette: JSON after its length."""

import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
ENTER, UP = "\ue007", "\ue013"


@pytest.fixture
def firefox(tmp_path):
    """A function that sends a WebDriver command and returns its value."""
    program = shutil.which("firefox-esr")
    if program is None:
        pytest.skip("there is no firefox-esr on PATH")
    (profile := tmp_path / "profile").mkdir()
    settings = (f'user_pref("{key}", {json.dumps(x)});\n' for key, x in PREFERENCES.items())
    (profile / "user.js").write_text("".join(settings))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    process = subprocess.Popen(command, env={"HOME": str(profile)}, stdout=subprocess.DEVNULL)
    try:
        port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
        while not (port.exists() and port.read_text()):
            assert process.poll() is None and time.monotonic() < deadline, "Firefox did not start"
            time.sleep(0.05)
        address = ("127.0.0.1", int(port.read_text()))
        with socket.create_connection(address, 120) as link, link.makefile("rb") as stream:

            def receive():
                length = b"".join(iter(lambda: stream.read(1) or b":", b":"))
                return json.loads(stream.read(int(length)))

            def send(name, **arguments):
                message = json.dumps([0, 1, f"WebDriver:{name}", arguments]).encode()
                link.sendall(b"%d:%s" % (len(message), message))
                _, _, error, result = receive()
                assert error is None
                return result.get("value")

            receive()
            send("NewSession")
            yield send
    finally:
        process.terminate()
        process.wait()


def test_searching_choosing_a_line_and_reloading(firefox, cli, save):
    def press(keys):
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        firefox("PerformActions", actions=[{"type": "key", "id": "keys", "actions": strokes}])

    def read(selector, what="textContent"):
        script = f"return document.querySelector(arguments[0]).{what}"
        return firefox("ExecuteScript", script=script, args=[selector])

    save("""net (float[n, 2] x) => (y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {
        h = MatMul (x, w)  y = Tanh (h)
    }""")
    cli("inspect net.onnx --html page.html")
    firefox("Navigate", url=Path("page.html").absolute().as_uri())
    press(f"/Tanh{ENTER}")
    assert read("#details h2") == "Tanh" and "tanh" in read("#source .computed")
    press(f"s{UP}")
    assert read("#details h2") == "MatMul" and "nn.Linear" in read("#source .current")
    firefox("Refresh")
    assert "[n, 3]" in read(".selected") and read("#details h2") == "MatMul"
    assert read(".selected", "offsetWidth") > 0 and read("#source", "clientHeight") > 100
