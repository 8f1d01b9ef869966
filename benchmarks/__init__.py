"""Measurements and checks on real models. See README.md in this folder."""
