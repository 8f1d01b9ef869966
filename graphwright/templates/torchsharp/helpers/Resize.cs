    /// <summary>F.interpolate, in which one factor stands for every spatial axis.</summary>
    public static Tensor Resize(
        Tensor x,
        long[] size = null,
        double[] factors = null,
        InterpolationMode mode = InterpolationMode.Nearest,
        bool? align_corners = null,
        bool antialias = false)
    {
        if (factors is [var factor])
            factors = Enumerable.Repeat(factor, x.shape.Length - 2).ToArray();
        return F.interpolate(x, size, factors, mode, align_corners, antialias: antialias);
    }
