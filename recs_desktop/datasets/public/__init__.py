"""EIA's public microdata files: their schemas, labels and engineering estimates."""
