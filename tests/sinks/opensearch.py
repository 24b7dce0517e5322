"""A real OpenSearch node on loopback that belongs to one test."""

import http.client
import json
import os
import shutil
import subprocess
from contextlib import closing, suppress

from tests.sinks.rsyslog import eventually, free_port

JVM_OPTIONS = """-Xms384m
-Xmx384m
-XX:+UseSerialGC
-XX:TieredStopAtLevel=1
-javaagent:agent/opensearch-agent.jar
"""


class OpenSearch:
    """`prefix` is a conda environment that holds it, and `folder` a new one that any user can reach."""

    def __init__(self, prefix, folder):
        self._prefix, self._home, self._folder = prefix, prefix / "libexec/opensearch", folder
        self._port, self._process = free_port(), None
        self.url = f"http://127.0.0.1:{self._port}"
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self._port,
            "transport.port": free_port(),
            "path.data": str(folder / "data"),
            "path.logs": str(folder / "logs"),
            "cluster.routing.allocation.disk.threshold_enabled": False,
        }
        (self._home / "plugins").mkdir(exist_ok=True)  # The package leaves it out.
        config = shutil.copytree(self._home / "config", folder / "config")
        (config / "opensearch.yml").write_text(json.dumps(settings))
        (config / "jvm.options").write_text(f"{JVM_OPTIONS}-Djava.io.tmpdir={folder}\n")
        for path in [folder, *folder.rglob("*")] if self._user else []:
            shutil.chown(path, self._user)

    def start(self):
        environment = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": self._prefix / "lib/jvm",
            "OPENSEARCH_PATH_CONF": self._folder / "config",
            "OPENSEARCH_TMPDIR": self._folder,
        }
        self._process = subprocess.Popen(
            [self._home / "bin/opensearch", "--quiet"],
            env=environment,
            cwd=self._folder,
            user=self._user,
            stdin=subprocess.DEVNULL,
        )
        eventually(self._ready, 300)

    def _ready(self):
        assert self._process.poll() is None, "OpenSearch ended; see its output"
        with suppress(OSError):
            return self.ask("GET", "/_cluster/health").get("status") in ("green", "yellow")

    def stop(self):
        self._process.terminate()
        self._process.wait(120)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def ask(self, method, path, body=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            return json.load(connection.getresponse())

    def find(self, index, query):
        self.ask("POST", f"/{index}-*/_refresh")
        reply = self.ask("POST", f"/{index}-*/_search", {"query": query, "size": 10_000})
        assert not reply["_shards"]["failed"]
        return [hit["_source"] for hit in reply["hits"]["hits"]]
