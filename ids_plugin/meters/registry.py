"""The meters by name. Each is imported only when it is used."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ids_plugin.meters.meter import Meter, MeterOptions

METERS = {
    "native": "ids_plugin.meters.native:NativeMeter",
    "nfstream": "ids_plugin.meters.nfstream.meter:NfstreamMeter",
}


def open_meter(name: str, options: "MeterOptions") -> "Meter":
    meter: Meter = pkgutil.resolve_name(METERS[name])(options)
    return meter
