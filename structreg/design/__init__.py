"""From a data frame and a formula to arrays: cleaning, lags, bases and synthetic points."""
