"""The mappers of 5G-NIDD and UNSW-NB15 beside Argus, which made both datasets.

The captures are strung together into one file, since Argus takes a second to start and stop. UNSW-NB15's
bytes are IP bytes, so for it both tools get the packets without their frames.
"""

import io
import math
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ids_plugin.capture.files import read_frames
from ids_plugin.capture.frames import ETHERNET
from ids_plugin.compiled import Array
from ids_plugin.decode.decoder import Decoder
from ids_plugin.features.datasets.unsw_rows import WIDEST_WINDOW
from ids_plugin.features.schema import ExtractorOptions, Schema, extract_all, load_schema
from ids_plugin.flow.address import halves
from ids_plugin.flow.record import SECOND, SRC_TUNNEL
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import Capture
from ids_plugin.learn.sources import features_of
from ids_plugin.meters.source import FlowSource
from ids_plugin.settings import Settings
from training.probe.folds import readable

_NIDD = (
    "Dur=dur RunTime=runtime Mean=mean Sum=sum Min=min Max=max Proto=proto sTos=stos dTos=dtos sDSb=sdsb "
    "dDSb=ddsb sTtl=sttl dTtl=dttl sHops=shops dHops=dhops Cause=cause TotPkts=pkts SrcPkts=spkts "
    "DstPkts=dpkts TotBytes=bytes SrcBytes=sbytes DstBytes=dbytes sMeanPktSz=smeansz dMeanPktSz=dmeansz "
    "Load=load SrcLoad=sload DstLoad=dload Loss=loss SrcLoss=sloss DstLoss=dloss pLoss=ploss SrcGap=sgap "
    "DstGap=dgap Rate=rate SrcRate=srate DstRate=drate State=state SrcWin=swin DstWin=dwin sVid=svid "
    "dVid=dvid TcpRtt=tcprtt SynAck=synack AckDat=ackdat"
)
_UNSW = (
    "dur proto state spkts dpkts sbytes dbytes rate sttl dttl sload dload sloss dloss sinpkt=sintpkt "
    "dinpkt=dintpkt sjit djit swin dwin tcprtt synack ackdat smean=smeansz dmean=dmeansz"
)
FIELDS = {
    schema: {pair.partition("=")[0]: pair.rpartition("=")[2] for pair in pairs.split()}
    for schema, pairs in (("5g-nidd", _NIDD), ("unsw-nb15", _UNSW))
}
"""Each column that Argus gave, and its name in `ra`."""
RECORDS = "records"

_SETTINGS = Settings()
_KEY = ["second", "low", "high", "ports", "nth"]
_WITH_PORTS = ("tcp", "udp", "rtp", "rtcp", "udt")
_PAUSE_SECONDS = 1000
_LINK_RAW = 101


def comparable(capture: Capture) -> bool:
    """5G-NIDD's bytes are those of Ethernet frames, and Argus reads no GTP-U."""
    decoder = Decoder()
    return readable(capture) and all(
        (frames.index["link"] == ETHERNET).all() and not (decoder.decode(frames)["marks"] & SRC_TUNNEL).any()
        for frames in read_frames([capture.path])
    )


def agreement(captures: Sequence[Capture], name: str) -> pd.DataFrame:
    """For each column, the share of Argus's IP records in which we agree. A record that we lack never does.

    It is given for all records, and for those of the benign captures, which floods cannot swamp.
    """
    both = paired(captures, load_schema(name))
    found = both["found"].notna()
    same = {column: found & _same(both[column], both[f"our {column}"]) for column in FIELDS[name]}
    verdicts = pd.DataFrame({RECORDS: found, **same})
    benign = np.array([capture.kind == BENIGN for capture in captures])[both["capture"]]
    shares = pd.DataFrame({"all": verdicts.mean(), "benign": verdicts[benign].mean()})
    shares.attrs = {"all": len(both), "benign": int(benign.sum())}
    return shares


def paired(captures: Sequence[Capture], schema: Schema) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "all.pcap")
        starts = _string_together(captures, copy, frames=schema.name == "5g-nidd")
        both = _theirs(copy, schema).merge(_ours(copy, schema), how="left", on=_KEY)
    return both.assign(capture=np.searchsorted(starts, both["second"], side="right") - 1)


def _same(theirs: pd.Series, ours: pd.Series) -> pd.Series:
    """Numbers agree to 0.1%, or to the microsecond."""
    if ours.dtype != np.float32:
        return theirs.fillna("").str.strip() == ours
    return pd.Series(np.isclose(theirs.astype(float), ours, rtol=1e-3, atol=1.5e-6, equal_nan=True))


