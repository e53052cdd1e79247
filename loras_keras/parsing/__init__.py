"""The semantic parser, which is the first user of the loss library."""
