// A TorchSharp model. Its weights are in model.dat.
//
// Inputs:
//     image: float32[?, 2, 4, 4]
//     mask: float32[4, 4]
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

public sealed class Attention : nn.Module<Tensor, Tensor, Tensor>
{
    private readonly LayerNorm norm;
    private readonly Linear project;

    public Attention() : base(nameof(Attention))
    {
        this.norm = nn.LayerNorm(4);
        this.project = nn.Linear(4, 12);
        RegisterComponents();
    }

    public override Tensor forward(Tensor x, Tensor mask)
    {
        using var scope = torch.NewDisposeScope();
        Tensor project = this.project.call(this.norm.call(x));
        Tensor query = project[TensorIndex.Ellipsis, ..4];
        Tensor key = project[TensorIndex.Ellipsis, 4..8];
        Tensor value = project[TensorIndex.Ellipsis, 8..];
        return scope.MoveToOuter(x + F.gelu(F.scaled_dot_product_attention(query, key, value, mask)));
    }
}

public sealed class Memory : nn.Module<Tensor, Tensor, Tensor>
{
    private readonly LSTM lstm;

    public Memory() : base(nameof(Memory))
    {
        this.lstm = nn.LSTM(4, 3);
        RegisterComponents();
    }

    public override Tensor forward(Tensor x, Tensor image)
    {
        using var scope = torch.NewDisposeScope();
        Tensor hidden = torch.zeros([1, image.shape[0], 3], dtype: x.dtype, device: x.device);
        return scope.MoveToOuter(this.lstm.call(x.transpose(0, 1), (hidden, hidden)).Item1.transpose(0, 1));
    }
}

public sealed class Model : nn.Module<Tensor, Tensor, (Tensor, Tensor)>
{
    private readonly ModuleList<Conv2d> stem;
    private readonly ModuleList<Attention> blocks;
    private readonly Memory memory;

    public Model() : base(nameof(Model))
    {
        this.stem = nn.ModuleList<Conv2d>(nn.Conv2d(2, 4, 3, padding: 1));
        this.blocks = nn.ModuleList<Attention>(Repeated(3, () => new Attention()));
        this.memory = new Memory();
        RegisterComponents();
    }

    public override (Tensor, Tensor) forward(Tensor image, Tensor mask)
    {
        using var scope = torch.NewDisposeScope();
        Tensor x = F.max_pool2d(F.relu(this.stem[0].call(image)), [2, 2]);
        x = x.reshape(image.shape[0], 4, 4).transpose(1, 2);
        foreach (Attention layer in this.blocks)
        {
            x = layer.call(x, mask);
        }
        return (scope.MoveToOuter(this.memory.call(x, image)), scope.MoveToOuter(x.mean([1])));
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
