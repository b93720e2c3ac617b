"""`cortex-run leaderboard`: every learner and control in every sense, on equal terms."""
