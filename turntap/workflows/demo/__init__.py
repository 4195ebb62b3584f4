"""`turntap demo`. Its `scenario` ran once against real servers, and now runs against recording.jsonl."""
