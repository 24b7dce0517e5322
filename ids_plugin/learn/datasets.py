"""What reading the three public datasets takes beyond their columns: labels, spellings and terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ids_plugin.features.datasets import kdd, nidd, unsw
from ids_plugin.features.datasets.declaration import CATEGORY, LABEL, LEAKING, Declaration
from ids_plugin.incidents.kinds import KINDS, name_for
from ids_plugin.learn.sheet import Layout

_KDD_FAMILIES = {
    "DoS": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm worm",
    "Probe": "ipsweep mscan nmap portsweep saint satan",
    "R2L": "ftp_write guess_passwd httptunnel imap multihop named phf sendmail snmpgetattack snmpguess spy "
    "warezclient warezmaster xlock xsnoop",
    "U2R": "buffer_overflow loadmodule perl ps rootkit sqlattack xterm",
}
FAMILIES = {name: family for family, names in _KDD_FAMILIES.items() for name in names.split()}
"""NSL-KDD's attacks. In the other datasets a type is its own family."""
_FAMILY_OF_KIND = {name_for(name): family for name, family in FAMILIES.items()}
_FAMILY_OF_KIND |= {name: "DoS" for name, kind in KINDS.items() if kind.by_target}  # floods that it never had

_ROW_NUMBERS = ("", "id")
_UNSW_RAW = (
    "srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service sload dload spkts "
    "dpkts swin dwin stcpb dtcpb smean dmean trans_depth response_body_len sjit djit stime ltime sinpkt "
    "dinpkt tcprtt synack ackdat is_sm_ips_ports ct_state_ttl ct_flw_http_mthd is_ftp_login ct_ftp_cmd "
    "ct_srv_src ct_srv_dst ct_dst_ltm ct_src_ltm ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm "
    "attack_cat label"
)


@dataclass(frozen=True)
class Dataset:
    title: str
    terms: str
    declaration: Declaration
    type_column: str
    label_column: str | None
    spellings: str
    """The attack types, and the values that are neither in capitals nor in lower case like their fellows."""
    in_capitals: str
    """The one category whose values are."""
    other_order: tuple[str, ...]
    """The columns of the dataset's other kind of file without a header."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    blanks: Mapping[str, float | str] = field(default_factory=dict)
    """What a blank stands for, where that is not "unknown"."""
    partitions: Mapping[int, str] = field(default_factory=dict)
    """By number of rows, where copies do not agree on the files' names."""

    def features(self, *, leaking: bool = False, mapped_only: bool = False) -> list[str]:
        """Never a label or a row number."""
        return [
            column.name
            for column in self.declaration
            if column.status != LABEL
            and column.name not in _ROW_NUMBERS
            and (column.producible if mapped_only else leaking or column.status != LEAKING)
        ]

    @property
    def categories(self) -> list[str]:
        return [each.name for each in self.declaration if each.kind == CATEGORY and each.status != LABEL]

    @property
    def layout(self) -> Layout:
        texts = [*self.categories, *filter(None, [self.type_column, self.label_column])]
        numbers = [name for name in self.features(leaking=True) if name not in texts]
        return Layout(numbers, texts, [_names(self.declaration), self.other_order], self.aliases)


def family_of(label: str, schema: str) -> str:
    """Puts a row's type and a detector's kind on one scale: NSL-KDD's four families, or else the kinds."""
    kind = name_for(label)
    return _FAMILY_OF_KIND.get(kind, kind) if schema == "nsl-kdd" else kind


def _names(declaration: Declaration) -> tuple[str, ...]:
    return tuple(column.name for column in declaration)


DATASETS = {
    "5g-nidd": Dataset(
        "5G-NIDD",
        "Samarakoon et al., arXiv:2212.01298. CC BY 4.0.",
        nidd.DECLARATION,
        type_column="Attack Type",
        label_column="Label",
        spellings="UDPFlood HTTPFlood SlowrateDoS TCPConnectScan SYNScan UDPScan SYNFlood ICMPFlood "
        "Start Status Shutdown",
        in_capitals="State",
        other_order=_names(nidd.DECLARATION)[1:],
    ),
    "unsw-nb15": Dataset(
        "UNSW-NB15",
        "Moustafa and Slay, MilCIS 2015. Free for academic research; "
        "commercial use needs the authors' agreement.",
        unsw.DECLARATION,
        type_column="attack_cat",
        label_column="label",
        spellings="Analysis Backdoor DoS Exploits Fuzzers Generic Reconnaissance Shellcode Worms no",
        in_capitals="state",
        other_order=tuple(_UNSW_RAW.split()),
        aliases={
            "smeansz": "smean",
            "dmeansz": "dmean",
            "res_bdy_len": "response_body_len",
            "sintpkt": "sinpkt",
            "dintpkt": "dinpkt",
        },
        blanks={"service": "-", "ct_flw_http_mthd": 0, "is_ftp_login": 0, "ct_ftp_cmd": 0},
        partitions={82_332: "the paper's training partition", 175_341: "the paper's test partition"},
    ),
    "nsl-kdd": Dataset(
        "NSL-KDD",
        "Tavallaee, Bagheri, Lu and Ghorbani, 2009. Free with citation.",
        kdd.DECLARATION,
        type_column="class",
        label_column=None,
        spellings=" ".join([*FAMILIES, *_KDD_FAMILIES, "IRC X11 Z39_50"]),
        in_capitals="flag",
        other_order=_names(kdd.DECLARATION)[:-1],
        aliases=dict.fromkeys(["label", "labels", "attack", "attack_type", "outcome", "xAttack"], "class"),
    ),
}
