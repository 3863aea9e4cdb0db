"""The study folder: its manifest, its trials, the weights worth keeping, and the winner."""
