"""Other explanations of an error: each undoes one mistake that the author may have made.

These modules parse the script, so they run in the sandbox. `listing.py` is the way in.
"""
