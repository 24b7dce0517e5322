import numpy as np

from ids_plugin.capture.files import read_frames
from ids_plugin.decode.decoder import Decoder
from ids_plugin.parallel.headers import cut_to_headers
from ids_plugin.subscribers.networks import PFCP_PORT


def test_every_public_capture_decodes_the_same_without_its_payloads(shared_data):
    kinds = ("mobile", "formats", "benign")
    paths = [path for kind in kinds for path in sorted((shared_data / "captures" / kind).iterdir())]
    whole_bytes = cut_bytes = pfcp = 0
    for path in paths:
        of_whole, of_cut = Decoder(), Decoder()
        for frames in read_frames([path]):
            expected = of_whole.decode(frames)
            cut = cut_to_headers(frames, expected)
            packets = of_cut.decode(cut)
            for name in set(packets.dtype.names) - {"ip_at", "transport_at", "captured_to"}:
                assert np.array_equal(packets[name], expected[name]), (path, name)
            for at in np.flatnonzero(packets["dst_port"] == PFCP_PORT):
                ours, theirs = (
                    slice(each["ip_at"], each["captured_to"]) for each in (packets[at], expected[at])
                )
                assert np.array_equal(cut.data[ours], frames.data[theirs])
                pfcp += 1
            whole_bytes, cut_bytes = whole_bytes + frames.index["captured"].sum(), cut_bytes + len(cut.data)
        assert of_cut.ignored == of_whole.ignored, path
    assert pfcp > 50 and cut_bytes < whole_bytes / 2
