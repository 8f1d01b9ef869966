"""Random tree ensembles of ai.onnx.ml, whose thresholds lie on a grid that the inputs hit."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
FEATURES = 4
GRID = np.arange(-3, 4) / 2


def rows(count=203, dtype=np.float32):
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "i":
        return random.integers(-2, 3, (count, FEATURES)).astype(dtype)
    grid = GRID.astype(dtype)
    near = [np.nextafter(grid, dtype(end)) for end in (-9, 9)]
    items = np.concatenate([grid, grid, *near, [np.nan] * 3, [np.inf, -np.inf, -0.0]])
    return random.choice(items, (count, FEATURES)).astype(dtype)


def by_ids(seed, prefix, targets, *, trees=5, depth=3, modes=MODES, low=-1, grid=GRID):
    """Attributes of opset 1. ``targets(tree, random)`` lists those of one leaf."""
    random, nodes, weights = np.random.default_rng(seed), [], []

    def grow(tree, level, ids):
        own, place = next(ids), len(nodes)
        nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0, 0))
        if level == depth or (level + tree > 1 and random.random() < 0.15):
            for target in targets(tree, random):
                weights.append((tree, own, int(target), random.uniform(low, 1) / trees))
        else:
            test = str(random.choice(modes)), int(random.integers(FEATURES)), random.choice(grid)
            children = grow(tree, level + 1, ids), grow(tree, level + 1, ids)
            nodes[place] = (tree, own, *test, *children, int(random.integers(2)))
        return own

    for tree in range(trees):
        grow(tree, 0, iter(range(2 ** (depth + 1))))
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in (*names.split(), "missing_value_tracks_true")]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, map(list, [*zip(*nodes), *zip(*weights)])))


def regressor(seed, targets=1, pick=None, **options):
    shape = {key: options.pop(key) for key in ("trees", "depth", "modes", "grid") if key in options}
    attrs = by_ids(seed, "target", pick or (lambda *_: range(targets)), **shape)
    return "TreeEnsembleRegressor", attrs | {"n_targets": targets} | options


def classifier(seed, labels, pick, low=-1, **options):
    kind = "strings" if isinstance(labels[0], str) else "int64s"
    attrs = by_ids(seed, "class", pick, low=low) | {f"classlabels_{kind}": labels}
    return "TreeEnsembleClassifier", attrs | options


def by_places(seed, dtype, targets=2, trees=4, **options):
    """A TreeEnsemble of opset 5, of full trees with three levels of splits."""
    random, count = np.random.default_rng(seed), 7 * trees
    tree, place = np.divmod(np.arange(count), 7)
    modes, is_last = random.choice([0, 1, 2, 3, 4, 5, 6, 6], count), place > 2
    child = np.where(is_last, 8 * tree + 2 * (place - 3), 7 * tree + 2 * place + 1)
    sets = [[*random.choice(3, random.integers(1, 4), False), np.nan] for _ in modes[modes == 6]]
    lists = {
        "tree_roots": 7 * np.arange(trees),
        "nodes_featureids": random.integers(FEATURES, size=count),
        "nodes_truenodeids": child,
        "nodes_falsenodeids": child + 1,
        "nodes_trueleafs": is_last,
        "nodes_falseleafs": is_last,
        "nodes_missing_value_tracks_true": random.integers(2, size=count),
        "leaf_targetids": random.integers(targets, size=8 * trees),
    }
    tensors = {
        "nodes_modes": modes.astype(np.uint8),
        "nodes_splits": random.choice(GRID, count).astype(dtype),
        "membership_values": np.concatenate(sets).astype(dtype),
        "leaf_weights": random.normal(size=8 * trees).astype(dtype),
    }
    attrs = {key: x.astype(int).tolist() for key, x in lists.items()}
    attrs |= {key: numpy_helper.from_array(x) for key, x in tensors.items()}
    return "TreeEnsemble", attrs | {"n_targets": targets} | options


def model_of(*ensembles, dtype=np.float32, before=(), constants=None, batch="rows"):
    """All the ensembles side by side. They read the last result of ``before``, or else ``x``."""
    code, nodes, outputs = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), list(before), []
    source = before[-1].output[0] if before else "x"
    for index, (kind, attrs) in enumerate(ensembles):
        types = {f"y{index}": code if kind == "TreeEnsemble" else TensorProto.FLOAT}
        if kind == "TreeEnsembleClassifier":
            label = TensorProto.STRING if "classlabels_strings" in attrs else TensorProto.INT64
            types = {f"label{index}": label} | types
        nodes.append(helper.make_node(kind, [source], list(types), domain="ai.onnx.ml", **attrs))
        outputs += [helper.make_tensor_value_info(*pair, None) for pair in types.items()]
    x = helper.make_tensor_value_info("x", code, [batch, FEATURES])
    stored = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    version = 5 if ensembles[0][0] == "TreeEnsemble" else 3
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", version)]
    graph = helper.make_graph(nodes, "trees", [x], outputs, stored)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)
