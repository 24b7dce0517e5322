"""Runs the named scenario's client. The lab starts this on the client host."""

import asyncio
import random
import sys

from training.lab.clients import Repeat
from training.lab.scenarios import SCENARIOS

if __name__ == "__main__":
    [client] = (scenario.client for scenario in SCENARIOS if scenario.name == sys.argv[1])
    assert isinstance(client, Repeat)
    random.seed(sys.argv[1])
    asyncio.run(client.run())
