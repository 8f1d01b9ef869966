    /// <summary>Pads with every start listed before every end. Negative amounts crop first.</summary>
    public static Tensor PadAxes(Tensor x, long[] pads, long[] dims, PaddingModes mode, double value = 0)
    {
        for (var i = 0; i < pads.Length / 2; i++)
        {
            var (dim, before, after) = (dims?[i] ?? i, pads[i], pads[i + pads.Length / 2]);
            var size = x.size((int)dim) + Math.Min(before, 0) + Math.Min(after, 0);
            var cut = Math.Max(-before, 0);
            (before, after) = (Math.Max(before, 0), Math.Max(after, 0));
            if (mode == PaddingModes.Constant)
            {
                x = F.pad(x.transpose(dim, -1), [before, after], value: value);
                x = x.transpose(dim, -1).narrow(dim, cut, before + size + after);
                continue;
            }
            var index = torch.arange(-before, size + after, device: x.device);
            if (mode == PaddingModes.Circular)
                index = index % size;
            else if (mode == PaddingModes.Reflect && size > 1)
                index = size - 1 - (index % (2 * size - 2) - size + 1).abs();
            x = x.index_select(dim, cut + index.clamp(0, size - 1));
        }
        return x;
    }
