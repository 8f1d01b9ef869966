    /// <summary>Division that rounds down, where C#'s rounds towards zero.</summary>
    public static long FloorDivide(long a, long b) => a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
