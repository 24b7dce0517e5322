"""Flow-based intrusion detection for mobile networks. A name's libraries are loaded when it is first used."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ids_plugin.api.captures import find_alerts as find_alerts
    from ids_plugin.api.captures import find_incidents as find_incidents
    from ids_plugin.api.captures import read_features as read_features
    from ids_plugin.api.classifier import CounterInspectionClassifier as CounterInspectionClassifier
    from ids_plugin.api.streamer import NFStreamJudge as NFStreamJudge
    from ids_plugin.api.tables import incident_table as incident_table
    from ids_plugin.api.tables import judge_rows as judge_rows
    from ids_plugin.errors import IdsError as IdsError
    from ids_plugin.report.page import write_report as write_report

_HOMES = {
    "CounterInspectionClassifier": "api.classifier",
    "IdsError": "errors",
    "NFStreamJudge": "api.streamer",
    "find_alerts": "api.captures",
    "find_incidents": "api.captures",
    "incident_table": "api.tables",
    "judge_rows": "api.tables",
    "read_features": "api.captures",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
