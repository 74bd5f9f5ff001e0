"""What every part needs: errors, results, reports, files and child processes.

Other packages import these modules one by one, so that each pays only for what it uses.
"""
