    /// <summary>A number over a tensor. The operator would round twice, by way of the reciprocal.</summary>
    public static Tensor Divide(Scalar a, Tensor b) => torch.full([], a, b.dtype, b.device) / b;
