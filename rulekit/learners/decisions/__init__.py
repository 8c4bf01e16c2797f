"""What decides a label besides the learned model: a policy and a cut-off."""
