"""How long a report of many incidents takes to write, and to open and sort in headless Chromium.

    python benchmarks/report.py [INCIDENTS [PAGE.html]]

The incidents are the demo's, copied over a day and many subscribers. The peer is the same browser on
the same incidents as one plain table, without details.
"""

import html
import json
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, sync_playwright

from ids_plugin import find_alerts, incident_table, write_report
from ids_plugin.synthetic.demo import write_demo

_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


def copies(alerts: list[dict[str, Any]], count: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(1)
    closed = [json.dumps(alert) for alert in alerts if alert["ids"]["state"] == "close"]
    for number in range(count):
        alert = json.loads(chance.choice(closed).replace("10.45.0.", f"10.45.{chance.randrange(250)}."))
        alert["ids"]["incident"] = f"{number:016x}"
        shift = timedelta(hours=chance.triangular(0, 24, 16))
        for end in ("start", "end"):
            alert["flow"][end] = (datetime.fromisoformat(alert["flow"][end]) + shift).isoformat()
        yield alert


def seconds_to_paint(browser: Browser, path: Path) -> float:
    with browser.new_page() as page:
        page.goto(path.as_uri())
        return float(page.evaluate(_PAINTED)) / 1000


def main(folder: Path, count: int, out: Path) -> None:
    write_demo(folder / "demo.pcap")
    alerts = list(copies(find_alerts(folder / "demo.pcap")[0], count))
    began = time.process_time()
    write_report(alerts, out)
    spent = time.process_time() - began
    print(f"{count:,} incidents: {out.stat().st_size / 1e6:.1f} MB, written in {spent:.1f} s of CPU")
    rows = incident_table(alerts).iloc[:, :8].itertuples(index=False)
    cells = ("<tr>" + "".join(f"<td>{html.escape(str(cell))}" for cell in row) for row in rows)
    (folder / "plain.html").write_text(f"<table>{''.join(cells)}</table>")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        ours = statistics.median(seconds_to_paint(browser, out) for _ in range(3))
        plain = seconds_to_paint(browser, folder / "plain.html")
        print(f"opens in {ours:.2f} s, {ours / plain:.2f} of a plain table's {plain:.2f} s")
        page = browser.new_page()
        page.goto(out.as_uri())
        began = page.evaluate("performance.now()")
        page.dispatch_event("th[data-key=source]", "click")
        print(f"sorts in {(page.evaluate(_PAINTED) - began) / 1000:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        page_file = Path(sys.argv[2]).absolute() if sys.argv[2:] else Path(scratch, "report.html")
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 10_000, page_file)
