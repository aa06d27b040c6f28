# The twelve paraphrase types of Han et al., in their order. The wording and the examples are ours.
# `rank` gives their best five for Llama 3.1-8B on MATH-500, which is the fixed list until one is measured.
MET:
  title: Mathematical Expression Transformation
  category: Expression
  rewrite: Write the quantities and formulas in another, equal notation, without working anything out.
  example_of: &problem A ferry carries 18 cars on each trip. Today it makes 7 trips. How many cars does it carry today?
  example: A ferry's load is 18 cars/trip, and today's trips = 7. What is today's total number of cars?
  checks: [changed, unsolved, asks, figures, values]
  rank: 5
TR:
  title: Text Reduction
  category: Expression
  rewrite: Cut every word that is not needed to find the answer.
  example_of: *problem
  example: 18 cars a trip, 7 trips. How many cars?
  checks: [changed, unsolved, asks, figures, no_new_numbers]
  rank: 3
TW:
  title: Text Rewriting
  category: Expression
  rewrite: Say the same in a clearly more formal, or more casual, voice.
  example_of: *problem
  example: A ferry conveys 18 cars per crossing and completes 7 crossings today. What is the total number of cars conveyed?
  checks: &checks [changed, unsolved, asks, figures, numbers]
  rank: 2
SOM:
  title: Sentence Order Modification
  category: Expression
  rewrite: Give the same statements in a different order.
  example_of: *problem
  example: How many cars does a ferry carry today? It makes 7 trips today. On each trip it carries 18 cars.
  checks: *checks
SM:
  title: Sentence Merging
  category: Expression
  rewrite: Join the sentences into one that reads naturally.
  example_of: *problem
  example: If a ferry that carries 18 cars on each trip makes 7 trips today, how many cars does it carry?
  checks: *checks
MR:
  title: Metaphorical Representation
  category: Expression
  rewrite: Tell it through a comparison or an image that makes it easy to picture.
  example_of: *problem
  example: Picture a ferry as a spoon that lifts 18 cars in each scoop. How many cars does it lift in 7 scoops?
  checks: *checks
ST:
  title: Syntactic Transformation
  category: Expression
  rewrite: Keep the words, but build the sentences differently, for instance in the passive.
  example_of: *problem
  example: On each trip, 18 cars are carried by a ferry. Today 7 trips are made. How many cars are carried today?
  checks: *checks
  rank: 4
OS:
  title: Object Substitution
  category: Object
  rewrite: Swap the people and things for others. Every number and relation stays as it is.
  example_of: *problem
  example: A barge carries 18 crates on each trip. Today it makes 7 trips. How many crates does it carry today?
  checks: *checks
VR:
  title: Variable Renaming
  category: Object
  rewrite: Give the variables new names, or give letters to quantities that have none.
  example_of: *problem
  example: A ferry carries c = 18 cars on each trip and makes t = 7 trips. What is N, the number of cars carried?
  checks: *checks
CR:
  title: Contextual Rewriting
  category: Object
  rewrite: Move it to another setting in which the same reasoning applies.
  example_of: *problem
  example: A cinema seats 18 people at each showing. Today it has 7 showings. How many people does it seat today?
  checks: *checks
SBS:
  title: Step-by-Step Breakdown
  category: Structural
  rewrite: Turn it into short numbered tasks that lead to the question. Leave every task undone.
  example_of: *problem
  example: "Step 1: Note that a ferry carries 18 cars on each trip. Step 2: Note that it makes 7 trips today. Step 3: How many cars does it carry over all those trips?"
  checks: *checks
  rank: 1
IS:
  title: Information Segmentation
  category: Structural
  rewrite: Split it into very short sentences with one fact in each.
  example_of: *problem
  example: There is a ferry. It carries cars. Each trip takes 18 cars. It makes 7 trips today. How many cars does it carry today?
  checks: *checks
