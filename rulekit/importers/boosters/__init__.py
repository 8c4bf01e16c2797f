"""Convert LightGBM and XGBoost models from their saved form, without those libraries."""
