# PEARL's twenty paraphrase types, after Wahle et al. (2023). The wording and the examples are ours.
inflection:
  title: Inflection
  category: Morphology
  rewrite: change a tense or a number
  example_of: &problem who built the bridge that opened in lisbon in 1966?
  example: who has built the bridge that opened in lisbon in 1966?
  checks: &checks [changed, unsolved, asks, figures, numbers]
modal_verb:
  title: Modal verb
  category: Morphology
  rewrite: add or change a modal verb
  example_of: *problem
  example: who would have built the bridge that opened in lisbon in 1966?
  checks: *checks
derivation:
  title: Derivation
  category: Morphology
  rewrite: turn a verb into a noun, or the reverse
  example_of: *problem
  example: who was the builder of the bridge that opened in lisbon in 1966?
  checks: *checks
spelling:
  title: Spelling
  category: Lexicon
  rewrite: correct or change the spelling
  example_of: *problem
  example: who built the bridge that opened in Lisboa in 1966?
  checks: [changed_exactly, unsolved, asks, figures, numbers]
format:
  title: Format
  category: Lexicon
  rewrite: change capitals or formatting
  example_of: *problem
  example: Who built the bridge that opened in Lisbon in 1966?
  checks: [changed_exactly, unsolved, asks, figures, numbers]
same_polarity:
  title: Same polarity
  category: Lexicon
  rewrite: replace words with synonyms
  example_of: *problem
  example: who constructed the bridge that was inaugurated in lisbon in 1966?
  checks: *checks
converse:
  title: Converse
  category: Lexico-syntactic
  rewrite: state a relation from its other side
  example_of: *problem
  example: from whom did lisbon get the bridge that opened in 1966?
  checks: *checks
opposite_polarity:
  title: Opposite polarity
  category: Lexico-syntactic
  rewrite: use the negation of an opposite
  example_of: *problem
  example: who built the bridge in lisbon that was no longer closed in 1966?
  checks: *checks
synthetic_analytic:
  title: Synthetic analytic
  category: Lexico-syntactic
  rewrite: say in several words what one word says, or the reverse
  example_of: *problem
  example: who did the building work on lisbon's bridge that opened in 1966?
  checks: *checks
coordination:
  title: Coordination
  category: Syntax
  rewrite: join or split clauses with "and"
  example_of: *problem
  example: a bridge opened in lisbon in 1966, and who built it?
  checks: *checks
diathesis:
  title: Diathesis
  category: Syntax
  rewrite: switch between active and passive
  example_of: *problem
  example: by whom was the bridge that opened in lisbon in 1966 built?
  checks: *checks
ellipsis:
  title: Ellipsis
  category: Syntax
  rewrite: leave out words that are understood
  example_of: *problem
  example: who built the bridge opened in lisbon, 1966?
  checks: *checks
negation_switching:
  title: Negation switching
  category: Syntax
  rewrite: move or add a negation that keeps the meaning
  example_of: *problem
  example: who built the bridge that did not open in lisbon until 1966?
  checks: *checks
subordination:
  title: Subordination
  category: Syntax
  rewrite: change how clauses are nested
  example_of: *problem
  example: when a bridge opened in lisbon in 1966, who had built it?
  checks: *checks
indirect_style:
  title: Indirect style
  category: Discourse
  rewrite: switch between a direct and an indirect question
  example_of: *problem
  example: tell me who built the bridge that opened in lisbon in 1966.
  checks: *checks
punctuation:
  title: Punctuation
  category: Discourse
  rewrite: change the punctuation
  example_of: *problem
  example: who built the bridge that opened in lisbon (in 1966)?
  checks: *checks
structure:
  title: Structure
  category: Discourse
  rewrite: rebuild it as other sentences
  example_of: *problem
  example: a bridge opened in lisbon in 1966. who built it?
  checks: *checks
addition_deletion:
  title: Addition deletion
  category: Other
  rewrite: add or delete words that change nothing
  example_of: *problem
  example: who exactly built the bridge that opened in the city of lisbon in 1966?
  checks: *checks
order:
  title: Order
  category: Other
  rewrite: change the order of words
  example_of: *problem
  example: in lisbon, who built the bridge that opened in 1966?
  checks: *checks
semantic:
  title: Semantic
  category: Other
  rewrite: say the same in quite other words
  example_of: *problem
  example: which builder is behind lisbon's bridge of 1966?
  checks: *checks
