"""Visits that log in to the made-up account, or fail to: `wrong` passwords first, then the right one if
there is anything to do. A server that gives the other answer fails the scenario."""

import asyncio
import random
import re
from asyncio.subprocess import DEVNULL, PIPE
from dataclasses import dataclass

from training.lab.clients import about, connect, random_word
from training.lab.site import PASSWORD, SCRATCH, USER

SSH_OPTIONS = (
    "-F none -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    " -o PreferredAuthentications=password -o KexAlgorithms=curve25519-sha256"
)

# ssh runs this for each password that it needs.
ASKPASS = f"""#!/bin/sh
echo >> {SCRATCH}/tries.$VISIT
sleep $THINK
[ $(wc -l < {SCRATCH}/tries.$VISIT) -gt $WRONG ] && echo {PASSWORD} || echo wrong$$
"""


async def type_commands(writer: asyncio.StreamWriter, commands: int) -> None:
    for _ in range(commands):
        await asyncio.sleep(random.expovariate(1 / 3))
        for key in random.choice(["ls -l /usr/lib\n", "uname -a\n", "df\n", "cd /etc\n", "ls\n"]):
            writer.write(key.encode())
            await asyncio.sleep(about(0.15, 0.7))


@dataclass(frozen=True)
class Ssh:
    """Runs `command`, types at a shell, or copies files (`scp` holds its arguments; `@` is the server)."""

    wrong: int = 0
    command: str = ""
    typed: int = 0
    scp: str = ""
    think: float = 0  # seconds before each password
    options: str = ""

    async def __call__(self, address: str) -> None:
        logs_in = bool(self.command or self.typed or self.scp)
        askpass = SCRATCH / "askpass"
        if not askpass.exists():
            askpass.write_text(ASKPASS)
            askpass.chmod(0o700)
        options = f"{SSH_OPTIONS} -o NumberOfPasswordPrompts={self.wrong + logs_in} {self.options}".split()
        if self.scp:
            argv = ["scp", *options, *self.scp.replace("@", f"{USER}@{address}:").split()]
        else:
            argv = ["ssh", *options, "-tt" if self.typed else "-T", f"{USER}@{address}", self.command]
        environment = {
            "PATH": "/usr/bin:/bin",
            "SSH_ASKPASS": str(askpass),
            "SSH_ASKPASS_REQUIRE": "force",
            "VISIT": random_word(),
            "WRONG": str(self.wrong),
            "THINK": str(self.think),
        }
        ssh = await asyncio.create_subprocess_exec(
            *argv, env=environment, stdin=PIPE, stdout=DEVNULL, stderr=PIPE
        )
        assert ssh.stdin
        await type_commands(ssh.stdin, self.typed)
        _, errors = await ssh.communicate(b"exit\n" if self.typed else None)
        if ssh.returncode != (0 if logs_in else 255) or errors.count(b"denied") < min(self.wrong, 1):
            raise ConnectionError(errors.decode())


@dataclass(frozen=True)
class Ftp:
    """Fetches `files`, each over a passive connection of its own."""

    wrong: int = 0
    files: tuple[str, ...] = ()
    gap: float = 0  # seconds before each password and each file
    port: int = 21

    async def __call__(self, address: str) -> None:
        async with connect(address, self.port) as (reader, writer):

            async def say(command: str, expected: int) -> bytes:
                writer.write(f"{command}\r\n".encode() if command else b"")
                if not (answer := await reader.readuntil()).startswith(b"%d" % expected):
                    raise ConnectionError(f"{command!r} was answered with {answer!r}")
                return answer

            async def try_password(password: str, expected: int) -> None:
                await say(f"USER {USER}", 331)
                await asyncio.sleep(about(self.gap))
                await say(f"PASS {password}", expected)

            await say("", 220)
            for _ in range(self.wrong):
                await try_password(random_word(), 530)
            if not self.files:
                return
            await try_password(PASSWORD, 230)
            await say("TYPE I", 200)
            for name in self.files:
                await asyncio.sleep(about(self.gap))
                port = int(re.findall(rb"\d+", await say("EPSV", 229))[-1])
                async with connect(address, port) as (data, _):
                    await say(f"RETR {name}", 150)
                    await data.read()
                await say("", 226)
            await say("QUIT", 221)


@dataclass(frozen=True)
class Telnet:
    wrong: int = 0
    typed: int = 0
    port: int = 23

    async def __call__(self, address: str) -> None:
        async with connect(address, self.port) as (reader, writer):
            for password in [random_word() for _ in range(self.wrong)] + [PASSWORD] * bool(self.typed):
                for prompt, answer in (b"login: ", USER), (b"Password: ", password):
                    await reader.readuntil(prompt)
                    writer.write(f"{answer}\r\n".encode())
                await reader.readuntil(b"Welcome" if password == PASSWORD else b"incorrect")
            await type_commands(writer, self.typed)
