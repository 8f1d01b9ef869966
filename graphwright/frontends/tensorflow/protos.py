"""The part of TensorFlow's protobuf messages that is read, in a descriptor pool of our own.

A map is declared as what it is on the wire: a repeated message with a key and a value.
"""

from __future__ import annotations

from typing import Any

from graphwright.frontends.common.protobuf import declare

_MESSAGES = {
    "Dim": "size=1:int64",
    "Shape": "dim=2:*Dim unknown_rank=3:bool",
    "Tensor": """dtype=1:int32 tensor_shape=2:Shape tensor_content=4:bytes float_val=5:*float
        double_val=6:*double int_val=7:*int32 string_val=8:*bytes scomplex_val=9:*float
        int64_val=10:*int64 bool_val=11:*bool dcomplex_val=12:*double half_val=13:*int32
        uint32_val=16:*uint32 uint64_val=17:*uint64""",
    "FunctionName": "name=1:string",
    "List": """s=2:*bytes i=3:*int64 f=4:*float b=5:*bool type=6:*int32 shape=7:*Shape
        tensor=8:*Tensor func=9:*FunctionName""",
    "AttrValue": """list=1:List s=2:bytes i=3:int64 f=4:float b=5:bool type=6:int32 shape=7:Shape
        tensor=8:Tensor placeholder=9:string func=10:FunctionName""",
    "Attr": "key=1:string value=2:AttrValue",
    "NodeDef": "name=1:string op=2:string input=3:*string attr=5:*Attr",
    "ArgDef": "name=1:string type=3:int32",
    "OpDef": """name=1:string input_arg=2:*ArgDef output_arg=3:*ArgDef is_stateful=17:bool
        control_output=20:*string""",
    "Pair": "key=1:string value=2:string",
    "FunctionDef": "signature=1:OpDef node_def=3:*NodeDef ret=4:*Pair control_ret=6:*Pair",
    "Library": "function=1:*FunctionDef",
    "Versions": "producer=1:int32",
    "GraphDef": "node=1:*NodeDef library=2:Library versions=4:Versions",
    "TensorInfo": "name=1:string dtype=2:int32 tensor_shape=3:Shape",
    "Port": "key=1:string value=2:TensorInfo",
    "SignatureDef": "inputs=1:*Port outputs=2:*Port",
    "Signature": "key=1:string value=2:SignatureDef",
    "NodeList": "value=1:*string",
    "CollectionDef": "node_list=1:NodeList",
    "Collection": "key=1:string value=2:CollectionDef",
    "MetaInfo": "tags=4:*string",
    "SaverDef": "restore_op_name=3:string",
    "MetaGraphDef": """meta_info_def=1:MetaInfo graph_def=2:GraphDef saver_def=3:SaverDef
        collection_def=4:*Collection signature_def=5:*Signature""",
    "SavedModel": "saved_model_schema_version=1:int64 meta_graphs=2:*MetaGraphDef",
    "BundleHeader": "num_shards=1:int32 endianness=2:int32",
    "BundleEntry": """dtype=1:int32 shape=2:Shape shard_id=3:int32 offset=4:int64 size=5:int64
        crc32c=6:fixed32""",
}
_CLASSES = declare("graphwright.tensorflow", _MESSAGES, unions=["AttrValue"])

AttrValue = _CLASSES["AttrValue"]
BundleEntry = _CLASSES["BundleEntry"]
BundleHeader = _CLASSES["BundleHeader"]
GraphDef = _CLASSES["GraphDef"]
SavedModel = _CLASSES["SavedModel"]


def as_dict(entries: Any) -> dict[str, Any]:
    """A map field. As in protobuf, the last of two equal keys counts."""
    return {entry.key: entry.value for entry in entries}
