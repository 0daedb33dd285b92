"""A healthy job for the soak. It logs ten steps a second until there is a file `finish`.

USR1 makes it rotate its log by renaming, and USR2 by copying and truncating. All that it
logs is also in `written`, which is not named as a log is.
"""

import itertools
import random
import shutil
import signal
import time
from pathlib import Path

STEPS = 10_000_000
LOG = Path("train.log")
requests = []
for number in (signal.SIGUSR1, signal.SIGUSR2):
    signal.signal(number, lambda number, _: requests.append(number))


def rotate(log, how):
    for part in range(len(list(Path().glob("train.log.*"))), 0, -1):
        Path(f"train.log.{part}").rename(f"train.log.{part + 1}")
    if how == signal.SIGUSR2:
        shutil.copy(LOG, "train.log.1")
        log.truncate(0)
        return log
    log.close()
    LOG.rename("train.log.1")
    return LOG.open("a", buffering=1)


log = LOG.open("a", buffering=1)
with Path("written").open("a", buffering=1) as written:
    for count in itertools.count(1):
        if requests:
            log = rotate(log, requests.pop())
        step = STEPS if Path("finish").exists() else count
        line = f"step {step}/{STEPS} loss={2 + random.random() / 9:.4f} acc={random.random():.4f}"
        for file in (written, log):
            print(line, file=file)
        if step == STEPS:
            break
        time.sleep(0.1)
