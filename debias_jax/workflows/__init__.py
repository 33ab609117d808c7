"""What the commands and the Python functions do: experiments, joined to their reports."""
