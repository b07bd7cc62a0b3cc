"""Compare restoration methods on recordings: ground truth, metrics and reports."""
