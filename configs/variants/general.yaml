# Five general ways to ask that need no paraphraser. {prompt} is the task's own template.
direct:
  title: Direct
  about: Asks for the answer at once, with no working.
  user: "{prompt}\n\nAnswer at once, with no explanation or working."
step_by_step:
  title: Step by step
  about: Asks for reasoning before the answer.
  user: "{prompt}\n\nReason it through one step at a time before you answer."
restate_first:
  title: Restate first
  about: Has the model put the question in its own words before it answers.
  user: "{prompt}\n\nFirst say in your own words what is given and what is asked. Then answer."
read_twice:
  title: Read twice
  about: Shows the whole prompt a second time.
  user: "{prompt}\n\nHere it is once more:\n\n{prompt}"
plan_then_solve:
  title: Plan, then solve
  about: Has the model write a short plan and then follow it.
  user: "{prompt}\n\nFirst write a short plan. Then carry it out, and answer."
