"""Makes a failing request as small as it can be. `reducer` chooses what to try, and `shrinker` sends it."""
