"""What each column means: its values, its kind, and which one is the label."""
