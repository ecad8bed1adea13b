"""Coverage-guided fuzzing of the parsers that channelkit has of its own."""
