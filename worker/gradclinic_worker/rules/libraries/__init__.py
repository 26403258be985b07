"""What the rules need to know about libraries that run the loop, or build the model, for a script.

There a rule would name the line that calls the library, and the cause is an argument or a function
that the library was given. So a rule lists functions from here as its `finders` and `refiners`.
"""
