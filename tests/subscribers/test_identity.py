from concurrent.futures import ThreadPoolExecutor

import pytest
from scapy.contrib import pfcp

from ids_plugin.errors import UsageError
from ids_plugin.subscribers.identity import identifiers, load_key, pseudonym_of
from ids_plugin.subscribers.settings import SubscriberSettings
from tests.subscribers.messages import Session, digits
from tests.subscribers.probe import Probe, flow_of

IMSI, IMEI, MSISDN = "001010000000001", "356938035643809", "491701234567"
USER_ID = pfcp.IE_UserId(
    IMSIF=1, IMEIF=1, MSISDNF=1, imsi=digits(IMSI), imei=digits(IMEI), msisdn=digits(MSISDN)
)
DEFAULTS = SubscriberSettings()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (bytes(USER_ID)[4:], {"supi": f"imsi-{IMSI}", "pei": f"imei-{IMEI}", "gpsi": f"msisdn-{MSISDN}"}),
        (bytes(USER_ID)[4:-1], {"supi": f"imsi-{IMSI}", "pei": f"imei-{IMEI}"}),
        (bytes(pfcp.IE_UserId(NAIF=1, nai="ann@example.org"))[4:], {"supi": "nai-ann@example.org"}),
        (b"\x30\x05gci-a\x09extid-b@c", {"supi": "gci-a", "gpsi": "extid-b@c"}),
        (b"", {}),
    ],
)
def test_user_id_parts(value, expected):
    assert identifiers(value) == expected


def test_by_default_only_pseudonyms_leave_and_the_operator_can_match_them(tmp_path):
    probe, session = Probe(tmp_path, identity=DEFAULTS.identity), Session(imsi=None)
    probe.see(*session.set_up(USER_ID))
    named = probe.who(session.uplink())
    assert len({named["supi"], named["pei"], named["gpsi"]}) == 3
    assert not any(secret in str(named) for secret in (IMSI, IMEI, MSISDN))
    for typed in (IMSI, f"imsi-{IMSI}", f" IMSI:{IMSI}\n", "001-01-0000000001"):
        assert pseudonym_of(typed, DEFAULTS, tmp_path) == named["supi"]
    assert pseudonym_of(IMSI, DEFAULTS, tmp_path / "another probe") != named["supi"]


def test_a_repr_holds_no_identifier_even_in_clear(probe):
    flow = flow_of(probe.see(*Session().set_up(), Session().uplink())[-1])
    subscriber = probe.subscribers.describe(flow)
    assert IMSI in subscriber.supi
    assert IMSI not in repr(subscriber)


def test_racing_creators_get_one_private_key(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: load_key(DEFAULTS, tmp_path), range(8)))) == 1
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]


def test_a_shared_key_survives_an_editor(tmp_path):
    found = set()
    for content in (b"k" * 32, b"k" * 32 + b"\n", b"\xef\xbb\xbf" + b"k" * 32 + b"\r\n"):
        (tmp_path / "key").write_bytes(content)
        found.add(
            pseudonym_of(IMSI, SubscriberSettings(key_file=tmp_path / "key"), tmp_path / str(len(content)))
        )
    assert len(found) == 1


def test_bad_keys_and_supis_are_refused_without_echo(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        Probe(tmp_path, identity="pseudonym", key_file=tmp_path / "key")
    (tmp_path / "key").write_text("short")
    with pytest.raises(UsageError, match="under 32 bytes"):
        Probe(tmp_path, identity="pseudonym", key_file=tmp_path / "key")
    with pytest.raises(UsageError, match="not a SUPI") as raised:
        pseudonym_of(IMSI + "9", DEFAULTS, tmp_path)
    assert IMSI not in str(raised.value)


def test_a_stored_key_gives_the_same_pseudonyms_in_every_release(tmp_path):
    """The value is that of `openssl dgst -sha256 -hmac KEY`, cut to 16 bytes."""
    (tmp_path / "pseudonym.key").write_text("0123456789abcdef" * 2 + "\n")
    assert pseudonym_of(IMSI, DEFAULTS, tmp_path) == "anon-afe2d28b6d78fb319d9f7e545806a39e"
