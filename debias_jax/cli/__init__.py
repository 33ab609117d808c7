"""The command line. A command is a function whose parameters are its flags.

Each imports what it needs when it runs, so that `--help` is quick.
"""
