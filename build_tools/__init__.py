"""What setup.py and the test build share. Not installed."""
