"""Brings rows and their late labels together."""
