"""Dialects resolved into flat parameters: numbers, switches and small tables, so that no kernel knows a dialect."""
