"""The whole 747 fleet at default settings on two workers. Other benchmarks use the database that this leaves."""

import shutil

from _common import FULL, INTERVALQ, measure, table, warm_cache

from intervalq.controllers.database import Database

warm_cache()
FULL.parent.mkdir(parents=True, exist_ok=True)
FULL.unlink(missing_ok=True)
shutil.rmtree(f"{FULL}.parts", ignore_errors=True)
command = (*INTERVALQ, "synthesize", "b747", "-o", FULL, "--workers", 2)
first, again, check = measure(*command), measure(*command), measure(*INTERVALQ, "verify", FULL)
database = Database.open(FULL)
distinct = len({entry.checksum for entry in database.controllers.entries.values()})
others = sum(entry.kind != "LinearController" for entry in database.controllers.entries.values())
table(
    [f"b747: {len(database.scenarios)} scenarios, {distinct} distinct controllers", "measured", "target"],
    [
        ("synthesize (s)", round(first.seconds), 900),
        ("largest worker (MB)", round(first.child_megabytes), 2000),
        ("client (MB)", round(first.megabytes), ""),
        ("file (MB)", round(FULL.stat().st_size / 1e6), 500),
        ("controllers that are not linear, included above", others, ""),
        ("synthesize again, with nothing left (s)", again.seconds, ""),
        ("verify (s)", check.seconds, ""),
    ],
)
