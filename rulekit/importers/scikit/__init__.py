"""Convert the estimators and transformers of scikit-learn."""
