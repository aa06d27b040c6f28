# PEARL, Figures 3 and 4 and Tables 5 and 6, for rewriter.analyse. Add rewriter=FOLDER.
extends: pearl
verifier:  # names the types, which people did in the paper
  backend: openai
  model: gpt-4.1-mini
  input_price: 0.40
  output_price: 1.60
