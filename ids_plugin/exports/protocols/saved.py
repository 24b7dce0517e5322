"""Templates and sampling rates kept across restarts, since an exporter may be slow to repeat them."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from ids_plugin.errors import IdsError
from ids_plugin.exports.protocols.streams import Key, Streams
from ids_plugin.exports.protocols.templates import MAX_FIELDS, Definition, Origin
from ids_plugin.exports.record import MAX_SAMPLING

FORMAT = 1

_Short = Annotated[int, Field(ge=0, le=65535)]
_Long = Annotated[int, Field(ge=-(1 << 63), lt=1 << 63)]
_Rate = Annotated[int, Field(ge=0, le=MAX_SAMPLING)]


class _Template(BaseModel):
    seen: _Long
    options: bool
    foreign_scopes: _Short
    fields: Annotated[tuple[tuple[int, _Short, _Short], ...], Field(max_length=MAX_FIELDS)]


class _Stream(BaseModel):
    address: str
    port: int
    version: int
    domain: int
    boot: Annotated[int, Field(gt=-(1 << 44), lt=1 << 44)]
    uptime: _Long
    sampling: _Rate
    samplers: dict[_Long, _Rate]
    templates: dict[Annotated[_Short, Field(ge=256)], _Template]


class _Version(BaseModel):
    format: int


class _File(_Version):
    streams: list[_Stream]


def save(streams: Streams, path: Path) -> None:
    """A TCP connection's templates end with it, so they are left out."""
    saved = [
        _Stream(
            address=key.origin.address,
            port=key.origin.port,
            version=key.version,
            domain=int(key.domain),
            templates={
                number: _Template(seen=template.seen, **template.definition._asdict())
                for number, template in stream.templates.items()
            },
            **{name: getattr(stream, name) for name in ("boot", "uptime", "sampling", "samplers")},
        )
        for key, stream in streams.by_key.items()
        if stream.templates and not key.origin.tcp
    ]
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (draft := path.with_suffix(".draft")).write_text(
            _File(format=FORMAT, streams=saved).model_dump_json()
        )
        draft.replace(path)
    except OSError as error:
        raise IdsError(f"cannot save templates in {path}: {error.strerror}; check state_dir") from None
    streams.changed = False


def restore(streams: Streams, path: Path, now: int) -> bool:
    """False if the file is damaged. Exporters will send it all again, so that is no reason to stop."""
    try:
        text = path.read_bytes()
        if (found := _Version.model_validate_json(text).format) > FORMAT:
            raise IdsError(
                f"{path} has format {found}, and this version reads up to {FORMAT}; upgrade ids-plugin, "
                "or delete the file"
            )
        saved = _File.model_validate_json(text)
    except FileNotFoundError:
        return True
    except ValidationError:
        return False
    for each in saved.streams:
        stream = streams.find(Key(Origin(each.address, each.port), each.version, each.domain), now)
        stream.boot, stream.uptime = each.boot, each.uptime
        stream.sampling, stream.samplers = each.sampling, each.samplers
        for number, template in each.templates.items():
            definition = Definition(template.fields, template.options, template.foreign_scopes)
            streams.define(stream, number, definition, template.seen)
    return True
