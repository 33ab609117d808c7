"""`fit`: from a user's own file to a debiased model, with the evidence that it is better."""
