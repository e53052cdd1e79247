"""The default parser on the data of small assistants, beside the tools that a team might pick."""
