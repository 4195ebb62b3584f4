"""The requests of a sweep: each case, asked among ever more distractors. `analysis.sweep` reads the run."""
