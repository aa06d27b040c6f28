"""Before the full spend: do the variants matter to this solver, and what would selector.train cost?

It tries every variant twice on `pilot_problems` of data.train. The full run reuses those replies.
"""

from configs import Config, run_command
from selector import train

DEFAULTS = train.DEFAULTS
KEYS = ["data.train", "data.attempts", "pilot_problems", "variants", "prompt", "grader", "out_dir", "dry_run", "solver"]


def main(config: Config) -> None:
    from selector.piloting import run_pilot

    run_pilot(config)


if __name__ == "__main__":
    run_command(main, "selector.pilot")
