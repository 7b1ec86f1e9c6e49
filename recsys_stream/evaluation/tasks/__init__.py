"""Five further test protocols, each with a rule of thumb that needs no model as its baseline.

The main replay scores only first touches: items that are new to their user. These ask other questions, such as what a
customer will order again, or what a visitor will click next.
"""
