    /// <summary>Attention with a scale of its own, where TorchSharp's is fixed by the width.</summary>
    public static Tensor ScaledAttention(
        Tensor query, Tensor key, Tensor value, Tensor mask = null, bool is_causal = false, double scale = 1)
    {
        var scaled = query * (scale * Math.Sqrt(query.shape[^1]));
        return F.scaled_dot_product_attention(scaled, key, value, mask, is_casual: is_causal);
    }
