"""Convert a TFLite image model to PyTorch, fine-tune it, and write a TFLite file again.

python examples/fine_tune_tflite.py [MODEL.tflite] [--out FOLDER]

The default model is MediaPipe's face detector. It learns to give, for a dim picture, what it used
to give for the bright one. That needs no labels; put your own data and loss in `train`.
"""

import argparse
import runpy
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

import graphwright as gw

WHEEL = "mediapipe==0.10.21"
DETECTOR = "mediapipe/modules/face_detection/face_detection_short_range.tflite"


def download(folder):
    """Take the detector out of MediaPipe's wheel (36 MB), which is not installed."""
    path = folder / Path(DETECTOR).name
    if not path.exists():
        with tempfile.TemporaryDirectory() as wheels:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "-d", wheels]
            tags = ["--platform=manylinux_2_28_x86_64", "--python-version=3.11"]
            subprocess.run([*pip, "--only-binary=:all:", *tags, WHEEL], check=True)
            with zipfile.ZipFile(next(Path(wheels).glob("*.whl"))) as wheel:
                path.write_bytes(wheel.read(DETECTOR))
    return path


def blotches(shape):
    """A smooth random picture between -1 and 1, channels-last as the model takes it."""
    batch, height, width, channels = shape
    coarse = torch.rand(batch, channels, 8, 8) * 2 - 1
    return F.interpolate(coarse, (height, width), mode="bilinear").permute(0, 2, 3, 1)


def results(model, picture):
    outputs = model(picture)
    return outputs if isinstance(outputs, tuple) else (outputs,)


def train(model, shape, epochs):
    pictures = [blotches(shape) for _ in range(8)]
    with torch.no_grad():
        targets = [results(model, picture) for picture in pictures]
    optimiser = torch.optim.Adam(model.train().parameters(), lr=1e-4)
    losses = []
    for epoch in range(epochs):
        optimiser.zero_grad()
        total = 0.0
        # A TFLite file usually has a batch of one, so the gradients are added up.
        for picture, wanted in zip(pictures, targets):
            dim = (picture + 1) * 0.4 - 1
            loss = sum(map(F.smooth_l1_loss, results(model, dim), wanted)) / len(pictures)
            loss.backward()
            total += loss.item()
        optimiser.step()
        losses.append(total)
        print(f"epoch {epoch}: loss {total:.3f}")
    return losses


def main(original, folder, epochs=12):
    folder.mkdir(parents=True, exist_ok=True)
    original = original or download(folder)
    print(gw.convert(original, folder / "net", force=True))

    torch.manual_seed(0)
    model = runpy.run_path(folder / "net/model.py")["load"]()
    shape = [size if isinstance(size, int) else 1 for size in gw.load(original).inputs[0].shape]
    losses = train(model, shape, epochs)

    save_file(model.state_dict(), folder / "net/model.safetensors")
    print(gw.convert(folder / "net", folder / "tuned.tflite", force=True))
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", nargs="?", type=Path, help="a model with one float image input")
    parser.add_argument("--out", type=Path, default=Path("out/fine_tune_tflite"))
    options = parser.parse_args()
    main(options.model, options.out)
