import contextlib
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.errors import IdsError, UsageError
from ids_plugin.learn import sheet
from ids_plugin.learn.datasets import DATASETS
from ids_plugin.learn.sources import Selection, gather
from ids_plugin.learn.table import read_table, relabel_floods
from tests.learn.tables import SIGNAL, made_up, saved

each_schema = pytest.mark.parametrize("schema", DATASETS)


def lines_of(rows, **options):
    return rows.to_csv(index=False, **options).splitlines(keepends=True)


RESAVED = {
    "no header": lambda rows: lines_of(rows, header=False),
    "BOM": lambda rows: ["\ufeff", *lines_of(rows)],
    "BOM and no header": lambda rows: ["\ufeff", *lines_of(rows, header=False)],
    "CRLF": lambda rows: lines_of(rows, lineterminator="\r\n"),
    "semicolons and decimal commas": lambda rows: lines_of(rows, sep=";", decimal=","),
    "tabs": lambda rows: lines_of(rows, sep="\t"),
    "all quoted": lambda rows: lines_of(rows, quoting=1),
    "capitals": lambda rows: map(str.upper, lines_of(rows)),
    "lower case": lambda rows: map(str.lower, lines_of(rows)),
    "spaces": lambda rows: (line.replace(",", " , ") for line in lines_of(rows)),
    "title": lambda rows: ["Flows, March\n", "\n", *lines_of(rows)],
    "empty rows": lambda rows: (f"{line}\n{',' * (rows.shape[1] - 1)}\n" for line in lines_of(rows)),
    "trailing separators": lambda rows: [
        lines_of(rows)[0],
        *lines_of(rows, header=False, lineterminator=",\n"),
    ],
    "two files joined": lambda rows: lines_of(rows[:20]) + lines_of(rows[20:]),
    "columns reversed": lambda rows: lines_of(rows.iloc[:, ::-1]),
    "with an index": lambda rows: [rows.to_csv()],
    "columns numbered": lambda rows: lines_of(rows.set_axis(range(rows.shape[1]), axis=1)),
}


def assert_same(table, other):
    columns = table.model_columns()
    assert other.model_columns() == columns
    assert np.array_equal(table.encoded(columns), other.encoded(columns), equal_nan=True)
    assert np.array_equal(table.types, other.types)


@each_schema
def test_a_clean_file_gives_its_values_and_labels(schema, tmp_path):
    rows = made_up(schema)
    table = read_table(saved(rows, tmp_path / "clean.csv"), schema)
    assert np.allclose(table.features[SIGNAL[schema]], rows[SIGNAL[schema]])
    assert np.array_equal(
        table.attack, ~rows[DATASETS[schema].type_column].str.lower().isin(["benign", "normal"])
    )
    assert "port_scan" in table.kinds


@each_schema
@pytest.mark.parametrize("form", RESAVED)
def test_a_file_saved_another_way_reads_the_same(schema, form, tmp_path):
    rows, path = made_up(schema), tmp_path / "resaved.csv"
    path.write_bytes("".join(RESAVED[form](rows)).encode())
    assert_same(read_table(saved(rows, tmp_path / "clean.csv"), schema), read_table(path, schema))


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_compressed(ending, tmp_path):
    rows = made_up("5g-nidd")
    assert_same(
        *(read_table(saved(rows, tmp_path / name), "5g-nidd") for name in ("a.csv", f"a.csv.{ending}"))
    )


def test_nsl_kdd_as_arff(tmp_path):
    rows = made_up("nsl-kdd").drop(columns="difficulty")
    rows["class"] = rows["class"].where(rows["class"] == "normal", "anomaly")
    head = ["@relation 'KDDTrain'\n", *(f"@attribute '{name}' real\n" for name in rows), "@data\n"]
    (path := tmp_path / "a.arff").write_text("".join(head + lines_of(rows, header=False)))
    assert_same(read_table(saved(rows, tmp_path / "a.csv"), "nsl-kdd"), read_table(path, "nsl-kdd"))


def test_unsw_raw_records_with_blanks_and_hex_ports(tmp_path):
    rows = made_up("unsw-nb15", 4).assign(dur=2.0, spkts=3, dpkts=2, service="", ct_ftp_cmd=" ", swin="0xff")
    rows = rows.assign(attack_cat=["", " Fuzzers ", "Backdoors", ""], label=[0, 1, 1, 1])
    rows = rows.assign(srcip="10.0.0.1", dstip="10.0.0.2", sport="0x000b", dsport="-", stime=1, ltime=2)
    path = saved(rows[list(DATASETS["unsw-nb15"].other_order)], tmp_path / "raw.csv", header=False)
    table = read_table(path, "unsw-nb15")
    assert table.types.tolist() == ["benign", "Fuzzers", "Backdoor", "anomaly"]
    assert table.features[["rate", "service", "ct_ftp_cmd", "swin"]].iloc[0].tolist() == [2, "-", 0, 255]


