"""Convert an ONNX classifier to PyTorch, fine-tune it, and convert it back.

python examples/fine_tune.py [FOLDER]
"""

import runpy
import sys
from pathlib import Path

import small_model
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch.utils.data import DataLoader, Dataset

import graphwright as gw


class Tints(Dataset):
    """Noisy pictures, labelled by the colour channel that is the brightest."""

    def __len__(self):
        return 96

    def __getitem__(self, index):
        label = index % 3
        picture = torch.randn(3, 32, 32, generator=torch.Generator().manual_seed(index))
        picture[label] += 1
        return picture, label


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    small_model.write(folder / "original.onnx")
    print(gw.convert(folder / "original.onnx", folder / "net", force=True))

    torch.manual_seed(0)
    model = runpy.run_path(folder / "net/model.py")["load"]().train()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.003)
    losses = []
    for epoch in range(6):
        total = 0.0
        for pictures, labels in DataLoader(Tints(), batch_size=16, shuffle=True):
            # The model ends in a softmax, so it gives probabilities.
            loss = F.nll_loss(model(pictures).log(), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item() * len(labels)
        losses.append(total / len(Tints()))
        print(f"epoch {epoch}: loss {losses[-1]:.3f}")

    # The loaded weights are mapped from the old file, so write a new one and move it there.
    save_file(model.state_dict(), folder / "tuned.safetensors")
    (folder / "tuned.safetensors").replace(folder / "net/model.safetensors")
    print(gw.convert(folder / "net", folder / "tuned.onnx"))
    return losses


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/fine_tune"))
