"""Several runs side by side: planning them, running them, comparing them and choosing one."""
