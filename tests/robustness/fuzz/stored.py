"""What the product stores, mutated. A bundle's checksums are mended, as a forger would mend them."""

import contextlib
import gzip
import hashlib
import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ids_plugin.detect import folder as folders
from ids_plugin.detect.bundle import EnsembleBundle, find_bundle, load_detector, read_manifest
from ids_plugin.detect.graph import Graph, GraphScorer
from ids_plugin.detect.inspection import CounterInspection
from ids_plugin.detect.model import Model
from ids_plugin.errors import IdsError
from ids_plugin.exports.protocols import saved
from ids_plugin.exports.protocols.streams import Streams
from ids_plugin.sinks.spool import MIB, Spool
from ids_plugin.sinks.troubles import Troubles
from tests.decode.fuzz import RANDOM, mutate
from tests.detect import graphs as sample_graphs
from tests.detect.samples import COLUMNS, awkward_rows
from tests.subscribers.probe import Probe

TESTS = Path(__file__).parents[2]
BUNDLE = TESTS / "detect/format-1"
_ODD_VALUES = [None, True, -1, 0, 1 << 70, 0.5, float("nan"), float("inf"), "", "../x", "a\nb", [], [[]], {}]


def _use(detector, rows=None):
    rows = awkward_rows()[: RANDOM.choice([1, 70, 400])] if rows is None else rows
    assert (detector.judge(rows).kind < len(detector.kinds)).all()
    detector.explain(rows[0])


def _changed_array(array):
    if not array.size or RANDOM.random() < 0.1:
        return RANDOM.choice([array.ravel()[1:], array.ravel()[:0], array[None], np.zeros(3)])
    changed = array.copy()
    changed.reshape(-1).view(np.uint8)[RANDOM.randrange(array.nbytes)] = RANDOM.choice(
        [0, 1, *RANDOM.randbytes(2)]
    )
    return changed


def trees(_):
    """Whatever passes the checks is run, without the self-check that a forger could satisfy."""
    manifest, document = read_manifest(BUNDLE), folders.read_document(BUNDLE)
    names = {name for profile in manifest.profiles.values() for name in profile.model_names}
    models = {name: Model(**folders.read_archive(BUNDLE, document, name)) for name in names}
    while True:
        profile = RANDOM.choice(sorted(manifest.profiles))
        name = RANDOM.choice(sorted(manifest.profile(profile).model_names))
        field = RANDOM.choice([*Model._fields, "trees", "trees", "nodes", "nodes", "nodes"])
        model = models[name]._replace(**{field: _changed_array(getattr(models[name], field))})
        try:
            with np.errstate(all="ignore"):
                detector = CounterInspection(manifest, profile, models | {name: model})
        except ValueError:
            pass
        else:
            with np.errstate(all="ignore"):
                _use(detector)
        yield 1


def specialists(_):
    """The shipped ensemble. Whatever can answer a self-check is run, as a forger would store its answers."""
    folder = find_bundle("nsl-kdd")
    manifest, document = read_manifest(folder), folders.read_document(folder)
    parts = {name: folders.read_archive(folder, document, name) for name in document["parts"]}
    rows = parts.pop("self-check")["rows"][:16]
    fields = [(name, field) for name in parts if not name.startswith("extra-") for field in parts[name]]
    bundle = EnsembleBundle(manifest, parts, rows)
    bundle.detector().answers(rows)
    while True:
        # A forest has many more arrays than the parts that only an ensemble has, and a fuzzer of its own.
        name, field = RANDOM.choices(fields, [1 if field in Model._fields else 5 for _, field in fields])[0]
        changed = parts | {name: parts[name] | {field: _changed_array(parts[name][field])}}
        with np.errstate(all="ignore"):
            try:
                detector = replace(bundle, parts=changed).detector(exact=RANDOM.random() < 0.5)
                detector.answers(rows)
            except Exception as error:  # Loading reports any of them as damage.
                assert str(error) != "index is out of bounds", "compiled code met a wild index"
            else:
                _use(detector, rows)
        yield 1


def graphs(_):
    """A user's first stage, byte by byte."""
    sound = [each.SerializeToString() for each in (sample_graphs.linear(), sample_graphs.tree())]
    while True:
        graph = Graph(_changed_array(np.frombuffer(RANDOM.choice(sound), np.uint8)), np.array([], str))
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):
            assert len(GraphScorer(graph, COLUMNS)(awkward_rows()[:70])) == 70
        yield 1


def _changed_json(value):
    if not value or not isinstance(value, dict | list) or RANDOM.random() < 0.1:
        return RANDOM.choice(_ODD_VALUES)
    changed, key = value.copy(), RANDOM.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = _changed_json(value[key])
    if RANDOM.random() < 0.1:
        del changed[key]
    return changed


@contextlib.contextmanager
def _works_or_is_refused():
    try:
        yield
    except IdsError as error:
        assert "\n" not in str(error), error


def bundles(folder):
    shutil.copytree(BUNDLE, folder, dirs_exist_ok=True)
    sound = folders.read_document(folder)
    while True:
        document, part = _changed_json(sound), RANDOM.choice(["kind", "self-check", "G-HGB-100"])
        if not isinstance(document, dict) or RANDOM.random() < 0.3:
            packed = mutate(next(BUNDLE.glob(f"{part}.*")).read_bytes())
            document = sound | {"parts": sound["parts"] | {part: hashlib.sha256(packed).hexdigest()}}
            (folder / folders._file_name(part, document["parts"][part])).write_bytes(packed)
        (folder / folders.MANIFEST).write_text(
            json.dumps(document | {"checksum": folders._checksum(document)})
        )
        with _works_or_is_refused():
            _use(load_detector(folder, RANDOM.choice(sorted(sound["profiles"]))))
        yield 1


def _open_spool(path):
    with contextlib.closing(Spool(path, MIB, Troubles("sink"))) as spool:
        assert all(isinstance(entry.message.text, bytes) for entry in spool.take(100, 0))


def state(folder):
    """A damaged file is refused in one line, or it opens with what can be believed."""
    spool = gzip.decompress((TESTS / "sinks/spool-format-1.sqlite.gz").read_bytes())
    used = [at for at, byte in enumerate(spool) if byte]
    journal = (TESTS / "subscribers/format-1.state").read_bytes()
    templates = (TESTS / "exports/templates-format-1.json").read_bytes()
    while True:
        damaged = bytearray(spool)
        damaged[RANDOM.choice(used)] = RANDOM.randrange(256)
        (folder / "spool.sqlite").write_bytes(damaged)
        (folder / "subscribers.state").write_bytes(mutate(journal))
        forged = json.dumps(_changed_json(json.loads(templates))).encode()
        (folder / "templates.json").write_bytes(RANDOM.choice([mutate(templates), forged]))
        with _works_or_is_refused():
            _open_spool(folder / "spool.sqlite")
        with _works_or_is_refused():
            Probe(folder, live=True, n4_peers=["10.4.0.0/24"], max_sessions=16)
        with _works_or_is_refused():
            saved.restore(Streams(Counter()), folder / "templates.json", 0)
        yield 3
