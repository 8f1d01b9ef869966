    /// <summary>Prepares for a resize that, if it leaves one item along an axis, takes the first.</summary>
    public static Tensor FirstIfSingle(Tensor x, long dim, long size) =>
        size == 1 ? x.narrow(dim, 0, 1).expand_as(x) : x;
