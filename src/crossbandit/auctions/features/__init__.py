"""A request's features and segment, as the numbers that compiled code works with."""
