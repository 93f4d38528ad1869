"""Training batches: known chips as the field would change them, and made-up outliers."""
