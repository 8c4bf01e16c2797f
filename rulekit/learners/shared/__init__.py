"""What several learners use: bins, cuts, folds and sets of rows."""
