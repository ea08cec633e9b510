"""One module a format: text in, facts out."""
