"""What is sent. Engines run `turn`, `bench` and `sweep`; `probe` and `shrink` use the sender directly."""
