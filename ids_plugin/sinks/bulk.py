"""OpenSearch and Elasticsearch, through the bulk API that they share."""

import hashlib
import re
import time
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import orjson
from pydantic import Field, field_validator, model_validator

from ids_plugin.sinks.credentials import SECRET_KEYS
from ids_plugin.sinks.endpoint import Endpoint
from ids_plugin.sinks.http_client import Client
from ids_plugin.sinks.index_template import index_template
from ids_plugin.sinks.link import Link
from ids_plugin.sinks.message import Entry, Message, moment_of
from ids_plugin.sinks.settings import NetworkSettings

BUSY_PAUSES = (0.1, 0.3, 1.0)
"""Seconds before each further try at a busy cluster. After the last, it counts as away."""

# Only these are the event's own fault. A closed index or a missing right can be mended, so events wait.
_BAD_DOCUMENT = {"mapper_parsing_exception", "document_parsing_exception", "strict_dynamic_mapping_exception"}
_REMEDIES = {
    401: "check the login",
    403: "check the account's rights, and that the index can be written",
    404: "check the url, and that the cluster may create the index",
    413: "let the server or its proxy take requests of 1 MiB",
}


class BulkSettings(NetworkSettings):
    """OpenSearch or Elasticsearch, through the bulk API."""

    type: Literal["bulk"] = Field(default="bulk", description="Send to OpenSearch or Elasticsearch.")
    url: str = Field(description="Such as https://search.example.net:9200. A proxy's path may follow.")
    index: str = Field(
        default="ids-plugin",
        description="Events go to INDEX-YYYY.MM.DD, by their own date. Nothing else should be named INDEX-*.",
    )
    template: bool = Field(
        default=True, description="Whether to install our index template, if there is none named INDEX."
    )
    username: str | None = Field(
        default=None, min_length=1, description="The account. It needs password_file or password_env."
    )
    password_file: Path | None = Field(default=None, description="A file that holds the password.")
    password_env: str | None = Field(
        default=None, min_length=1, description="The name of an environment variable that holds it."
    )
    api_key_file: Path | None = Field(
        default=None, description="A file that holds an Elasticsearch API key, in its encoded form."
    )
    api_key_env: str | None = Field(
        default=None, min_length=1, description="The name of an environment variable that holds one."
    )

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint.parse_http(self.url)

    @property
    def name(self) -> str:
        return f"{self.endpoint}/{self.index}"

    @field_validator("url")
    @classmethod
    def _url_parses(cls, url: str) -> str:
        Endpoint.parse_http(url)
        return url

    @field_validator("index")
    @classmethod
    def _index_is_plain(cls, index: str) -> str:
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,199}", index):
            raise ValueError(
                f"{index!r:.80} cannot begin an index name; use up to 200 of a-z, 0-9, dot, hyphen and "
                "underscore, starting with a letter or digit"
            )
        return index

    @model_validator(mode="after")
    def _has_one_safe_login(self) -> Self:
        secrets = [key for key in SECRET_KEYS if getattr(self, key)]
        if len(secrets) > 1:
            raise ValueError(f"{secrets[0]} and {secrets[1]} are both given; keep one")
        if bool(self.username) != bool(self.password_file or self.password_env):
            raise ValueError("username goes with password_file or password_env; give both or neither")
        if secrets and self.endpoint.transport == "http" and not self.endpoint.is_loopback:
            raise ValueError("http:// would show the login to anyone on the path; use https://")
        return self

    def link(self, host: str) -> Link:
        return BulkLink(self)


class Outcome(NamedTuple):
    """Of a request, or of one event in it. The server's own words are left out: they may quote secrets."""

    status: int
    error: str

    @classmethod
    def of(cls, status: int, reply: Any) -> "Outcome":
        match reply:
            case {"error": {"type": str(error)}} if re.fullmatch(r"[a-z_]{1,60}_exception", error):
                return cls(status, error)
        return cls(status, "")

    @property
    def stored(self) -> bool:
        return self.status == HTTPStatus.CREATED or self.error == "version_conflict_engine_exception"

    @property
    def busy(self) -> bool:
        return self.status == HTTPStatus.TOO_MANY_REQUESTS or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR

    def __str__(self) -> str:
        remedy = _REMEDIES.get(self.status, "check the url and the cluster's log")
        return f"HTTP {self.status}{self.error and ' '}{self.error}; {remedy}"


class BulkLink(Link):
    """An event's index and id follow from the event alone, so the cluster refuses a second copy."""

    batch_size = 128  # The largest events then stay within the 1 MiB that proxies commonly allow.

    def __init__(self, settings: BulkSettings) -> None:
        self._settings, self._client = settings, Client(settings)

    def open(self) -> None:
        # Made anew after each failure, so that a renewed password or certificate needs no restart.
        self._client = Client(self._settings)
        self._install_template()

    def _install_template(self) -> None:
        if not self._settings.template:
            return
        path = f"/_index_template/{self._settings.index}"
        status, body = self._client.request("HEAD", path)
        if status == HTTPStatus.NOT_FOUND:
            status, body = self._client.request("PUT", path, index_template(self._settings.index))
        if status == HTTPStatus.FORBIDDEN:
            raise ConnectionError("the account may not manage templates; allow it, or set template: false")
        if status != HTTPStatus.OK:
            raise ConnectionError(f"the index template got {Outcome.of(status, _parsed(body))}")

    def write(self, entries: Sequence[Entry]) -> int:
        self._install_template()  # The cluster may have been rebuilt since the last event.
        waiting, rejected = [self._item(entry.message) for entry in entries], 0
        for pause in (0, *BUSY_PAUSES):
            time.sleep(pause)
            failed = []
            for item, outcome in zip(waiting, self._post(waiting), strict=True):
                if outcome.error in _BAD_DOCUMENT:
                    rejected += 1
                    self.refusal = f"{outcome.error}; use an index that has our template"
                elif not outcome.stored:
                    failed.append((item, outcome))
            if not failed:
                return rejected
            waiting, outcome = [item for item, _ in failed], failed[0][1]
            if not outcome.busy:
                break
        raise ConnectionError(str(outcome))

    def _item(self, message: Message) -> bytes:
        moment, document = moment_of(message), message.text
        if not document.startswith(b"{"):  # CEF
            document = orjson.dumps({"@timestamp": moment, "message": document.decode()})
        action = {
            "_index": f"{self._settings.index}-{moment:%Y.%m.%d}",
            "_id": hashlib.sha256(message.text).hexdigest()[:32],
        }
        return b"%b\n%b\n" % (orjson.dumps({"create": action}), document)

    def _post(self, items: list[bytes]) -> list[Outcome]:
        status, body = self._client.request("POST", "/_bulk", b"".join(items), "x-ndjson")
        reply = _parsed(body)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            # Whatever is said of the whole request settles no single event.
            if not (outcome := Outcome.of(status, reply)).busy:
                raise ConnectionError(str(outcome))
            return [Outcome(status, "")] * len(items)
        try:
            results = [item["create"] for item, _ in zip(reply["items"], items, strict=True)]
            return [Outcome.of(int(result["status"]), result) for result in results]
        except (KeyError, TypeError, ValueError):
            raise ConnectionError("the reply is not that of a bulk API; check the url") from None


def _parsed(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
