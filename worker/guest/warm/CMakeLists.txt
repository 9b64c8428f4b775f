# The library that turns the host's Python into a template. Python provides the symbols that it leaves
# undefined.
sandq_program(sandq-warm GUEST MODULE
  USES worker/guest/confine
  EMBEDS
    warm_template template.py
    warm_trial trial.py)
