    /// <summary>The hidden and cell states in an LSTM's result.</summary>
    public static (Tensor, Tensor) States((Tensor y, Tensor h, Tensor c) result) => (result.h, result.c);
