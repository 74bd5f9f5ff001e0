"""Why CUDA does not work: facts, gathered once, and pure rules over them.

survey.py gathers, through host.py, start.py and probe.py, and facts.py holds what it found. chain.py
applies the *_rules.py modules in order. here.py does both inside a process whose own call failed.
"""
