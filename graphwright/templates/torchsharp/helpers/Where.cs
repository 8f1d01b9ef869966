    /// <summary>torch.where, in which a number takes the dtype of the tensor beside it.</summary>
    public static Tensor Where(Tensor condition, Tensor a, Tensor b) => torch.where(condition, a, b);

    public static Tensor Where(Tensor condition, Tensor a, Scalar b) =>
        torch.where(condition, a, torch.full([], b, a.dtype, a.device));

    public static Tensor Where(Tensor condition, Scalar a, Tensor b) =>
        torch.where(condition, torch.full([], a, b.dtype, b.device), b);
