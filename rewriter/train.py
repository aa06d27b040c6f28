"""PEARL: builds pairs from data.train, trains a rewriter, exports it, and tests it on data.test.

Run it again to resume. The export is out_dir/export.
"""

from configs.command import run_command
from configs.schema import Config
from rewriter.pairs import GREEDY_TARGET

DEFAULTS = [*GREEDY_TARGET, "optim.lr=1e-4", "optim.batch_size=32", "trainer.max_epochs=3"]
KEYS = ["data.train", "data.val", "data.test", "data.pairs", "out_dir", "dry_run", "pairs", "model", "optim", "solver"]


def main(config: Config) -> None:
    from rewriter.training import train

    train(config)


if __name__ == "__main__":
    run_command(main, "rewriter.train")
