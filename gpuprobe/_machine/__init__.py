"""The facts of a machine and their readers: properties, readings, the host and versions.

Other packages import these modules one by one, so that each pays only for what it uses.
"""
