# A tutor with its own voice and its own answer format. The problems are model-written.
#   parasolve evaluate config=examples/tutor/task.yaml solver.base_url=URL solver.model=NAME
data:
  test: problems.csv
prompt:
  system: You are the tutor of a school's maths club. The pupil is {age} years old. Be brief and kind.
  user: "{problem}\n\nEnd with 'Our answer:' and the number."
columns:
  age: "10"  # for a question that comes without one, as at the server
answer:
  pattern: '(?i)our answer\W*?(-?\d[\d,]*(?:\.\d+)?)'
variants:
  plain: {}
  think:
    about: Asks for one step at a time.
    user: "{problem}\n\nWork it out one step at a time. End with 'Our answer:' and the number."
  shown:
    about: Shows a solved example first.
    user: "Example: What is 4 plus 3?\n4 + 3 = 7\nOur answer: 7\n\nNow this one, in the same form: {problem}"
  steady:
    about: The same prompt, without sampling.
    solver: {temperature: 0}
