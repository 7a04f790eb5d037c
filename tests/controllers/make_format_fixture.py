"""Write the small database that pins the current format: `python tests/controllers/make_format_fixture.py`.

Run it once for each format version. A fixture of a released format is never written again.
"""

import tempfile
from pathlib import Path

from intervalq.controllers.database.entries import VERSION
from intervalq.synthesis.batch import synthesize

path = Path(__file__).with_name(f"format{VERSION}.h5")
path.unlink(missing_ok=True)
with tempfile.TemporaryDirectory() as folder:
    fleet = Path(folder, "fleet.toml")
    fleet.write_text('aircraft = "b747"\n[conditions.approach]\n')
    synthesize(fleet, path, experiments=1, workers=1)
print(f"{path}: {path.stat().st_size:,} bytes")
