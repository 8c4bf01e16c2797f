"""What a rule file records of its training: provenance, and the profile of the rows."""
