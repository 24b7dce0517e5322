import itertools
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.detect import bundle as bundles
from ids_plugin.detect import folder as folders
from ids_plugin.detect.bundle import load_detector, read_extras, read_manifest, shipped_models
from ids_plugin.detect.model import JUMP_SHIFT, LEAF
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.learn.fit import ModelPool
from tests.detect.samples import LABELS, PROFILES, ROWS, SMALL, awkward_rows, manifest, shared_pool

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture
def bundle():
    return shared_pool().bundle(manifest(), {"rehearsal": ROWS[:9], "drift": np.arange(4)})


@pytest.fixture
def saved(bundle, tmp_path):
    bundle.save(tmp_path / "model")
    return tmp_path / "model"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def forge(folder, change):
    """Edit the manifest as someone would who also mends its checksum."""
    document = folders.read_document(folder)
    change(document)
    document["checksum"] = folders._checksum(document)
    (folder / "manifest.json").write_text(json.dumps(document))


def refusal(folder, profile="balanced"):
    with pytest.raises(IdsError) as caught:
        load_detector(folder, profile)
    assert "\n" not in str(caught.value)
    assert caught.value.exit_code == 1
    return str(caught.value)


def test_a_saved_bundle_comes_back_the_same(bundle, saved):
    assert read_manifest(saved) == bundle.manifest
    for name, profile in PROFILES.items():
        detector = load_detector(str(saved), name)
        assert np.array_equal(detector.judge(awkward_rows()), bundle.detector(name).judge(awkward_rows()))
        assert detector.explain(ROWS[0]) == bundle.detector(name).explain(ROWS[0])
        assert (detector.model, detector.profile, detector.settings) == ("sample", name, profile.settings)
    assert np.array_equal(read_extras(saved)["rehearsal"], ROWS[:9], equal_nan=True)
    assert list(read_extras(saved, "drift", "absent")) == ["drift"]


@pytest.mark.parametrize("profile", PROFILES)
def test_the_format_1_sample_still_opens(profile):
    """Never rebuild this sample: it stands for the bundles that users have trained."""
    detector = load_detector(FORMAT_1, profile)
    verdicts = detector.judge(np.float32([[3, 7, 2**24, 0, 0, 1], [-3, 0, 2**24, 0, 0, 1]]))
    assert verdicts.attack.tolist() == [True, False]
    assert detector.kinds[verdicts.kind[0]] == "udp_flood"
    assert read_extras(FORMAT_1)["drift"].tolist() == [0, 1, 2, 3]


def test_only_the_profiles_own_files_are_read(saved):
    for path in [*saved.glob("E[MB]-*"), *saved.glob("extra-*")]:
        path.unlink()
    assert load_detector(saved, "alone").profile == "alone"
    assert "is missing" in refusal(saved)


def test_fitting_again_gives_the_same_bytes(bundle, saved, tmp_path):
    ModelPool(ROWS, LABELS, recipe=SMALL).bundle(manifest(), bundle.extras).save(tmp_path / "again")
    assert contents(tmp_path / "again") == contents(saved)


def test_unknown_names_list_the_known_ones(saved, monkeypatch):
    monkeypatch.setattr(bundles, "_SHIPPED", (saved.parent,))
    assert shipped_models() == {"model": saved}
    with pytest.raises(UsageError, match="shipped model: model"):
        load_detector("prbe")
    with pytest.raises(UsageError, match="balanced, weak-filter, alone"):
        load_detector("model", "loud")


@given(st.data())
def test_a_flipped_bit_or_a_cut_is_refused(tmp_path_factory, data):
    folder = shutil.copytree(FORMAT_1, tmp_path_factory.mktemp("damaged"), dirs_exist_ok=True)
    path = next(folder.glob(data.draw(st.sampled_from(["manifest.json", "G-HGB*", "kind*", "self-check*"]))))
    content = bytearray(path.read_bytes().rstrip(b"\n"))
    at = data.draw(st.integers(0, len(content) - 1))
    content[at] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(content[:at] if data.draw(st.booleans()) else content)
    refusal(folder)


def test_a_manifest_saved_on_windows_is_not_damage(saved):
    path = saved / "manifest.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_detector(saved).model == "sample"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda document: document.update(format=2), "upgrade ids-plugin"),
        (lambda document: document.update(columns=["rate"]), "column that does not exist"),
        (lambda document: document.update(kinds=["scan"]), "number of classes"),
        (lambda document: document.update(name=7), "not text"),
        (lambda document: document.pop("profiles"), "damaged"),
        (lambda document: document["parts"].update(kind="/../../other"), "not a plain file name"),
        (lambda document: document["profiles"]["balanced"].update(detector="SVM"), "damaged"),
        (lambda document: document["profiles"]["balanced"].update(settings={"a": "b"}), "not a number"),
        (lambda document: document["profiles"]["balanced"].update(thresholds=[1, 1, 1]), "self-check"),
    ],
)
def test_a_forged_manifest_is_refused(saved, change, cause):
    forge(saved, change)
    assert cause in refusal(saved)


