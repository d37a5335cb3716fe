"""Jobs that are ended from outside, or by an exception between steps."""

import os
import sys
import time
from pathlib import Path

from tiny import Convolutional, train

folder = Path(sys.argv[1])


def wait_for_the_signal(step):
    if step.number == 0:
        (folder / f"ready-{os.environ['RANK']}").touch()
        while not (folder / "signalled").exists():
            time.sleep(0.05)


def fail_between_steps(step):
    if step.number == 2 and os.environ["SLURM_PROCID"] == "0":
        raise KeyError("the first rank's trouble")


if __name__ == "__main__":
    train(folder / "out", Convolutional(), after_step=globals()[sys.argv[2]])
    print("trained to the end")
