    /// <summary>Indices counted from the start, where negative ones counted from the end.</summary>
    public static Tensor FromStart(Tensor index, long size) => torch.where(index < 0, index + size, index);
