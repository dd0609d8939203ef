"""The study and the sentences of the report on durations."""
