"""Model bundles: find, load and save them."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect import drift, exemption
from ids_plugin.detect.detector import Detector
from ids_plugin.detect.folder import MANIFEST, read_archive, read_document, write_folder
from ids_plugin.detect.graph import Graph
from ids_plugin.detect.inspection import CounterInspection
from ids_plugin.detect.manifest import Manifest, manifest_from_json
from ids_plugin.detect.model import Model
from ids_plugin.detect.profile import ONNX, SPECIALISTS, Member
from ids_plugin.detect.specialists.ensemble import SpecialistEnsemble
from ids_plugin.errors import IdsError, UsageError

_PACKAGE = Path(__file__).parent.parent
_SHIPPED = (_PACKAGE.parent / "models", _PACKAGE / "models")  # in a checkout; in a wheel
_SELF_CHECK, _EXTRA = "self-check", "extra-"

Parts = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Bundle:
    """A whole bundle in memory."""

    manifest: Manifest
    models: Mapping[str, Model | Graph]
    check_rows: Array
    check_verdicts: Array  # for each profile, in order of their names: the three arrays of Verdicts
    extras: Mapping[str, Array] = field(default_factory=dict)

    def detector(self, profile: str = "balanced") -> Detector:
        detector = CounterInspection(self.manifest, profile, self.models)
        expected = self.check_verdicts[sorted(self.manifest.profiles).index(profile)]
        passes = len(self.check_rows) > 0 and np.array_equal(detector.judge(self.check_rows), expected)
        return _checked(detector, passes, self.extras)

    def save(self, folder: str | Path) -> None:
        parts = {name: model._asdict() for name, model in self.models.items()}
        parts[_SELF_CHECK] = {"rows": self.check_rows, "verdicts": self.check_verdicts}
        _write(folder, asdict(self.manifest), parts, self.extras)


@dataclass(frozen=True)
class EnsembleBundle:
    """A whole bundle of specialists in memory."""

    manifest: Manifest
    parts: Parts
    check_rows: Array
    extras: Mapping[str, Array] = field(default_factory=dict)

    def detector(self, profile: str = "balanced", *, exact: bool = False) -> SpecialistEnsemble:
        return SpecialistEnsemble(self.manifest, profile, self.parts.__getitem__, exact=exact)

    def save(self, folder: str | Path) -> None:
        answers = [self.detector(name).answers(self.check_rows) for name in sorted(self.manifest.profiles)]
        check = {"rows": self.check_rows, "answers": np.array(answers, np.float32)}
        _write(folder, asdict(self.manifest), {**self.parts, _SELF_CHECK: check}, self.extras)


def _checked(detector: Detector, passes: bool, extras: Mapping[str, Array]) -> Detector:
    detector.usual = extras.get(drift.EXTRA)
    if detector.usual is not None:
        drift.check(detector.usual, len(detector.columns))
    if not passes:
        raise IdsError(
            f"model {detector.model!r} failed its self-check: its verdicts differ from those at "
            "training; reinstall ids-plugin or train the model again"
        )
    return detector


def amend_bundle(
    source: str | Path, out: Path, parts: Parts, extras: Mapping[str, Array], card: Mapping[str, Any]
) -> None:
    """Copy a bundle under the name of its new folder, with these parts, extras and card entries."""
    with _reading(source) as folder:
        document = read_document(folder)
        kept = {part: read_archive(folder, document, part) for part in document["parts"]}
    document |= {"name": out.resolve().name, "card": {**document["card"], **card}}
    _write(out, document, {**kept, **parts}, extras)


def _write(
    folder: str | Path, document: Mapping[str, Any], parts: Parts, extras: Mapping[str, Array]
) -> None:
    parts = {**parts, **{_EXTRA + name: {"array": array} for name, array in extras.items()}}
    try:
        write_folder(Path(folder).resolve(), document, parts)
    except OSError as error:
        raise IdsError(
            f"cannot write the model to {folder}: {error.strerror}; choose another folder"
        ) from error


def shipped_models() -> dict[str, Path]:
    """The bundles that come with the package, by name."""
    return {path.parent.name: path.parent for root in _SHIPPED for path in sorted(root.glob(f"*/{MANIFEST}"))}


def find_bundle(name_or_dir: str | Path) -> Path:
    """A shipped model's name wins over a folder of the same name; write ./NAME for the folder."""
    shipped = shipped_models()
    if isinstance(name_or_dir, str) and name_or_dir in shipped:
        return shipped[name_or_dir]
    if not Path(name_or_dir, MANIFEST).exists():
        raise UsageError(
            f"unknown model {str(name_or_dir)!r}; give a folder that holds a {MANIFEST}, "
            f"or a shipped model: {', '.join(shipped) or 'none is installed'}"
        )
    return Path(name_or_dir)


def load_detector(name_or_dir: str | Path, profile: str = "balanced", *, exact: bool = False) -> Detector:
    """Reads only the models that the profile needs. `exact` goes without the specialist ensemble's gate."""
    with _reading(name_or_dir) as folder:
        document = read_document(folder)
        manifest, read = manifest_from_json(document), functools.partial(read_archive, folder, document)
        chosen = manifest.profile(profile)
        check, extras = read(_SELF_CHECK), read_extras(folder, drift.EXTRA)
        if chosen.detector == SPECIALISTS:
            ensemble = SpecialistEnsemble(manifest, profile, read, exact=exact)
            expected = check["answers"][sorted(manifest.profiles).index(profile)]
            detector = _checked(ensemble, ensemble.passes(check["rows"], expected), extras)
        else:
            graph = Member("G", ONNX).name
            models = {name: (Graph if name == graph else Model)(**read(name)) for name in chosen.model_names}
            detector = Bundle(manifest, models, check["rows"], check["verdicts"], extras).detector(profile)
        if exemption.PART in document["parts"]:
            return exemption.Exempting(detector, Model(**read(exemption.PART)))
        return detector


def read_manifest(name_or_dir: str | Path) -> Manifest:
    with _reading(name_or_dir) as folder:
        return manifest_from_json(read_document(folder))


def read_extras(name_or_dir: str | Path, *names: str) -> dict[str, Array]:
    """The named extra arrays, or all of them. One that the bundle lacks is left out."""
    with _reading(name_or_dir) as folder:
        document = read_document(folder)
        held = [part.removeprefix(_EXTRA) for part in document["parts"] if part.startswith(_EXTRA)]
        wanted = [name for name in held if name in names or not names]
        return {name: read_archive(folder, document, _EXTRA + name)["array"] for name in wanted}


@contextlib.contextmanager
def _reading(name_or_dir: str | Path) -> Iterator[Path]:
    try:
        yield find_bundle(name_or_dir)
    except IdsError:
        raise
    except OSError as error:
        raise IdsError(f"cannot read model {name_or_dir}: {error.strerror}; check its permissions") from error
    except Exception as error:  # json, zipfile, zlib and NumPy each have several ways to reject bytes
        cause = str(error) if type(error) is ValueError else repr(error)
        raise IdsError(f"model {name_or_dir} is damaged: {cause:.200}; copy or train it again") from error
