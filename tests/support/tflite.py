"""Building small TFLite files, and running them in LiteRT.

file = Builder()
x = file.input("x", (1, 4))
y = file.add("FULLY_CONNECTED", [x, weight, None], "FullyConnectedOptions", keep_num_dims=True)
path = file.save(tmp_path / "model.tflite", [y])
"""

import numpy as np
import pytest

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
litert = pytest.importorskip("ai_edge_litert.interpreter")
flatbuffers = pytest.importorskip("flatbuffers")

ENUMS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "mode": schema.MirrorPadMode,
}


def type_code(dtype):
    name = dtype if dtype in ("RESOURCE", "INT4", "STRING") else np.dtype(dtype).name.upper()
    return getattr(schema.TensorType, name)


class Builder:
    """One subgraph. A tensor is its index, and ``model`` is the schema's object for the file."""

    def __init__(self, model=None):
        self.model = model or schema.ModelT()
        if model is None:
            self.model.version, self.model.buffers = 3, [schema.BufferT()]
            self.model.subgraphs, self.model.operatorCodes = [], []
            self.model.signatureDefs, self.model.metadata = [], []
        self.index, self.graph = len(self.model.subgraphs), schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.model.subgraphs.append(self.graph)

    def subgraph(self):
        return Builder(self.model)

    def tensor(self, name=None, shape=(), dtype="float32", *, scale=None, zero_point=0, axis=0):
        """A size of -1 is free."""
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.graph.tensors)}" if name is None else name
        tensor.type, tensor.shape = type_code(dtype), [1 if n < 0 else n for n in shape]
        tensor.shapeSignature = list(shape) if -1 in shape else None
        if scale is not None:
            tensor.quantization = parameters = schema.QuantizationParametersT()
            parameters.scale, parameters.quantizedDimension = np.ravel(scale).tolist(), axis
            parameters.zeroPoint = np.broadcast_to(zero_point, np.size(scale)).tolist()
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, name, shape, dtype="float32", **quantization):
        self.graph.inputs.append(self.tensor(name, shape, dtype, **quantization))
        return self.graph.inputs[-1]

    def variable(self, name, shape, dtype="float32", **quantization):
        index = self.tensor(name, shape, dtype, **quantization)
        self.graph.tensors[index].isVariable = True
        return index

    def buffer(self, content):
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(content, np.uint8)
        return len(self.model.buffers) - 1

    def constant(self, array, name=None, **quantization):
        array = np.asarray(array)
        index = self.tensor(name, array.shape, array.dtype, **quantization)
        self.graph.tensors[index].buffer = self.buffer(array.tobytes())
        return index

    def add(self, kind, inputs, table=None, *, outputs=None, custom=None, version=1, **options):
        """Append an operator, and give its result, or the list if it has not just one.

        An input is a tensor, a NumPy array or None. ``outputs`` are tensors, by default one of
        float32. ``table`` names the options' class, and ``custom`` is a custom operator's bytes.
        """
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind if custom is None else "CUSTOM")
        code.deprecatedBuiltinCode, code.version = min(code.builtinCode, 127), version
        if custom is not None:
            code.customCode, operator.customOptions = kind, list(custom)
        operator.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(code)
        operator.inputs = [
            -1 if x is None else x if isinstance(x, int) else self.constant(x) for x in inputs
        ]
        operator.outputs = [self.tensor()] if outputs is None else list(outputs)
        if table is not None:
            union = "" if hasattr(schema.BuiltinOptions, table) else "2"
            number = getattr(getattr(schema, f"BuiltinOptions{union}"), table)
            setattr(operator, f"builtinOptions{union}Type", number)
            setattr(operator, f"builtinOptions{union}", _options(table, options))
        self.graph.operators.append(operator)
        return operator.outputs[0] if len(operator.outputs) == 1 else operator.outputs

    def returns(self, outputs):
        """Set the outputs, and give the subgraph's index."""
        self.graph.outputs = list(outputs)
        return self.index

    def signature(self, key, inputs, outputs):
        """``inputs`` and ``outputs`` map names to tensors."""
        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, self.index
        signature.inputs, signature.outputs = (
            [schema.TensorMapT(name, index) for name, index in side.items()]
            for side in (inputs, outputs)
        )
        self.model.signatureDefs.append(signature)

    def content(self, outputs=None):
        if outputs is not None:
            self.returns(outputs)
        return self.pack(self.model)

    @staticmethod
    def pack(model):
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, path, outputs=None):
        path.write_bytes(self.content(outputs))
        return path


def _options(table, options):
    made = getattr(schema, f"{table}T")()
    for key, value in options.items():
        first, *rest = key.split("_")
        field = first + "".join(word.title() for word in rest)
        assert hasattr(made, field), f"{table} has no {key}"
        if key in ENUMS and isinstance(value, str):
            value = getattr(ENUMS[key], value)
        elif key.endswith("type") and not isinstance(value, int):
            value = type_code(value)
        setattr(made, field, value)
    return made


def run_litert(model, *calls, reference=False):
    """The outputs of each of ``calls`` in a row. A call is a list of the inputs in order."""
    interpreter = litert.Interpreter(
        model_content=model if isinstance(model, bytes) else model.read_bytes(),
        experimental_op_resolver_type=litert.OpResolverType["BUILTIN_REF" if reference else "AUTO"],
    )
    inputs = [slot["index"] for slot in interpreter.get_input_details()]
    for index, array in zip(inputs, calls[0], strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    results = []
    for arrays in calls:
        for index, array in zip(inputs, arrays):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        results.append(
            [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]
        )
    return results
