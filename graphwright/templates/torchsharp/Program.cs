// Runs a model for graphwright. The arguments are the files of the weights, inputs and outputs.

using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
using TorchSharp;

using var noGrad = torch.no_grad();
using var model = Converted.Model.Load(args[0]);

using var reader = new BinaryReader(File.OpenRead(args[1]));
var inputs = new object[reader.Read7BitEncodedInt()];
for (var i = 0; i < inputs.Length; i++)
{
    reader.ReadString();
    inputs[i] = torch.Tensor.Load(reader);
}

var result = model.GetType().GetMethod("forward").Invoke(model, inputs);
var outputs = result is ITuple tuple ? Enumerable.Range(0, tuple.Length).Select(i => tuple[i]).ToArray() : [result];

using var writer = new BinaryWriter(File.Create(args[2]));
writer.Write7BitEncodedInt(outputs.Length);
for (var i = 0; i < outputs.Length; i++)
{
    writer.Write(i.ToString());
    ((torch.Tensor)outputs[i]).contiguous().Save(writer);
}
