"""NFStream's reports into the ledger, and out again as PACKET runs in the order in which they began."""

from ids_plugin.compiled import Array, kernel
from ids_plugin.flow.detail import begin_flow
from ids_plugin.flow.record import SYN
from ids_plugin.meters.nfstream.ledger import CAPACITY, Ledger
from ids_plugin.meters.nfstream.names import Applications, BestNames, best_name, ranks

RUNS_PER_ENTRY = 3


def file_reports(ledger: Ledger, reports: Array, applications: Applications) -> None:
    slots = reports["reference"]
    for side, prefix in enumerate(("src", "dst")):
        for count in ("packets", "bytes"):
            ledger.sides[count][slots, side] = reports[f"{prefix}_{count}"]
    ledger.entries["application"][slots] = list(map(applications.number, reports["name"].tolist()))
    ledger.entries["rank"][slots] = ranks(reports)
    if len(ledger.pieces):
        ledger.pieces[slots] = reports["detail"]
    ledger.entries["awaited"][slots] = False


@kernel
def first_awaited(ledger: Ledger, start: int, stop: int) -> int:
    """The first position from `start` whose report has not come, or else `stop`."""
    while start < stop and not ledger.entries[start % CAPACITY].awaited:
        start += 1
    return start


@kernel
def release_runs(ledger: Ledger, best: BestNames, stop: int, runs: Array, pieces: Array) -> int:
    """Release entries up to the position `stop`, while `runs` has room. Returns the number of runs.

    Unless `pieces` is empty it gets a DETAIL for each run. An entry's own goes with its last run.
    """
    state, count = ledger.state[0], 0
    while state.released < stop and count + RUNS_PER_ENTRY <= len(runs):
        slot, first_run = state.released % CAPACITY, count
        entry, sides = ledger.entries[slot], ledger.sides[slot]
        state.released += 1
        if entry.sent:
            counted = sides[0].packets + sides[1].packets
            state.metered += counted
            state.lost += entry.sent - counted
        if not sides[0].packets:
            continue
        if sides[0].packets > 1:
            # An empty run stands for the first packet: the flow table takes a flow's start from it,
            # and knows a new connection by its bare SYN, which the union of flags would hide.
            runs[count] = sides[0]
            runs[count].packets = runs[count].bytes = 0
            runs[count].time, runs[count].tcp_flags = entry.began, SYN if entry.connects else 0
            count += 1
        application = best_name(best, entry, max(sides[0].end, sides[1].end if sides[1].packets else 0))
        for side in range(2 if sides[1].packets else 1):
            runs[count] = sides[side]
            runs[count].application = application
            count += 1
        if len(pieces):
            for run in range(first_run, count - 1):
                begin_flow(pieces[run])
            pieces[count - 1] = ledger.pieces[slot]
    return count
