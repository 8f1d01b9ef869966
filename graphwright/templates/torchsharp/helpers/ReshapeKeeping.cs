    /// <summary>Reshapes, where a size of 0 keeps the size that the axis has.</summary>
    public static Tensor ReshapeKeeping(Tensor x, long[] sizes) =>
        x.reshape(sizes.Select((size, i) => size == 0 ? x.shape[i] : size).ToArray());
