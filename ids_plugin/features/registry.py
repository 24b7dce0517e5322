"""The schemas by name. `load_schema` imports each only when it is used."""

SCHEMAS = {
    "probe": "ids_plugin.features.probe.extractor:SCHEMA",
    "5g-nidd": "ids_plugin.features.datasets.nidd_rows:SCHEMA",
    "unsw-nb15": "ids_plugin.features.datasets.unsw_rows:SCHEMA",
    "nsl-kdd": "ids_plugin.features.datasets.kdd_rows:SCHEMA",
}