def _string_together(captures: Sequence[Capture], copy: Path, *, frames: bool) -> list[int]:
    """Write a pcap of the frames, or else of the IP packets. Returns the second at which each starts."""
    starts, latest = [], 1_500_000_000
    with copy.open("wb") as file:
        file.write(
            struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, ETHERNET if frames else _LINK_RAW)
        )
        for capture in captures:
            starts.append(latest + _PAUSE_SECONDS)
            shift, previous = 0, -math.inf
            for time, length, content in _contents(capture, frames):
                second, microsecond = divmod(time, SECOND)
                if abs(second - previous) > _PAUSE_SECONDS:
                    shift = latest + 2 * _PAUSE_SECONDS - second
                previous, latest = second, max(latest, second + shift)
                file.write(struct.pack("<IIII", second + shift, microsecond, len(content), length))
                file.write(content.data)
    return starts


def _contents(capture: Capture, frames: bool) -> Iterator[tuple[int, int, Array]]:
    decoder = Decoder()
    for batch in read_frames([capture.path]):
        if frames:
            for time, at, size, length in batch.index[["time", "at", "captured", "length"]].tolist():
                yield time, length, batch.data[at : at + size]
        else:
            for time, at, end, length in decoder.decode(batch)[
                ["time", "ip_at", "captured_to", "bytes"]
            ].tolist():
                if end:
                    yield time, length, batch.data[at:end]


def _keyed(table: pd.DataFrame, first: Array, hosts: list[Array], ports: list[Array]) -> pd.DataFrame:
    """The key is the same whichever end a tool takes for the source. Argus's start is right to 1 s."""
    low, high = np.sort(np.array(hosts, np.uint64), axis=0)
    ends = {"low": low, "high": high, "ports": np.sort(np.array(ports, np.int64), axis=0).T @ [1 << 16, 1]}
    table = table.assign(second=first // SECOND, **ends).iloc[np.argsort(first, kind="stable")]
    return table.assign(nth=table.groupby(_KEY[:-1]).cumcount())


def _ours(path: Path, schema: Schema) -> pd.DataFrame:
    batches = FlowSource(_SETTINGS, schema.cuts, live=False).read(read_frames([path]))
    extracted = extract_all(schema.extractor(ExtractorOptions()), (batch.records for batch in batches))
    parts = [(rows.records.copy(), rows.values.copy()) for rows in extracted]
    flows, values = map(np.concatenate, zip(*parts, strict=True))
    table = features_of(values, schema)
    ported = table["Proto" if "Proto" in table else "proto"].isin(_WITH_PORTS).to_numpy()
    ports = [flows["src_port"] * ported, flows["dst_port"] * ported]
    table = table.add_prefix("our ").assign(found=True)
    return _keyed(table, flows["first"], [flows["src_lo"], flows["dst_lo"]], ports)


def _theirs(path: Path, schema: Schema) -> pd.DataFrame:
    fields, records = FIELDS[schema.name], path.with_suffix(".argus")
    names = ["stime", "saddr", "daddr", "sport", "dport"]
    interval = str(schema.cuts.slice // SECOND)
    # -X leaves out the machine's configuration, and -J asks for jitter.
    subprocess.run(["argus", "-X", "-J", "-S", interval, "-r", path, "-w", records], check=True, timeout=120)
    command: list[str | Path] = [
        "ra",
        "-X",
        "-r",
        records,
        *["-n", "-u", "-p6", "-c,", "-L-1", "-s"],
        *names,
        *fields.values(),
        "-",
        "ip",
    ]
    text = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
    table = pd.read_csv(io.StringIO(text), names=[*names, *fields], dtype=str)
    ported = table["Proto" if "Proto" in table else "proto"].isin(_WITH_PORTS)
    ports = [table[name].where(ported).fillna("0").to_numpy(int) for name in ("sport", "dport")]
    hosts = [np.array([halves(host)[1] for host in table[name]], np.uint64) for name in ("saddr", "daddr")]
    if schema.name == "unsw-nb15":  # What its authors then did to the values:
        numbers = table[[name for name in fields if name not in schema.categories]].astype(float).fillna(0)
        numbers[["swin", "dwin"]] = numbers[["swin", "dwin"]].clip(upper=WIDEST_WINDOW)
        numbers[["smean", "dmean"]] = np.floor(numbers[["smean", "dmean"]] + 0.5)
        table = table.assign(**numbers)
    return _keyed(table, table["stime"].str.replace(".", "").to_numpy(np.int64), hosts, ports)
