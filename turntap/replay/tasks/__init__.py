"""What is sent. Engines run `turn`, `bench` and `sweep`; `probe`, `shrink` and `recover` use the sender directly."""
