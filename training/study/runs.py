"""One run of the paper's experiment: fit every role's models, then score and time them on the test rows."""

import time
from collections.abc import Mapping

from ids_plugin.compiled import Array
from ids_plugin.detect.inspection import CounterInspection
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.model import Model
from ids_plugin.detect.profile import KIND_MODEL, LEARNERS, TREE_LEARNERS, Profile
from ids_plugin.learn.examples import distinct_rows
from ids_plugin.learn.fit import NO_KIND_STEP, ModelPool
from ids_plugin.learn.learners import Recipe
from ids_plugin.learn.metrics import measure
from ids_plugin.learn.sweep import detectors_of
from ids_plugin.learn.table import Table
from ids_plugin.learn.train import pool_for
from training.study.paper import Cost, Figures

_TIMINGS = 5


def run(title: str, train: Table, test: Table, recipe: Recipe) -> Figures:
    pool, columns = pool_for(train, recipe)
    profiles = [Profile(name) for name in detectors_of(LEARNERS, TREE_LEARNERS)]
    pool.fit(member for profile in profiles for member in profile.members)
    rows = test.encoded(columns)
    scores, attack = pool.scorer(rows), test.attack
    fresh = rows[distinct_rows(rows)]  # a repeated row would be answered from the cache
    return Figures(
        title,
        {profile.detector: measure(attack, profile.decide(scores)[0]) for profile in profiles},
        {learner: _cost(pool, learner, columns, fresh) for learner in LEARNERS},
    )


def _cost(pool: ModelPool, learner: str, columns: tuple[str, ...], rows: Array) -> Cost:
    # No profile has LR experts, which table 7 times. So the models take their places under DT's names.
    triple = Profile("DT-DT-DT")
    models = {member.name: pool.model(member._replace(learner=learner)) for member in triple.members}
    manifest = Manifest("study", "", columns, {"G": Profile("DT"), "all": triple}, kinds=("attack",))
    first, whole = (_microseconds(manifest, name, models, rows) for name in manifest.profiles)
    return Cost(first, whole, sum(array.nbytes for model in models.values() for array in model) / 1e6)


def _microseconds(manifest: Manifest, profile: str, models: Mapping[str, Model], rows: Array) -> float:
    spent = []
    for _ in range(_TIMINGS):
        detector = CounterInspection(manifest, profile, {**models, KIND_MODEL: NO_KIND_STEP})
        began = time.process_time()
        detector.judge(rows)
        spent.append(time.process_time() - began)
    return min(spent) / len(rows) * 1e6
