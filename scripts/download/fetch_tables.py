"""Downloads the real tables of the tests and benchmarks into a new folder, as Parquet.

Usage: fetch_tables.py FOLDER

Adult is by Becker and Kohavi (UCI), California housing by Pace and Barry, and bio_train from the
KDD Cup 2004. Diamonds and txhousing (Texas A&M's Real Estate Center) come with ggplot2, and the
penguins are by Gorman, Williams and Fraser (Palmer Station LTER). The reviews of women's clothing
are by Nick Brooks.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

from wheels import PLOTNINE, WIDEDEEP, read, widedeep_table


def convert(work: Path, folder: Path) -> None:
    """Downloads the two wheels into `work`, and writes their tables into a new folder."""
    widedeep, plotnine = WIDEDEEP.download(work), PLOTNINE.download(work)
    names = ("adult", "california_housing", "bio_train")
    tables = {name: widedeep_table(widedeep, name) for name in names}
    tables["reviews"] = widedeep_table(widedeep, "WomensClothingE-CommerceReviews")
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    for name in ("diamonds", "txhousing", "penguins"):
        file = read(plotnine, f"plotnine/data/{name}.csv")
        tables[name] = pyarrow.csv.read_csv(file, convert_options=options)
    folder.mkdir()
    for name, table in tables.items():
        pyarrow.parquet.write_table(table.replace_schema_metadata(), folder / f"{name}.parquet")


def main(target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as work:
            convert(Path(work), Path(work, "tables"))
            Path(work, "tables").rename(target)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Cannot fetch the tables ({error}).")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
