"""Carrying recipes from one base to another."""
