"""Mars on the cluster, through Ray Client, against NumPy's answers."""

import contextlib
import json
import os
import sys
from concurrent import futures

import mars
import mars.dataframe as md
import mars.tensor as mt
import numpy as np
import pandas as pd
import ray.data
from numpy.testing import assert_allclose


def main() -> None:
    given = json.loads(sys.argv[1])
    head = os.environ.pop("RAY_ADDRESS").rpartition(":")[0]
    ray.init(f"ray://{head}:{given['client_port']}")
    session = mars.new_ray_session(
        supervisor_cpu=given["supervisor_cpu"],
        supervisor_mem=given["supervisor_memory"],
        worker_num=given["workers"],
        worker_cpu=given["worker_cpu"],
        worker_mem=given["worker_memory"],
    )
    try:
        numbers = np.random.RandomState(0).rand(10_000, 4)
        assert_allclose(mt.tensor(numbers, chunk_size=2_500).sum().execute().fetch(), numbers.sum())

        frame = md.DataFrame(pd.DataFrame(numbers, columns=list("abcd")), chunk_size=2_500).execute()
        assert_allclose(frame.sum().execute().fetch(), numbers.sum(axis=0))
        described = frame.describe().execute().fetch().loc[["mean", "std", "min", "50%", "max"]]
        wanted = [
            numbers.mean(0),
            numbers.std(0, ddof=1),
            numbers.min(0),
            np.median(numbers, 0),
            numbers.max(0),
        ]
        assert_allclose(described, wanted)

        # Ray Data would free blocks by a call that Ray Client does not have.
        ray.data.context.DatasetContext.get_current().eager_free = False
        # Mars frees the blocks once this dataset is collected, so it needs a name of its own.
        from_mars = md.to_ray_dataset(frame)
        dataset = from_mars.filter(lambda row: row["a"] > 0.5)
        # Mars fails on pandas blocks, and of several blocks it reads the first again and again.
        dataset = dataset.repartition(1).map_batches(lambda table: table, batch_format="pyarrow")
        back = md.read_ray_dataset(dataset).execute().fetch()
        assert_allclose(back, numbers[numbers[:, 0] > 0.5])
    finally:
        # It waits only 5 s. What is left ends with this client.
        with contextlib.suppress(futures.TimeoutError):
            session.stop_server()
    seen = (
        f"Mars {mars.__version__}: tensor sum, DataFrame sum and describe, {len(back)} rows through Ray Data"
    )
    print(f"\n{given['marker']}{json.dumps({'seen': seen})}")


if __name__ == "__main__":
    main()
