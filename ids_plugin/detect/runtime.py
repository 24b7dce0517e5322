"""onnxruntime, confined to the bytes that it is given."""

from collections.abc import Callable
from typing import Any

from ids_plugin.compiled import Array

# A tensor's data can be in another file, named under the key "location". Protobuf writes a string after its
# length, and the last byte of that is 0 if the length is padded.
_EXTERNAL_DATA = (b"\x08location", b"\x00location")


def open_session(onnx: Array) -> Any:
    """A session on one thread. Raises ValueError for a graph that is not valid, or not whole in itself."""
    import onnxruntime

    content = onnx.tobytes()
    if any(key in content for key in _EXTERNAL_DATA):
        raise ValueError("an ONNX graph keeps its weights in another file")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return guarded(onnxruntime.InferenceSession, content, options, ["CPUExecutionProvider"])


def guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # onnxruntime's errors share no other base
        raise ValueError(f"onnxruntime says: {' '.join(str(error).split()).rstrip('.'):.200}") from error
