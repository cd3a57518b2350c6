"""Arrays only: losses, the solver, the posterior average and covariances."""
