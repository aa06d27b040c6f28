"""PEARL's analyses of rewriter= on data.test. Writes out_dir/analysis.json and analysis.png.

The verifier names each rewording's type, so the type figures are model-labelled.
"""

from configs.command import run_command
from configs.schema import Config
from rewriter.pairs import GREEDY_TARGET

DEFAULTS = GREEDY_TARGET
KEYS = ["rewriter", "data.test", "out_dir", "pairs", "verifier.model", "solver"]


def main(config: Config) -> None:
    from rewriter.analysis import analyse

    analyse(config)


if __name__ == "__main__":
    run_command(main, "rewriter.analyse")
