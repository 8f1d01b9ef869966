    /// <summary>The remainder with the sign of the divisor.</summary>
    public static long FloorModulo(long a, long b) => (a % b + b) % b;
