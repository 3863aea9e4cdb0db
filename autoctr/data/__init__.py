"""From a raw click log to encoded arrays: read, understand the columns, split, encode."""
