"""A seeded simulator of exchanges that deliver notices badly, and keep the true invoice."""
