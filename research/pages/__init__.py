"""What the docs show of the records: the tables, the verdicts and the plot."""
