"""The study and the sentences of the report on response times."""
