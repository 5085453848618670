"""Rewrites the first table of docs/performance.md, and its chart.

Usage: performance_page.py OUTPUT

OUTPUT is a file of what the benchmarks of `make bench WHAT=page` printed.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[2] / "docs"
# The page's words for the names that AgainstPyTorch.scala prints.
NETWORKS = {
    "googlenetV2": "GoogLeNet v2",
    "resnet18": "ResNet-18",
    "lenet": "LeNet",
    "lenetBatchNorm": "LeNet with batch norm",
    "mlp": "784-300-100-10 on Adam",
    "lstm": "LSTM on 10 to 200 steps",
    "gru": "GRU on 10 to 200 steps",
    "lstm100": "LSTM on 100 steps",
    "gru100": "GRU on 100 steps",
}
WORDS = {
    "train": "training",
    "score": "inference",
    "float": "",
    "bfloat16": "in bfloat16",
    "avx2": "on AVX2 alone",
    "alone": "of one image",
}
PEERS = {"torch": "PyTorch", "packed": "PyTorch", "onnxruntime": "ONNX Runtime"}


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    theirs: str
    ours: str
    ratio: float
    share: str
    memory: str = ""


def number(cell: str) -> float:
    """The number in a cell such as "1,030 MiB" or "2.56x"."""
    return float(re.sub(r"[^\d.]", "", cell))


def fits(lines: list[list[str]]) -> list[Row]:
    """The page's rows for the small perceptron's fits, from AgainstSpark's table."""
    return [
        Row(
            f"784-300-100-10, {work.removeprefix('small, ')}",
            peer,
            theirs,
            ours,
            number(ratio),
            share,
        )
        for work, peer, theirs, ours, ratio, share, *_ in lines
        if work.startswith("small, ")
    ]


def steps(lines: list[list[str]]) -> list[Row]:
    """The page's rows from AgainstPyTorch's table, each against the fastest peer."""
    rows = []
    for work, network, side, speed, _, share, memory, *_ in lines:
        peers = [
            line for line in lines if line[:2] == [work, network] and line[2].split()[0] in PEERS
        ]
        if side == "native" and peers:
            best = max(peers, key=lambda line: number(line[3]))
            task = " ".join(filter(None, (WORDS[word] for word in work.split())))
            rows.append(
                Row(
                    f"{NETWORKS[network]}, {task}",
                    PEERS[best[2].split()[0]],
                    f"{best[3]} rows/s",
                    speed,
                    number(speed) / number(best[3]),
                    share,
                    f"{number(memory):,.0f} of {best[6]}",
                )
            )
    return rows


def table(rows: list[Row], cpu: str) -> str:
    head = "| Work | Peer | Peer's figure | Firesteel's | Ratio | Share of FMA peak | Peak memory |"
    lines = [
        f"| {row.work} | {row.peer} | {row.theirs} | {row.ours} | {row.ratio:.2f}x "
        f"| {row.share} | {row.memory} |"
        for row in rows
    ]
    return "\n".join(
        [f"From one run of `make bench WHAT=page` on {cpu}.", "", head, "|---" * 7 + "|", *lines]
    )


def draw(rows: list[Row]) -> None:
    # With these settings and without a date, the file changes only when the figures do.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed"})
    figure, axes = plt.subplots(figsize=(9, 4.5), layout="constrained")
    names = [f"{row.work}: {row.ratio:.2f}x {row.peer}" for row in rows]
    axes.barh(names, [row.ratio - 1 for row in rows], left=1)
    axes.invert_yaxis()
    axes.set_xlabel("Times the peer's speed")
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


def main(output: str) -> None:
    text = Path(output).read_text()
    # The cells of every row of every Markdown table in the output.
    lines = [
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in re.findall(r"^\| .*", text, re.M)
    ]
    rows = fits(lines) + steps(lines)
    cpu = re.findall(r"^(.+); medians of", text, re.M)[0]
    page = DOCS / "performance.md"
    written, count = re.subn(
        r"From one run of .*\n\n(\|.*\n)+", table(rows, cpu) + "\n", page.read_text()
    )
    if count != 1:
        sys.exit(f"{page} has no table after a line that starts with 'From one run of'.")
    page.write_text(written)
    draw(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
