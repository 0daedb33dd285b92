"""Logs 200 metrics once a second."""

import itertools
import random
import time

for step in itertools.count():
    others = (f"m{at}={random.random():.3f}" for at in range(199))
    print(f"step={step} loss={random.random():.4f}", *others)
    time.sleep(1)
