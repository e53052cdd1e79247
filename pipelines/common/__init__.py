"""The harness of every study: its grid of runs, stored scores, intervals and tables."""
