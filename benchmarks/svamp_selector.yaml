# The demo's selector on svamp-typed, with its first pick beside the problem. Run `make demo` first.
selector: checkpoints/demo/export
data:
  test: ../shared/data/svamp-typed/problems.jsonl
  paraphrases: ../shared/data/svamp-typed/paraphrases.jsonl
strategies: ["top_n:1", "selector:1"]
solver: {model: ibm-granite/granite-4.0-350m, temperature: 0, max_tokens: 256, concurrency: 192}
runs: 1
recommend: false
out_dir: checkpoints/svamp-selector
