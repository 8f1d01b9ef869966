    /// <summary>As log_softmax, which however rounds log-probabilities near zero to zero.</summary>
    public static Tensor LogProbabilities(Tensor x, long dim)
    {
        x = x - x.amax([dim], keepdim: true);
        var top = (x == 0).to(x.dtype);
        var rest = (x.exp() - top).sum([dim], keepdim: true) + (top.sum([dim], keepdim: true) - 1);
        return x - rest.log1p();
    }
