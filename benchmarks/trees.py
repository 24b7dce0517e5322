"""CPU time of the tree kernel on one thread, beside scikit-learn and onnxruntime.

    python benchmarks/trees.py small
    python benchmarks/trees.py paper TRAIN.csv TEST.csv [LEARNER...]

`paper` takes UNSW-NB15's partitions, and needs `pip install onnxruntime skl2onnx`.
"""

import functools
import importlib
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import Bundle
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import TREE_LEARNERS, Member, Profile
from ids_plugin.learn.fit import BENIGN, ModelPool
from ids_plugin.learn.learners import Recipe, fit_learner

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


def onnx_predictor(estimator: Any, sample: Array) -> Callable[[Array], Array]:
    runtime, converter = importlib.import_module("onnxruntime"), importlib.import_module("skl2onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = converter.to_onnx(estimator, sample, options={"zipmap": False})
    session = runtime.InferenceSession(graph.SerializeToString(), options)
    return lambda rows: np.asarray(session.run(["label"], {"X": rows})[0])


def paper(train_file: str, test_file: str, *learners: str) -> None:
    train, test = pd.read_csv(train_file), pd.read_csv(test_file)
    encoded, unseen = (
        pd.get_dummies(part.drop(columns=["id", "attack_cat", "label"])) for part in (train, test)
    )
    rows, attack = encoded.to_numpy(np.float32), train["label"].to_numpy()
    # Repeated rows are left out, so that the cache of verdicts gains nothing.
    unseen = unseen.reindex(columns=encoded.columns, fill_value=0).drop_duplicates()
    fresh = np.array(unseen.to_numpy(np.float32), order="C")
    print(f"{len(fresh)} distinct rows of {rows.shape[1]} columns; µs a row")
    for learner in learners or TREE_LEARNERS:
        profile, pool = Profile("-".join([learner] * 3)), ModelPool(rows, np.where(attack, "attack", BENIGN))
        ours, verdicts = kernel_time(bundle_of(pool, profile, rows.shape[1]), fresh)
        print(f"{profile.detector}: kernel {ours:.2f}", flush=True)
        subsets = {member: pool.curriculum(member.role, member.fraction) for member in profile.members}
        fitted = {
            member: fit_learner(learner, {}, rows[each], attack[each]) for member, each in subsets.items()
        }
        rivals: dict[str, Predictors] = {
            "scikit-learn": {member: each.predict for member, each in fitted.items()},
            "onnxruntime": {member: onnx_predictor(each, rows[:1]) for member, each in fitted.items()},
        }
        for name, predictors in rivals.items():
            run = functools.partial(inspect, predictors, fresh, stop_early=name == "onnxruntime")
            spent, theirs = min((timed(run, len(fresh)) for _ in range(3)), key=lambda each: each[0])
            print(f"  {name} {spent:.2f} ({spent / ours:.1f}x), {np.sum(theirs != verdicts)} verdicts differ")


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"small": small, "paper": paper}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    with threadpool_limits(1):
        commands[sys.argv[1]](*sys.argv[2:])
