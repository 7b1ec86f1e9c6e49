"""Five protocols that ask what the first-touch replay does not, each beside a rule of thumb that needs no model."""
