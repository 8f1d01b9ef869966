// A TorchSharp model. Its weights are in model.dat.
//
// Inputs:
//     x: float32[?, ?, 4]
//
// Usage:
//     using var model = Converted.Model.Load();
//     var outputs = model.forward(inputs);

using System;
using System.IO;
using System.Linq;
using TorchSharp;
using TorchSharp.Modules;
using TorchSharp.Utils;
using static Converted.Helpers;
using static TorchSharp.torch;
using F = TorchSharp.torch.nn.functional;

namespace Converted;

public sealed class Block : nn.Module<Tensor, Tensor>
{
    private readonly LayerNorm norm;
    private readonly Linear up;
    [ComponentName(Name = "out")] private readonly Linear out_1;

    public Block(long out_features) : base(nameof(Block))
    {
        this.norm = nn.LayerNorm(4);
        this.up = nn.Linear(4, out_features);
        this.out_1 = nn.Linear(out_features, 4, hasBias: false);
        RegisterComponents();
    }

    public override Tensor forward(Tensor x)
    {
        using var scope = torch.NewDisposeScope();
        Tensor hidden = F.gelu(this.up.call(this.norm.call(x)));
        return scope.MoveToOuter(x + this.out_1.call(hidden));
    }
}

public sealed class Model : nn.Module<Tensor, (Tensor, Tensor)>
{
    private readonly Sequential blocks;
    [ComponentName(Name = "params")] private Parameter params_1;

    public Model() : base(nameof(Model))
    {
        this.blocks = nn.Sequential([.. Repeated(2, () => new Block(8)), new Block(6)]);
        this.params_1 = nn.Parameter(torch.ones([4]));
        RegisterComponents();
    }

    public override (Tensor, Tensor) forward(Tensor x)
    {
        using var scope = torch.NewDisposeScope();
        return (
            scope.MoveToOuter((this.blocks.call(x) * this.params_1)[.., 1..^1]),
            scope.MoveToOuter(x[.., -1]));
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
    /// <summary>So many new modules.</summary>
    public static T[] Repeated<T>(long count, Func<T> make) =>
        Enumerable.Range(0, (int)count).Select(_ => make()).ToArray();
}
