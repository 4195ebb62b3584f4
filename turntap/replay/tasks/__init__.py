"""What turntap sends, by command."""
