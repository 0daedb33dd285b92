"""A job that reports what reaches it: its terminal, its input and its signals.

It exits with the code that it is sent as a line of input.
"""

import os
import signal
import sys


def size():
    return "{}x{}".format(*os.get_terminal_size(1))


def report(number, _):
    counts[number] = counts.get(number, 0) + 1
    name = signal.Signals(number).name
    os.write(1, f"got {name} {size() if number == signal.SIGWINCH else counts[number]}\n".encode())


counts = {}
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGWINCH):
    signal.signal(number, report)
print("terminals", *(os.isatty(stream) for stream in range(3)), size() if os.isatty(1) else "")
for line in sys.stdin:
    if line.strip().isdigit():
        sys.exit(int(line))
    print("read", line.strip(), "after", sum(counts.values()) - counts.get(signal.SIGWINCH, 0))
