"""Start the command, and end it at once on a signal."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from kraft.cli.display import Display
from kraft.cli.options import STANDARD_STREAM, parse
from kraft.errors import KraftError

_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_SECONDS_PER_TICK = 0.1
# Imports make many objects and no garbage, and searching those takes a tenth of a short run.
_TICKS_OF_IMPORTS = 5


def main() -> NoReturn:
    """The command `kraft`."""
    options = parse(sys.argv[1:])
    streams = options.stdout or STANDARD_STREAM in options.files
    piped = streams and options.action not in ("explain", "compile")
    display = Display(options.verbosity, data_on_terminal=piped and os.isatty(1))

    def job() -> None:
        from kraft.cli.batch import run

        run(options, display)

    supervise(job, display)


def supervise(job: Callable[[], None], display: Display) -> NoReturn:
    """Work on a second thread, so that neither a kernel nor the compiler can delay a signal."""
    stops: list[int] = []
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda received, _: stops.append(received))
    # kraft does no linear algebra, and idle threads would cost start-up time and address space.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from kraft.support import outputs

    worker = threading.Thread(target=_work, args=(job, display, stops), daemon=True)
    gc.disable()
    worker.start()
    ticks = 0
    while worker.is_alive() and not stops:
        if ticks == _TICKS_OF_IMPORTS:
            gc.freeze()
            gc.enable()
        display.draw()
        worker.join(_SECONDS_PER_TICK)
        ticks += 1
    outputs.discard_unfinished()
    display.close()
    if stops:
        # Dying of the signal tells a shell to stop its loop too.
        signal.signal(stops[0], signal.SIG_DFL)
        signal.raise_signal(stops[0])
    # All output is flushed, and taking Numba apart would double the time for a small file.
    os._exit(128 + stops[0] if stops else display.status)


def _work(job: Callable[[], None], display: Display, stops: list[int]) -> None:
    try:
        job()
    except BrokenPipeError:
        stops.append(getattr(signal, "SIGPIPE", signal.SIGTERM))
    except KraftError as error:  # One that concerns no file, such as a compiler that cannot run.
        display.error(str(error))
    except BaseException:
        display.status = 1
        raise
