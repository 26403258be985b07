"""Judges an edit that someone else made, with the checks of a verified fix."""
