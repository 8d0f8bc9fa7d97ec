"""From columns to terms: the schema, formulas, levels and encoding."""
