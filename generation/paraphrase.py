"""Paraphrases each problem of data.train in twelve ways, checks them, and writes out_dir/paraphrases.jsonl."""

from configs.command import run_command
from configs.schema import Config
from generation.paraphrasing.stage import paraphrase_all, save_paraphrases
from generation.problems.parts import load_part
from generation.runtime import Runtime


def main(config: Config) -> None:
    problems = load_part(config.data, "train", need_gold=False)
    with Runtime(config) as runtime:
        save_paraphrases(runtime, paraphrase_all(runtime, problems))


if __name__ == "__main__":
    run_command(main, "generation.paraphrase")
