# TR beside each problem of svamp-typed, in a prompt that follows the paper's order. Run `make demo` first.
extends: svamp_selector.yaml
strategies: ["top_n:1"]
prompt:
  shared: |-
    Below is one problem, and then the same problem in other words. Read them all, and solve the problem step by step. Finish with the final answer, inside \boxed{}.

    Problem: {problem}

    {rewordings}

    Solution:
out_dir: checkpoints/svamp-papers-order
