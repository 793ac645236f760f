"""What the system must allow before any kernel can run."""

from llvmlite.binding import check_jit_execution

from kraft.errors import KraftError


def require_executable_memory() -> None:
    try:
        check_jit_execution()
    except OSError as error:
        raise KraftError(
            "this process may not make memory executable, which kraft needs for the code that it "
            "compiles. Under systemd, set MemoryDenyWriteExecute=no in the unit; under SELinux, "
            "allow execmem."
        ) from error


require_executable_memory()  # Importing Numba would fail without naming the remedy.
