"""Recurrent and attention layers, with the settings that classic.py leaves out."""

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence, pad_sequence
from torch.nn.utils.rnn import pack_padded_sequence as pack


class States(nn.Module):
    """Stacks that start from given states, unbatched inputs, and the functional form."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(3, 4, 2, bias=False, batch_first=True)
        self.rnn = nn.RNN(3, 4, 1, "relu")

    def forward(self, x, h):
        y, state = self.lstm(x, (h, h.cos()))
        weights = list(self.rnn.parameters())
        plain = torch.rnn_tanh(x, h[:1], weights, True, 1, 0.0, False, False, True)
        return y, *state, *self.gru(x[0], h[:2, 0]), *self.rnn(x), *plain


class Cells(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTMCell(3, 4)
        self.gru = nn.GRUCell(4, 4, bias=False)
        self.rnn = nn.RNNCell(4, 2, nonlinearity="relu")

    def forward(self, x):
        h, c = self.lstm(x, self.lstm(x))
        return c, self.rnn(self.gru(h, c)), self.gru(h[0])


class Packing(nn.Module):
    """Unsorted lengths with a given state, a fill value, and layers after the unpacking."""

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 3, bidirectional=True)
        self.head = nn.Linear(6, 2)

    def forward(self, x, lengths):
        packed = pack(x, lengths, batch_first=True, enforce_sorted=False)
        y, h = self.gru(packed, x[:, :2].transpose(0, 1))
        return (
            h if isinstance(y, PackedSequence) else -h,
            self.head(pad_packed_sequence(y, True, -2.0)[0]).mean(1),
            *pad_packed_sequence(packed, total_length=6),
            pad_sequence([x[0], x[0, 1:]], padding_value=3.0),
        )


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.own = nn.MultiheadAttention(4, 2, batch_first=True)
        self.cross = nn.MultiheadAttention(4, 2, 0.0, False, True, True, kdim=3, vdim=3)

    def forward(self, x, memory):
        padding = (memory[..., 0] > 0).t()
        barred = (x[0, :, :1] > 0) & padding[:1]
        return (
            *self.own(x, x, x, attn_mask=(x @ x.transpose(1, 2)).repeat(2, 1, 1)),
            *self.own(x[0], x[0], x[0], average_attn_weights=False),
            *self.cross(x.transpose(0, 1), memory, memory, padding, attn_mask=barred),
        )


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.core = nn.Transformer(4, 2, 1, 1, 6, batch_first=True)
        layer = nn.TransformerEncoderLayer(
            4, 2, 6, activation="gelu", batch_first=True, norm_first=True
        )
        self.extra = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, source, target):
        causal = nn.Transformer.generate_square_subsequent_mask(target.size(1))
        return self.extra(self.core(source, target, tgt_mask=causal, tgt_is_causal=True))
