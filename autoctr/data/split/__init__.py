"""Which rows train, which validate and which test: by time where there is one, and never through a request."""