def with_field(model, array, field, at, value):
    changed = getattr(model, array).copy()
    changed[field].view(f"u{changed[field].itemsize}")[at] = value
    return model._replace(**{array: changed})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda model: with_field(model, "nodes", "link", 0, 1), "loops"),
        (lambda model: with_field(model, "nodes", "link", 0, 99999 << JUMP_SHIFT), "outside its tree"),
        (lambda model: with_field(model, "nodes", "link", -1, 1 << JUMP_SHIFT), "outside its tree"),
        (lambda model: with_field(model, "nodes", "link", 0, 1 << JUMP_SHIFT | 6), "column"),
        (lambda model: with_field(model, "nodes", "threshold", -1, LEAF | 99999), "leaf has no value"),
        (lambda model: with_field(model, "nodes", "threshold", -1, 0), "leaf has no value"),
        (lambda model: with_field(model, "trees", "root", -1, 1 << 31), "roots"),
        (lambda model: with_field(model, "trees", "output", 0, 2), "no class"),
        (lambda model: with_field(model, "trees", "output", 0, 0), "class 1"),
        (lambda model: model._replace(means=model.means[1:]), "differ in number"),
        (lambda model: model._replace(values=model.values * np.nan), "not finite"),
        (lambda model: model._replace(linear=np.ones((7, 4))), "linear term"),
        (lambda model: model._replace(bias=model.bias.astype("f4")), "wrong type"),
        (lambda model: model._replace(values=-model.values), "self-check"),
    ],
)
def test_a_forged_model_is_refused(bundle, tmp_path, change, cause):
    replace(bundle, models={**bundle.models, "G-HGB-100": change(bundle.models["G-HGB-100"])}).save(tmp_path)
    assert cause in refusal(tmp_path)


def test_a_pickle_is_neither_written_nor_read(bundle, tmp_path, monkeypatch):
    pickled = replace(bundle, check_rows=np.array([{}]))
    with pytest.raises(ValueError, match="pickle"):
        pickled.save(tmp_path)
    monkeypatch.setattr(np, "savez_compressed", lambda file, allow_pickle, **arrays: np.savez(file, **arrays))
    pickled.save(tmp_path)
    assert "allow_pickle=False" in refusal(tmp_path)


def test_a_link_out_of_the_folder_is_refused(saved):
    path = next(saved.glob("kind*"))
    path.symlink_to(path.rename(saved.parent / "outside"))
    assert "outside the folder" in refusal(saved)


@pytest.mark.parametrize(("limit", "cause"), [(100, "has an absurd size"), (100_000, "unpacks to an absurd")])
def test_absurd_sizes_are_refused(bundle, tmp_path, monkeypatch, limit, cause):
    replace(bundle, check_rows=np.zeros((100_000, 6), np.float32)).save(tmp_path)
    monkeypatch.setattr(folders, "MAX_ARCHIVE_BYTES", limit)
    assert cause in refusal(tmp_path)


def test_saving_replaces_a_bundle_and_keeps_other_files(saved, tmp_path):
    (saved / "notes.txt").write_text("mine")
    smaller = shared_pool().bundle(manifest({"balanced": PROFILES["alone"]}))
    smaller.save(saved)
    smaller.save(tmp_path / "fresh")
    assert contents(saved) == contents(tmp_path / "fresh") | {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_saving_refuses_what_is_not_a_bundle(bundle, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(UsageError, match="not a model bundle"):
            bundle.save(target)
    assert contents(tmp_path) == {name: b"{}"}


def test_an_interrupted_save_leaves_the_old_bundle_whole(bundle, saved, monkeypatch):
    other = ModelPool(ROWS[:300], LABELS[:300]).bundle(manifest({"alone": PROFILES["alone"]}))
    rename = Path.replace

    def rename_until_interrupted(source, target):
        if next(renames) == allowed:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", rename_until_interrupted)
    for allowed in range(4):  # two models, the self-check and the manifest
        renames = itertools.count()
        with pytest.raises(KeyboardInterrupt):
            other.save(saved)
        assert np.array_equal(load_detector(saved, "alone").judge(ROWS), bundle.detector("alone").judge(ROWS))
        assert read_manifest(saved) == bundle.manifest, allowed
