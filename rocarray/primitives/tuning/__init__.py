"""Choices that are made by timing the user's own card: routes and block shapes."""