def test_the_encoding_comes_from_training_rows_alone(tmp_path):
    rows = made_up("5g-nidd")
    rows.loc[0, "sDSb"] = ""
    columns = read_table(saved(rows, tmp_path / "train.csv"), "5g-nidd").model_columns()
    unseen = read_table(
        saved(rows.assign(Proto="sctp", sDSb="af41", Dur=""), tmp_path / "test.csv"), "5g-nidd"
    )
    row = dict(zip(columns, unseen.encoded(columns)[1], strict=True))
    assert {name: row[name] for name in row if name.startswith(("Proto=", "sDSb="))} == {
        "Proto=tcp": 0, "Proto=udp": 0, "sDSb=cs0": 0, "sDSb=ef": 0, "sDSb=?": 1,
    }  # fmt: skip
    assert np.isnan(row["Dur"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns=["sttl", "smean"]), "lacks the columns sttl, smean"),
        (lambda rows: rows.drop(columns=["label", "attack_cat"]), "lacks the column label"),
        (lambda rows: rows.assign(sbytes="1,234"), "line 2: sbytes is '1,234', not a number"),
        (lambda rows: rows.assign(label=[1] * 59 + [7]), "line 61: label is '7'"),
        (lambda rows: rows.assign(proto="", service="", state=""), "line 2: no protocol or state"),
        (lambda rows: rows.assign(STTL=1), "column sttl twice"),
        (lambda rows: rows[:0], "a header and no rows"),
        (lambda rows: made_up("nsl-kdd"), "holds nsl-kdd rows, not unsw-nb15"),
        (lambda rows: pd.DataFrame({"a": [1], "b": [2]}), "is not data for unsw-nb15"),
    ],
)
def test_a_fault_is_named(change, message, tmp_path):
    with pytest.raises(IdsError, match=message):
        gather([saved(change(made_up("unsw-nb15")), tmp_path / "bad.csv")], "unsw-nb15", Selection())


def test_what_cannot_be_read_whole_is_refused(tmp_path, monkeypatch):
    rows = made_up("nsl-kdd", 400)
    whole = saved(rows, tmp_path / "whole.csv.gz")
    (tmp_path / "cut.csv.gz").write_bytes(whole.read_bytes()[:-200])
    saved(rows, tmp_path / "wide.csv", encoding="utf-16")
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setattr(sheet, "MAX_ROWS", 399)
    for name, message in [
        ("cut.csv.gz", "cannot read"),
        ("wide.csv", "not UTF-8"),
        ("pipe", "not a plain file"),
        ("whole.csv.gz", "over 399 rows"),
    ]:
        with pytest.raises(IdsError, match=message):
            gather([tmp_path / name], "nsl-kdd", Selection())


def test_a_new_label_is_an_attack_and_is_named(tmp_path, caplog):
    path = saved(
        made_up("nsl-kdd", 3).assign(**{"class": ["normal.", "normall", "Worm"]}), tmp_path / "a.csv"
    )
    assert read_table(path, "nsl-kdd").families.tolist() == ["benign", "normall", "DoS"]
    assert "['normall']" in caplog.text


@given(
    st.sampled_from(list(DATASETS)),
    st.booleans(),
    st.integers(0, 900),
    st.integers(0, 200),
    st.binary(max_size=6),
)
def test_damage_gives_rows_or_a_message(tmp_path_factory, schema, header, at, cut, junk):
    text = "".join(lines_of(made_up(schema, 5), header=header)).encode()
    (path := tmp_path_factory.getbasetemp() / "damaged.csv").write_bytes(text[:at] + junk + text[at + cut :])
    with contextlib.suppress(IdsError):
        table = gather([path], schema, Selection()).table
        assert 0 < len(table.encoded(table.model_columns())) == len(table.types) <= 6


@pytest.mark.parametrize(
    ("schema", "leaking"),
    [("5g-nidd", {"Seq", "Offset", "SrcTCPBase", "DstTCPBase"}), ("unsw-nb15", {"stcpb", "dtcpb"})],
)
def test_only_the_papers_protocol_keeps_leaking_columns(schema, leaking, tmp_path):
    path = saved(made_up(schema), tmp_path / "a.csv")
    paper, default = (set(gather([path], schema, Selection(each)).table.features) for each in (True, False))
    assert paper - default == leaking
    assert not paper & {"", "id", "label", "attack_cat", "Label", "Attack Type", "Attack Tool"}


def test_a_file_named_twice_is_read_once(tmp_path):
    path = saved(made_up("nsl-kdd"), tmp_path / "a.csv")
    (tmp_path / "link.csv").symlink_to(path)
    assert len(gather([path, tmp_path / "link.csv"], "nsl-kdd", Selection()).table.types) == 60
    with pytest.raises(UsageError, match="is for 5g-nidd"):
        gather([path], "nsl-kdd", Selection(relabel_floods=True))


def test_the_public_files(shared_data, tmp_path):
    folder = shared_data / "datasets"
    swapped = tmp_path / "UNSW_NB15_training-set.csv.xz"
    swapped.symlink_to(folder / "unsw-nb15/UNSW_NB15_testing-set.csv.xz")
    unsw = gather([swapped], "unsw-nb15", Selection(leaking=True))
    assert "the paper's training partition" in unsw.credits[0]["name"]
    assert (len(unsw.table.model_columns()), round(unsw.table.attack.mean(), 4)) == (
        190,
        0.5506,
    )  # the paper's
    raw = read_table(folder / "unsw-nb15/UNSW-NB15_1.first20000.csv.xz", "unsw-nb15")
    assert (raw.features.shape, raw.features.isna().any(axis=None)) == ((20_000, 42), False)
    kdd = read_table(folder / "nsl-kdd/KDDTest+.txt.xz", "nsl-kdd")
    assert pd.Series(kdd.families).value_counts().to_dict() == {
        "benign": 9711, "DoS": 7460, "R2L": 2885, "Probe": 2421, "U2R": 67,
    }  # fmt: skip
    nidd = read_table(folder / "5g-nidd/5g-nidd-sample.csv.xz", "5g-nidd")
    assert ((~nidd.attack).sum(), (~relabel_floods(nidd).attack).sum()) == (1789, 1789 - 930)
