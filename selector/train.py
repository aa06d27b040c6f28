"""The main job: labels data.train, trains a selector, exports it, tests it, and recommends what to serve.

Run it again to resume. The export is out_dir/export, and the report out_dir/report.html.
"""

from configs import Config, run_command

DEFAULTS = ["trainer.max_epochs=50"]
KEYS = ["data.train", "data.val", "data.test", "data.attempts", "out_dir", "dry_run", "overwrite", "variants", "prompt"]
KEYS += ["grader", "labels.trials", "model.name", "cross_fit", "goal", "budget.dollars", "budget.cost_ratio", "solver"]


def main(config: Config) -> None:
    from selector.training import train

    train(config)


if __name__ == "__main__":
    run_command(main, "selector.train")
