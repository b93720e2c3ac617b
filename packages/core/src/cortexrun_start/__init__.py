"""The `cortex-run` script. It lies outside `cortexrun`, so that it runs before any slow import."""

import gc
import signal


def main() -> int:
    """Run the command so that Ctrl-C ends it at once, even inside compiled code."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The collector would otherwise rescan torch's objects as they load, and again at exit.
    gc.set_threshold(20_000)
    from cortexrun.cli.main import main as run

    status = run()
    gc.freeze()
    return status
