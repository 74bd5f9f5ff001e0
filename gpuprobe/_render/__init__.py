"""Prints results: the blocks of a view, as text or HTML, and numbers with their units.

Other packages import these modules one by one, so that each pays only for what it uses.
"""
