# Multiple choice in which the model may reason. The built-in prompt asks for a bare letter.
prompt:
  user: "{problem}\n\n{choices}\n\nThink it through briefly. End with 'Final answer:' and the letter of the best option."
