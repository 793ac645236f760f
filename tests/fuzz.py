"""Fuzz the decoders and the parsers. Each case follows from its target and its number alone.

NUMBA_BOUNDSCHECK=1 python tests/fuzz.py                  # the whole campaign
NUMBA_BOUNDSCHECK=1 python tests/fuzz.py png --first 81 --cases 1     # one case again
"""

import argparse
import collections
import faulthandler
import random
import signal
import sys
import time
import traceback
import warnings

from fuzzing import decoders, libraries, parsers
from fuzzing.costs import ExcessError, bounded

TARGETS = decoders.TARGETS | libraries.TARGETS | parsers.TARGETS
SECONDS_TO_HANG = 600


def run_case(name, number):
    """The outcome in a word. Anything that it raises is a fault."""

    def attempt():
        with warnings.catch_warnings(action="error"), bounded(tracing=number % 4 == 0):
            return TARGETS[name].case(random.Random(f"{name} {number}"))

    try:
        return attempt()
    except ExcessError:  # The first time may have paid for seeds, imports or compiling.
        return attempt()


def run_target(name, numbers, verbose):
    """How often each outcome came. A fault is printed once for each place that raises it."""
    outcomes, places = collections.Counter(), set()
    for number in numbers:
        if verbose:
            print(name, number, flush=True)
        signal.alarm(SECONDS_TO_HANG)
        try:
            outcomes[run_case(name, number)] += 1
        except Exception as error:
            outcomes["FAULT"] += 1
            if (place := traceback.extract_tb(error.__traceback__)[-1][:2]) not in places:
                places.add(place)
                print(f"{name} {number}:", *traceback.format_exception(error, limit=-5), flush=True)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", help=f"all by default: {' '.join(TARGETS)}")
    parser.add_argument("--cases", type=int, help="for each target, in place of its own count")
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--verbose", action="store_true", help="name each case, to find a crash")
    options, total = parser.parse_args(), collections.Counter()
    faulthandler.enable()
    # A watchdog thread would not do: Python can crash if one starts together with tracemalloc.
    faulthandler.register(signal.SIGALRM, chain=True)
    for name in options.targets or TARGETS:
        count, started = options.cases or TARGETS[name].cases, time.process_time()
        outcomes = run_target(name, range(options.first, options.first + count), options.verbose)
        shown = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
        print(f"{name}: {count} in {time.process_time() - started:.0f} s: {shown}", flush=True)
        total += outcomes
    print(f"{total.total()} cases, {total['FAULT']} faults")
    sys.exit(bool(total["FAULT"]))


if __name__ == "__main__":
    main()
