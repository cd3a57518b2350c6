"""The formula interface, in `structreg.formula.api`."""
