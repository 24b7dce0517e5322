"""The formats of logs. Each may be written as a table with a header, or as JSON."""

from ids_plugin.exports.logs import argus, nfdump, own, suricata, zeek

FORMATS = (
    zeek.FORMAT,
    suricata.FORMAT,
    argus.FORMAT,
    nfdump.CSV,
    nfdump.SHORT_CSV,
    nfdump.JSON,
    own.FORMAT,
)
