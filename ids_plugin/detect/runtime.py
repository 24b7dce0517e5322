"""onnxruntime, confined to the bytes that it is given."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from ids_plugin.compiled import Array

# A tensor's data can be in another file, named under the key "location". Protobuf writes a string after its
# length, and the last byte of that is 0 if the length is padded.
_EXTERNAL_DATA = (b"\x08location", b"\x00location")
MAX_SECONDS, MAX_SECONDS_A_ROW = 5.0, 0.01
"""For a graph with a Loop, the one operator that need never end."""


def open_session(onnx: Array) -> Any:
    """A session on one thread. Raises ValueError for a graph that is not valid, or not whole in itself."""
    # Otherwise the import itself stores an id for this machine, and starts reporting to Microsoft.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    content = onnx.tobytes()
    if any(key in content for key in _EXTERNAL_DATA):
        raise ValueError("an ONNX graph keeps its weights in another file")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    # A fallback would print among the alerts, on standard output.
    new_session = functools.partial(onnxruntime.InferenceSession, enable_fallback=0)
    session = guarded(new_session, content, options, ["CPUExecutionProvider"])
    if b"Loop" in content:
        session.run = functools.partial(_run_in_time, session.run, onnxruntime.RunOptions)
    return session


def _run_in_time(
    run: Callable[..., Any], new_options: Callable[[], Any], outputs: Any, feeds: dict[str, Array]
) -> Any:
    options, seconds = new_options(), MAX_SECONDS + MAX_SECONDS_A_ROW * max(map(len, feeds.values()))
    options.log_severity_level = 4
    timer = threading.Timer(seconds, setattr, (options, "terminate", True))
    timer.start()
    try:
        return run(outputs, feeds, options)
    except Exception:
        if options.terminate:
            raise TimeoutError(f"a loop in the graph had not ended after {seconds:.0f} s") from None
        raise
    finally:
        timer.cancel()


def guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # onnxruntime's errors share no other base
        raise ValueError(f"onnxruntime says: {' '.join(str(error).split()).rstrip('.'):.200}") from error
