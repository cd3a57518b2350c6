"""What a fit offers: predictions, effects, tests, summaries, tables, plots and saving."""
