"""One module a format: text in, facts out."""

# The collectd plugin meets the same items on most reads, so the busiest parsers remember this many answers.
REMEMBERED = 4096
