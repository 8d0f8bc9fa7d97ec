"""The command line: arguments in, tables and progress out."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    """Run a command, and exit with its status."""
    # Looking for garbage among freshly imported modules, and again at exit, finds none, and
    # takes a fifth of a small job's time.
    gc.set_threshold(250_000)
    atexit.register(gc.freeze)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by the caller, as with >&-
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a terminal may lack a character of a column's name
            stream.reconfigure(errors="backslashreplace")
    # As an exception, termination removes half-written files on its way out.
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        from leastwise.cli.app import app

        # On Windows, Click would take the * of --na "*" for a glob. Files expand their own.
        app(prog_name="leastwise", windows_expand_args=False)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:  # --help, on a full disk
        from leastwise.cli.console import exit_for

        exit_for(error)
