"""The `seq-pack` command that the wheel installs. All of its work is in Rust."""

import signal
import sys

from samestep import _native


def main() -> int:
    """Runs the command, and returns its exit status."""
    # Python's handler only notes Ctrl-C, for when the interpreter next runs. Without it the
    # command removes its temporary file and dies at once. One that is ignored stays ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["seq-pack", *sys.argv[1:]])
