"""Write models with TensorFlow, each beside the results that TensorFlow gives for it.

    python -m tests.frontends.tensorflow.make_fixtures

renews ``fixtures.zip``, which the tests use where TensorFlow is not installed.
"""

import tempfile
import zipfile
import zlib
from functools import partial
from pathlib import Path

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import meta_graph

from tests.frontends.tensorflow.examples import ARCHIVE, write_calls
from tests.frontends.tensorflow.flows import FLOWS
from tests.frontends.tensorflow.operators import CASES, Draw
from tests.frontends.tensorflow.saved_models import SAVED


def write_frozen(build, d, folder, functional=True):
    (tf.enable_control_flow_v2 if functional else tf.disable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as graph, tf.Session() as session:
            outputs = {f"y{i}": tf.identity(y, f"y{i}") for i, y in enumerate(build(d))}
            results = session.run(outputs, d.feeds)
    finally:
        tf.enable_control_flow_v2()
    meta = tf.MetaGraphDef(
        graph_def=tf.graph_util.extract_sub_graph(graph.as_graph_def(), [*outputs])
    )
    meta_graph.strip_graph_default_valued_attrs(meta)
    (folder / "model.pb").write_bytes(meta.graph_def.SerializeToString())
    kept = {node.name for node in meta.graph_def.node}
    return [({x.op.name: array for x, array in d.feeds.items() if x.op.name in kept}, results)]


def write_saved(build, d, folder):
    calls = build(d, str(folder / "model"))
    with tf.Graph().as_default(), tf.Session() as session:
        meta = tf.saved_model.load(session, ["serve"], str(folder / "model"))
        ports = meta.signature_def["serving_default"]
        wanted = {key: info.name for key, info in ports.outputs.items()}
        feeds = ({ports.inputs[key].name: x for key, x in given.items()} for given in calls)
        return [(given, session.run(wanted, fed)) for given, fed in zip(calls, feeds)]


WRITERS = {
    **{name: partial(write_frozen, build) for name, build in CASES.items()},
    **{f"{name}_v1": partial(write_frozen, x, functional=False) for name, x in FLOWS.items()},
    **{f"{name}_v2": partial(write_frozen, build) for name, build in FLOWS.items()},
    **{name: partial(write_saved, build) for name, build in SAVED.items()},
}


def write(name, seed, folder, writer=None):
    folder.mkdir(exist_ok=True)
    write_calls(folder, (writer or WRITERS[name])(Draw([zlib.crc32(name.encode()), seed]), folder))
    return folder


def main():
    with tempfile.TemporaryDirectory() as temporary, zipfile.ZipFile(ARCHIVE, "w") as archive:
        for name in WRITERS:
            write(name, 0, Path(temporary, name))
        for path in sorted(Path(temporary).rglob("*")):
            if path.is_file() and path.name != "fingerprint.pb":
                member = zipfile.ZipInfo(str(path.relative_to(temporary)))
                archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main()
