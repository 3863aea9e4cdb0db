# An MLP over the flattened fields, which every other preset has too.
architecture: {}
