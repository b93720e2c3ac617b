"""What every sense shares: prepare the samples, fit a learner, measure and score its fields."""
