    /// <summary>The size that two sizes broadcast to.</summary>
    public static long BroadcastSize(long a, long b) => a == 1 ? b : a;
