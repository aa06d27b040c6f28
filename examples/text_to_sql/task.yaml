# Text to SQL, graded by running the model's query and the gold query on SQLite. The problems are model-written.
#   parasolve evaluate config=examples/text_to_sql/task.yaml solver.base_url=URL solver.model=NAME
data:
  test: problems.jsonl
  kind: qa
prompt:
  system: "You write SQLite queries for these tables:\n{schema}"
  user: "{problem}\n\nGive one query, in a block that opens with ```sql."
columns:
  schema: "books(id, title, author, year)\nloans(book_id, reader, days)"
answer:
  pattern: '(?is)```(?:sql)?\s*(.+?)[;\s]*```'  # so that a vote compares the queries, and not the words around them
grader: checks.py:same_rows
variants:
  plain: {}
  tables_first:
    about: Has the model name the tables and columns that it needs.
    user: "{prompt} Before the query, list the tables and columns that it needs."
  careful:
    about: Reminds the model of duplicates and missing rows.
    user: "{prompt} Mind duplicates, and rows that a join would drop."
