"""A small Llama with a key-value cache, exported to ONNX under optimum's port names."""

import io
import warnings

import onnx
import torch
import torch.nn.functional as F
from torch import nn

WIDTH, HEADS, GROUPS, SIZE, WORDS = 16, 4, 2, 4, 11


def rotated(x, cos, sin):
    return x * cos + torch.cat([-x[..., SIZE // 2 :], x[..., : SIZE // 2]], -1) * sin


def repeated(x):
    batch, _, length, _ = x.shape
    copies = x[:, :, None].expand(batch, GROUPS, HEADS // GROUPS, length, SIZE)
    return copies.reshape(batch, HEADS, length, SIZE)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q_proj, self.o_proj = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.k_proj, self.v_proj = (nn.Linear(WIDTH, GROUPS * SIZE) for _ in "kv")

    def forward(self, x, cos, sin, mask, past):
        batch, seq, _ = x.shape
        query = self.q_proj(x).reshape(batch, seq, HEADS, SIZE).transpose(1, 2)
        key = self.k_proj(x).reshape(batch, seq, GROUPS, SIZE).transpose(1, 2)
        value = self.v_proj(x).reshape(batch, seq, GROUPS, SIZE).transpose(1, 2)
        key, value = torch.cat([past[0], rotated(key, cos, sin)], 2), torch.cat([past[1], value], 2)
        query = rotated(query, cos, sin)
        x = F.scaled_dot_product_attention(query, repeated(key), repeated(value), mask)
        return self.o_proj(x.transpose(1, 2).reshape(batch, seq, WIDTH)), (key, value)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.self_attn = nn.LayerNorm(WIDTH), Attention()
        self.up_proj, self.down_proj = nn.Linear(WIDTH, 24), nn.Linear(24, WIDTH)

    def forward(self, x, *others):
        attended, present = self.self_attn(self.norm(x), *others)
        x = x + attended
        return x + self.down_proj(F.silu(self.up_proj(x))), present


class Decoder(nn.Module):
    """With a ``window``, every other layer sees only that many positions."""

    def __init__(self, count, window=None):
        super().__init__()
        self.window = window
        self.embed_tokens, self.lm_head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
        self.layers = nn.ModuleList(Layer() for _ in range(count))
        self.register_buffer("inv_freq", torch.tensor([1.0, 0.1]))

    def forward(self, input_ids, position_ids, past):
        x = self.embed_tokens(input_ids)
        angles = position_ids[:, None, :, None] * self.inv_freq
        angles = torch.cat([angles, angles], -1)
        length = past[0][0].shape[2] + input_ids.shape[1]
        gaps = position_ids[:, None, :, None] - torch.arange(length)
        masks = [gaps >= 0, (gaps >= 0) & (gaps < self.window) if self.window else gaps >= 0]
        cos, sin, present = angles.cos(), angles.sin(), []
        for index, layer in enumerate(self.layers):
            x, entry = layer(x, cos, sin, masks[index % 2], past[index])
            present.append(entry)
        return self.lm_head(x), present


def decoder(count, window=None):
    torch.manual_seed(0)
    module = Decoder(count, window).eval()
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.rand_like(parameter)
    return module


def past_of(module, batch, length):
    return [tuple(torch.randn(2, batch, GROUPS, length, SIZE)) for _ in module.layers]


def exported(module):
    """The ONNX model, and the input that each of its outputs of state feeds."""
    ends = [f"{n}.{part}" for n in range(len(module.layers)) for part in ("key", "value")]
    state = {f"present.{end}": f"past_key_values.{end}" for end in ends}
    axes = {name: {0: "batch", 1: "seq"} for name in ("input_ids", "position_ids")}
    axes |= {name: {0: "batch", 2: "past"} for name in state.values()}
    ids, file = torch.ones(2, 3, dtype=torch.int64), io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (ids, ids + 4, past_of(module, 2, 5)),
            file,
            input_names=list(axes),
            output_names=["logits", *state],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue()), state
