"""Training the specialist ensemble. It needs the `deep` extra."""

from importlib.util import find_spec

from ids_plugin.errors import IdsError

if not all(map(find_spec, ("torch", "onnx", "imblearn"))):
    raise IdsError("training the specialists needs PyTorch and more; run: pip install 'ids-plugin[deep]'")
