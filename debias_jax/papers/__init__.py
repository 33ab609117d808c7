"""What only the two papers' experiments need: variants, probes, taggers and data set builders."""
