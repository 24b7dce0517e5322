"""CPU time of the tree kernel on one thread, beside scikit-learn and onnxruntime.

    python benchmarks/trees.py small
    python benchmarks/trees.py paper TRAIN.csv TEST.csv [LEARNER...]

`paper` takes UNSW-NB15's partitions. Both need the extra `bench`.
"""

import functools
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import skl2onnx
from threadpoolctl import threadpool_limits

from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import Bundle
from ids_plugin.detect.detector import Detector
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.model import Model
from ids_plugin.detect.profile import TREE_LEARNERS, Member, Profile
from ids_plugin.detect.runtime import open_session
from ids_plugin.learn.examples import distinct_rows
from ids_plugin.learn.export import export
from ids_plugin.learn.fit import BENIGN, Fitter, ModelPool
from ids_plugin.learn.learners import Recipe
from ids_plugin.learn.sources import Selection, gather

Predictors = Mapping[Member, Callable[[Array], Array]]


def timed(run: Callable[[], Any], count: int) -> tuple[float, Any]:
    """Microseconds for each of `count` items, and the result."""
    start = time.process_time()
    result = run()
    return (time.process_time() - start) / count * 1e6, result


def kernel_time(bundle: Bundle, rows: Array, batch: int = 1 << 20) -> tuple[float, Array]:
    """The best of five runs, each with an empty cache."""
    batches = [rows[start : start + batch] for start in range(0, len(rows), batch)]
    runs = [
        timed(functools.partial(list, map(bundle.detector().judge, batches)), len(rows)) for _ in range(5)
    ]
    return min(spent for spent, _ in runs), np.concatenate([verdicts.attack for verdicts in runs[0][1]])


def bundle_of(pool: ModelPool, profile: Profile, columns: int) -> Bundle:
    return pool.bundle(Manifest("benchmark", "none", tuple(map(str, range(columns))), {"balanced": profile}))


def small() -> None:
    random = np.random.default_rng(0)
    rows = random.normal(0, 4, (100_000, 64)).round().astype(np.float32)
    signal = (rows[:, :6] > 6).sum(axis=1) + (rows[:, 6:12] * rows[:, 12:18] > 30).sum(axis=1)
    kinds = rows[:, 20:28].argmax(axis=1).astype(str)
    labels = np.where(signal + random.normal(0, 0.2, len(rows)) > 1.5, kinds, BENIGN)
    boosting = {"max_iter": 100, "max_depth": 6, "early_stopping": False}
    pool = ModelPool(rows[:20_000], labels[:20_000], recipe=Recipe({"HGB": boosting}))
    fresh = rows[20_000:]
    for name in ("HGB", "HGB-HGB-HGB"):
        bundle = bundle_of(pool, Profile(name), rows.shape[1])
        print(f"{name}, 100 trees of depth 6, 64 columns; µs a row")
        for batch in (1, 16, 256, 8192):
            spent, _ = kernel_time(bundle, fresh[: batch * 2000], batch)
            print(f"  distinct rows, batches of {batch}: {spent:.2f}")
        print(f"  200 rows, shuffled: {kernel_time(bundle, fresh[random.integers(0, 200, 80_000)])[0]:.3f}")
        print(f"  runs of equal rows: {kernel_time(bundle, fresh[:200].repeat(400, axis=0))[0]:.3f}")
        explain = bundle.detector().explain
        explain(fresh[0])  # loads the kernel
        print(f"  explain: {timed(functools.partial(list, map(explain, fresh[:1000])), 1000)[0]:.0f}")


def inspect(predictors: Predictors, rows: Array, stop_early: bool) -> Array:
    """The paper's method asks a whole branch. `stop_early` asks no further once an expert agrees."""
    first, *experts = predictors
    verdicts = predictors[first](rows).astype(bool)
    for role, said, chosen in (
        ("EM", False, np.flatnonzero(~verdicts)),
        ("EB", True, np.flatnonzero(verdicts)),
    ):
        branch, dissent = rows[chosen], np.ones(len(chosen), bool)
        for expert in experts:
            if expert.role == role and dissent.any():
                asked = np.flatnonzero(dissent) if stop_early else slice(None)
                dissent[asked] &= predictors[expert](branch[asked]) != said
        verdicts[chosen[dissent]] = not said
    return verdicts


def to_onnx(estimator: Any, columns: int) -> bytes:
    graph = skl2onnx.to_onnx(estimator, np.zeros((1, columns), np.float32), options={"zipmap": False})
    return bytes(graph.SerializeToString())


def onnx_predictor(estimator: Any, columns: int) -> Callable[[Array], Array]:
    session = open_session(np.frombuffer(to_onnx(estimator, columns), np.uint8))
    return lambda rows: np.asarray(session.run(["label"], {"X": rows})[0])


def paper(train_file: str, test_file: str, *learners: str) -> None:
    train, test = (
        gather([Path(file)], "unsw-nb15", Selection(leaking=True)).table for file in (train_file, test_file)
    )
    columns = train.model_columns()
    rows, fresh = train.encoded(columns), test.encoded(columns)
    fresh = fresh[distinct_rows(fresh)]  # so that the cache of verdicts gains nothing
    print(f"{len(fresh)} distinct rows of {fresh.shape[1]} columns; µs a row")
    for learner in learners or TREE_LEARNERS:
        # One kind, since the other runtimes name none.
        compare(
            ModelPool(rows, np.where(train.attack, "attack", BENIGN)), Profile("-".join([learner] * 3)), fresh
        )


def compare(pool: ModelPool, profile: Profile, rows: Array) -> None:
    """The runtimes take turns, so that a busy spell falls on all. Each keeps its best of three."""
    estimators: dict[Member, Any] = {}

    def keeping(fitter: Fitter, members: Sequence[Member]) -> Iterable[Model]:
        estimators.update(zip(members, map(fitter.binary, members), strict=True))
        return map(export, estimators.values())

    pool.fit(profile.members, keeping)
    bundle = bundle_of(pool, profile, rows.shape[1])
    rivals: dict[str, Predictors] = {
        "scikit-learn": {member: each.predict for member, each in estimators.items()},
        "onnxruntime": {member: onnx_predictor(each, rows.shape[1]) for member, each in estimators.items()},
    }
    runs: dict[str, list[tuple[float, Array]]] = {name: [] for name in ("kernel", *rivals)}
    for _ in range(3):
        runs["kernel"].append(timed(functools.partial(attacks, bundle.detector(), rows), len(rows)))
        for name, predictors in rivals.items():
            run = functools.partial(inspect, predictors, rows, stop_early=name == "onnxruntime")
            runs[name].append(timed(run, len(rows)))
    best = {name: min(each, key=lambda run: run[0]) for name, each in runs.items()}
    ours, verdicts = best.pop("kernel")
    print(f"{profile.detector}: kernel {ours:.2f}")
    for name, (spent, theirs) in best.items():
        differing = np.sum(theirs != verdicts)
        print(f"  {name} {spent:.2f} ({spent / ours:.1f}x), {differing} verdicts differ", flush=True)


def attacks(detector: Detector, rows: Array) -> Array:
    return detector.judge(rows).attack


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"small": small, "paper": paper}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    with threadpool_limits(1):
        commands[sys.argv[1]](*sys.argv[2:])
