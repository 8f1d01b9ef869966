    /// <summary>Runs a recurrent layer on padded sequences. One of no length gives zeros.</summary>
    public static (Tensor, Tensor, Tensor) RunPacked(
        LSTM layer, Tensor x, Tensor lengths, (Tensor, Tensor)? state = null)
    {
        var (packed, hidden, cell) = layer.call(Pack(x, lengths), state);
        var (y, last) = Unpack((packed, hidden), x, lengths);
        return (y, last, cell.masked_fill((lengths == 0).unsqueeze(1), 0));
    }

    public static (Tensor, Tensor) RunPacked(GRU layer, Tensor x, Tensor lengths, Tensor state = null) =>
        Unpack(layer.call(Pack(x, lengths), state), x, lengths);

    public static (Tensor, Tensor) RunPacked(RNN layer, Tensor x, Tensor lengths, Tensor state = null) =>
        Unpack(layer.call(Pack(x, lengths), state), x, lengths);

    private static nn.utils.rnn.PackedSequence Pack(Tensor x, Tensor lengths)
    {
        if (((lengths < 0) | (lengths > x.shape[0])).any().item<bool>())
            throw new ArgumentException("lengths must be from 0 to the number of steps");
        var counts = lengths.clamp_min(1).to(ScalarType.Int64).cpu();
        return nn.utils.rnn.pack_padded_sequence(x, counts, enforce_sorted: false);
    }

    private static (Tensor, Tensor) Unpack((nn.utils.rnn.PackedSequence, Tensor) result, Tensor x, Tensor lengths)
    {
        var (packed, hidden) = result;
        var (y, _) = nn.utils.rnn.pad_packed_sequence(packed, total_length: x.shape[0]);
        var empty = (lengths == 0).unsqueeze(1);
        return (y.masked_fill(empty, 0), hidden.masked_fill(empty, 0));
    }
