"""The HTML page about any classifier, and the parts that the parser's page shares with it."""
