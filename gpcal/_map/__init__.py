"""What a fit predicts: its common map, and the stages that follow it."""
