"""The models. Each only chooses its parts: a curve, a loss and a results class."""
