"""The default model: choose what the user left out, by the evidence at the mode."""
