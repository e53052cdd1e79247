"""`loras serve`: the parser behind HTTP, with the routes and replies of Rasa."""
