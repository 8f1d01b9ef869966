"""Map a model over a Dask array on a local cluster: python examples/dask_array.py

For several machines, give ``Client`` the address of their scheduler. Each worker needs graphwright,
and compiles the model for its own processor as it unpickles it.
"""

import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
import small_model
from dask.distributed import Client, LocalCluster

import graphwright as gw


def classify(images: np.ndarray, model) -> np.ndarray:
    """One chunk, which the worker runs in batches of its own."""
    return model.run({"image": images}, memory="64MB")["probabilities"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "small.onnx")
        small_model.write(source)
        model = gw.compile(source, threads=1)

        # Only the rows are chunked: each task needs whole images.
        random = da.random.default_rng(0)
        images = random.random((1000, 3, 32, 32), np.float32, chunks=(250, -1, -1, -1))

        with (
            LocalCluster(
                n_workers=2,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                local_directory=folder,
            ) as cluster,
            Client(cluster) as client,
        ):
            # The model is pickled once for each worker, and not for each chunk.
            shared = client.scatter(model, broadcast=True, hash=False)
            probabilities = images.map_blocks(
                classify,
                shared,
                drop_axis=(2, 3),
                chunks=(images.chunks[0], (10,)),
                meta=np.empty((0, 0), np.float32),
            ).compute()

        expected = model(images.compute(scheduler="synchronous"))
    np.testing.assert_allclose(probabilities, expected, rtol=1e-4, atol=1e-6)
    print(f"probabilities of shape {probabilities.shape}, the same as from one batch")


if __name__ == "__main__":  # The workers import this file.
    main()
