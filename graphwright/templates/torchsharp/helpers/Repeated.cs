    /// <summary>So many new modules.</summary>
    public static T[] Repeated<T>(long count, Func<T> make) =>
        Enumerable.Range(0, (int)count).Select(_ => make()).ToArray();
