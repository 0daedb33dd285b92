"""Logs three noisy values a line at a steady rate, which is the benchmarks' load."""

import argparse
import itertools
import random
import sys
import time
from datetime import datetime

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float, default=10, help="lines a second")
parser.add_argument("--bar", action="store_true", help="redraw a bar, as tqdm does")
parser.add_argument("--flood", type=int, default=0, help="write this many lines in place of one")
args = parser.parse_args()
STEPS = 10_000_000


def line(step):
    loss = 2 + 8 / (1 + step / 500) + random.gauss(0, 0.05)
    values = f"loss={loss:.4f}", f"acc={random.random():.4f}", f"lr={1e-3 / (1 + step / 1e4):.3e}"
    if args.bar:
        pace = f"00:12<46:34, {args.rate * random.gauss(1, 0.01):.2f}it/s"
        return f"\rEpoch 1:   0%|          | {step}/{STEPS} [{pace}, {', '.join(values)}]"
    now = datetime.now().isoformat(" ", "milliseconds")
    return f"{now} INFO step {step}/{STEPS} {' '.join(values)}\n"


flood = "".join(line(step) for step in range(args.flood))
start = time.monotonic()
for step in itertools.count(1):
    sys.stdout.write(flood or line(step))
    sys.stdout.flush()
    time.sleep(max(0, start + step / args.rate - time.monotonic()))
