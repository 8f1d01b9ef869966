"""examples/browser in Chromium, on a stand-in that has the ports of silero."""

import os
import re
import shlex
import shutil
import threading
import wave
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from tests.support.wasm import skip_without_toolchain

PAGE = Path(__file__).parents[3] / "examples/browser/index.html"

# It hears speech in a loud chunk, and through its state also in the chunk after that.
STAND_IN = """
net (float[b, n] input, float[2, b, 128] state, int64 sr)
    => (float[b, 1] output, float[2, b, 128] stateN)
    <int64[1] last = {1}, int64[2] others = {0, 2}, float zero = {0}> {
    loud = ReduceMax (input, last)
    before = ReduceMax <keepdims = 0> (state, others)
    column = Unsqueeze (before, last)
    output = Max (loud, column)
    cleared = Mul (state, zero)
    stateN = Add (cleared, loud)
}
"""


@pytest.fixture
def tab():
    skip_without_toolchain()
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if program is None:
        pytest.skip("there is no chromium on PATH or in $CHROMIUM")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_page()


@pytest.fixture
def address(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "examples/browser")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_the_page_finds_speech(tab, address, cli, save):
    save(STAND_IN, "silero_vad.onnx")
    Path("examples/browser").mkdir(parents=True)
    shutil.copy(PAGE, "examples/browser")
    command = re.search("graphwright (convert .*)", PAGE.read_text("utf-8"))[1]
    assert "\nverified" in cli("", *shlex.split(command))

    samples = np.zeros(100 * 512, np.int16)
    samples[25 * 512 : 49 * 512 - 64] = samples[75 * 512 :] = 30000
    with wave.open("speech.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    tab.goto(address)
    tab.get_by_text("Choose a file.").wait_for()
    tab.set_input_files("input", "speech.wav")
    tab.get_by_text("3.2 s of audio took").wait_for()
    assert tab.locator("li").all_inner_texts() == ["0.80 to 1.60 s", "2.40 to 3.20 s"]

    Path("examples/browser/vad/model.bin").unlink()
    tab.reload()
    assert "model.bin: status 404" in tab.get_by_text("cannot fetch").inner_text()
