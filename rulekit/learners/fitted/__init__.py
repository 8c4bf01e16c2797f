"""The learners that scikit-learn fits. The importers turn each result into a program."""
