"""Mondrian forests (Lakshminarayanan, Roy and Teh, 2014)."""
