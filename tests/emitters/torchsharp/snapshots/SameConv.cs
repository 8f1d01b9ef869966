// A TorchSharp model. Its weights are in model.dat.
//
// Inputs:
//     x: float32[2, 3, ?, ?]
//
// Usage:
//     using var model = Converted.Model.Load();
//     var outputs = model.forward(inputs);

using System;
using System.IO;
using System.Linq;
using TorchSharp;
using TorchSharp.Modules;
using static Converted.Helpers;
using static TorchSharp.torch;
using F = TorchSharp.torch.nn.functional;

namespace Converted;

public sealed class Model : nn.Module<Tensor, Tensor>
{
    private readonly Conv2d strided;
    private readonly Conv2d atrous;

    public Model() : base(nameof(Model))
    {
        this.strided = nn.Conv2d(3, 6, (3, 4), stride: (2, 2));
        this.atrous = nn.Conv2d(6, 4, 3, padding: 3, dilation: 3);
        RegisterComponents();
    }

    public override Tensor forward(Tensor x)
    {
        using var scope = torch.NewDisposeScope();
        long h = x.shape[2];
        long w = x.shape[3];
        long size = FloorDivide(w + 1, 2) + FloorDivide(w, 2) + 1 - w;
        long size_1 = FloorDivide(w + 1, 2) + 1 - FloorDivide(w, 2);
        x = this.strided.call(F.pad(x, [size, size_1, 2 * FloorDivide(h + 1, 2) - h, 1]));
        long height = x.shape[2];
        long width = x.shape[3];
        size = 2 * FloorDivide(h + 3, 4) - height;
        size_1 = 2 * FloorDivide(w + 3, 4) - width;
        x = F.pad(this.atrous.call(x), [size_1, 1, size, 1], value: double.NegativeInfinity);
        return scope.MoveToOuter(F.max_pool2d(x, [3, 3], strides: [2, 2]));
    }

    /// <summary>The model with its trained weights, in eval mode.</summary>
    public static Model Load(string path = null)
    {
        var model = new Model();
        model.load(path ?? Path.Combine(AppContext.BaseDirectory, "model.dat"));
        model.eval();
        return model;
    }
}

internal static class Helpers
{
    /// <summary>Division that rounds down, where C#'s rounds towards zero.</summary>
    public static long FloorDivide(long a, long b) => a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
